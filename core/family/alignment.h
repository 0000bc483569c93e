#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/layer_view.h"

namespace ql {

struct LayerPair {
    std::string name;  ///< The reference's, where it has the layer.
    LayerView reference;
    LayerView candidate;
};

struct Alignment {
    std::vector<LayerPair> pairs;  ///< In natural order. Either view may be empty.
    std::vector<std::string> notes;
};

/// Lines up layers by name, across differing prefixes, and fused qkv with separate q, k and v.
Alignment align(const Checkpoint& reference, const Checkpoint& candidate);

}  // namespace ql
