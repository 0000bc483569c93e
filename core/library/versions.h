// Telling which files hold one model, whatever their names and formats.
#pragma once

#include "core/family/detection.h"

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace ql {

/// What a conversion leaves as it was.
struct ModelTraits {
    std::size_t design = 0;  ///< A hash of the matrices' names and sizes.
    /// A few values of tensors that are too small to be quantized. They tell a model from its fine-tunes.
    std::vector<float> samples{};
    bool is_rough = false;  ///< Those have been cast to 8 bits.
    std::uint64_t bytes = 0;
};

/// Nothing for a file without matrices, or whose samples cannot be read.
std::optional<ModelTraits> model_traits(const Checkpoint& checkpoint, const Detection& detected);

/// For each model, the index of the version that leads its group: the largest, which is the likeliest original.
/// Nothing for one that has no other version. The list may hold nulls.
std::vector<std::optional<std::size_t>> group_versions(std::span<const ModelTraits* const> models);

}  // namespace ql
