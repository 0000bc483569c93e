#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/family/family.h"

#include <string>

namespace ql {

/// A checkpoint as a user names it.
struct Source {
    Path path{};              ///< A file, a shard index or a folder.
    std::string component{};  ///< The part to take if that is a pipeline's folder, such as "dit".
    CheckpointPtr opened{};   ///< If set, the job works on this rather than opening the path again.

    bool operator==(const Source& other) const { return path == other.path && component == other.component; }

    /// An empty source for null.
    static Source of(CheckpointPtr checkpoint);

    bool empty() const { return path.empty(); }
    CheckpointPtr open() const;
    /// Null for an empty source.
    CheckpointPtr open_if_given() const { return empty() ? nullptr : open(); }
    /// The family that `component` stands for; null without one.
    const Family* component_family() const;
};

}  // namespace ql
