#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/layer_view.h"

namespace ql {

struct LayerPair {
    std::string name;  ///< The reference's, where it has the layer.
    LayerView reference;
    LayerView candidate;
};

/// A prefix of the reference's names, and what the candidate has in its place.
struct Prefixes {
    std::string reference;
    std::string candidate;

    auto operator<=>(const Prefixes&) const = default;
};

struct Alignment {
    std::vector<LayerPair> pairs;  ///< In natural order. Either view may be empty.
    std::vector<std::string> notes;
    std::vector<Prefixes> prefixes;  ///< All that were tried, the likeliest first.
};

/// Lines up layers by name, across differing prefixes, and fused qkv with separate q, k and v.
Alignment align(const Checkpoint& reference, const Checkpoint& candidate);

}  // namespace ql
