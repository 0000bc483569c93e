#pragma once

#include "core/formats/layout.h"

namespace ql {

struct Layer;

/// What a computed layer was made from. The layers are those of the checkpoints that it derives from.
struct Origin {
    std::vector<const Layer*> decoded{};  ///< The quantized layers whose values it holds.
    const Layer* unmerged = nullptr;      ///< Set if adapters change it: the layer before the first of them.
    double adapter_change = 0;            ///< Their relative L2 against that, from a sample of rows.
};

/// A weight with its scales and marker, or any other single tensor.
struct Layer {
    std::string name;  ///< The key without `.weight`.
    StoredLayer stored;
    std::shared_ptr<const Marker> marker;             ///< The one that the layer is read by; may be null.
    std::shared_ptr<const Marker> overridden_marker;  ///< The other, where header and tensor disagree.
    std::string header_name;                          ///< The header's name for the layer, if it lists it.
    bool header_misfits = false;  ///< The header's entry is wrong for the tensors, and the marker tensor right.
    Layout layout;
    Origin origin;
    Rounding rounding = Rounding::Nearest;  ///< As the file says of all its quantized layers.

    /// Unique within a checkpoint, which the name need not be.
    std::string key() const { return is_weight() ? name + ".weight" : name; }
    bool is_weight() const { return stored.weight == nullptr || stored.weight->name != name; }
    /// Whether its values have been through a quantized format.
    bool is_lossy() const { return layout.quantized || !origin.decoded.empty(); }
    /// Header and marker tensor each give a reading that fits, and not the same one.
    bool disputed() const { return overridden_marker && !layout.assumption.empty(); }
    /// Whether it is rotated, and a loader that reads only the top level of its marker would not know how.
    bool rotation_only_in_params() const;

    /// Whether its marker or its legacy flag asks for products in floats.
    bool asks_full_precision() const;

    /// The weight first.
    std::vector<const Tensor*> tensors() const;
    /// How many values it has once decoded.
    std::uint64_t weights() const { return element_count(layout.shape); }
    std::uint64_t bytes() const;
};

}  // namespace ql
