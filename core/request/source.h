#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/family/family.h"

#include <string>

namespace ql {

/// A checkpoint as a user names it. It holds nothing open.
struct Source {
    Path path{};              ///< A file, a shard index or a folder.
    std::string component{};  ///< The part to take if that is a pipeline's folder, such as "dit".

    bool operator==(const Source&) const = default;

    bool empty() const { return path.empty(); }
    CheckpointPtr open() const;
    /// Null for an empty source.
    CheckpointPtr open_if_given() const { return empty() ? nullptr : open(); }
    /// The family that `component` stands for; null without one.
    const Family* component_family() const;
};

}  // namespace ql
