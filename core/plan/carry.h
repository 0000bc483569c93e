#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/recipe/recipe.h"

namespace ql {

/// A layer as it goes into a new file with its weight's bytes untouched.
struct Carried {
    std::vector<Tensor> tensors;  ///< Without the marker.
    std::optional<std::string> marker;
    std::vector<std::string> changes;
    bool needs_legacy_flag = false;
};

/// Whether the file leaves the layer's format open, so that only an assumption settles it.
bool is_uncertain(const Layer& layer);

/// The one given, or else the marker's, or else ComfyUI's default.
std::uint32_t assumed_group(const Layer& layer, const Pin& assume);

/// Declares the layer as ComfyUI expects, where that is certain. `assume` may settle an uncertain layer.
Carried carry(const Checkpoint& source, const Layer& layer, const Pin& assume = {});

}  // namespace ql
