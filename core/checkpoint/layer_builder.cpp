#include "core/checkpoint/layer_builder.h"

#include "core/base/error.h"
#include "core/base/units.h"
#include "core/checkpoint/foreign_8bit.h"
#include "core/checkpoint/foreign_layers.h"
#include "core/checkpoint/names.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>

namespace ql {
namespace {

constexpr std::string_view kWeightSuffix = ".weight";
constexpr std::uint64_t kMarkerBudget = 100'000'000;

/// Why a marker tensor cannot even be read, if it cannot.
std::optional<std::string> marker_damage(const Tensor& tensor) {
    if (tensor.bytes() > kMaxMarkerBytes)
        return fmt::format("its marker is {}, over the limit of 1 MB", size_text(tensor.bytes()));
    if (tensor.cut_off()) return "its marker lies in the missing part of the file";
    if (tensor.dtype != DType::U8 && tensor.dtype != DType::I8)
        return fmt::format("its marker is {}, not U8 text", info(tensor.dtype).name);
    return std::nullopt;
}

/// As in ComfyUI, a header entry replaces a marker tensor, but only under the layer's exact name.
void apply_header_entry(Layer& layer, const HeaderEntry& entry) {
    layer.header_name = entry.name;
    if (layer.marker && entry.name != layer.name) return;

    if (layer.marker && !layer.marker->same_as(*entry.marker)) layer.overridden_marker = layer.marker;
    layer.marker = entry.marker;
}

/// The layer has been read by its header entry, and its marker tensor says something else.
void settle_disagreement(Layer& layer) {
    Layout by_tensor = recognise(layer.stored, layer.overridden_marker.get());
    if (by_tensor.defect != Defect::None) return;

    if (layer.layout.defect != Defect::None) {
        std::swap(layer.marker, layer.overridden_marker);
        layer.layout = std::move(by_tensor);
        layer.header_misfits = true;
    } else if (by_tensor.name != layer.layout.name || by_tensor.encoding.rotation != layer.layout.encoding.rotation) {
        layer.layout.assumption =
            "the header and its marker tensor disagree, so it is read as ComfyUI would, by the header";
    }
}

/// Sorts pointers and moves each layer once, which is much quicker than sorting the layers themselves.
std::vector<Layer> in_natural_order(std::vector<Layer> layers) {
    std::vector<Layer*> order;
    for (Layer& layer : layers) order.push_back(&layer);
    std::ranges::stable_sort(order, [](const Layer* a, const Layer* b) { return natural_less(a->name, b->name); });

    std::vector<Layer> sorted;
    sorted.reserve(layers.size());
    for (Layer* layer : order) sorted.push_back(std::move(*layer));
    return sorted;
}

class LayerBuilder {
public:
    LayerBuilder(const std::vector<Tensor>& tensors, const TensorIndex& index, const Metadata& metadata,
                 const std::string& checkpoint_name, bool sdnq_is_plain)
        : tensors_(tensors),
          index_(index),
          checkpoint_name_(checkpoint_name),
          sdnq_is_plain_(sdnq_is_plain),
          header_(read_header_markers(metadata, index, pool_)),
          uses_markers_(header_.present) {}

    BuiltLayers build() {
        layers_.reserve(tensors_.size());
        gather_companions();
        add_foreign_8bit_layers();
        add_weights();
        add_markers_without_weight();
        std::vector<std::string> stray_names = add_header_entries_without_weight();
        add_other_tensors();
        return {in_natural_order(std::move(layers_)), header_.problem, std::move(stray_names)};
    }

private:
    bool is_used(const Tensor* tensor) const { return used_.at(tensor - tensors_.data()); }
    void set_used(const Tensor* tensor) { used_.at(tensor - tensors_.data()) = true; }

    const Tensor* find(const std::string& name) const {
        const auto found = index_.find(name);
        return found != index_.end() ? found->second : nullptr;
    }

    void gather_companions() {
        for (const Tensor& tensor : tensors_) {
            if (is_legacy_flag(tensor.name)) legacy_flags_.push_back(&tensor);

            const auto name = split_companion(tensor.name);
            if (!name) continue;
            companions_[name->layer].push_back({name->role, &tensor});
            if (name->role == Role::Marker) uses_markers_ = true;
        }
    }

    void add_foreign_8bit_layers() {
        for (const Tensor& tensor : tensors_) {
            std::optional<Layer> layer = foreign_8bit_layer(tensor, index_, sdnq_is_plain_);
            if (!layer || header_.by_layer.contains(layer->name)) continue;
            for (const Tensor* own : layer->tensors()) set_used(own);
            layers_.push_back(std::move(*layer));
        }
    }

    void add_weights() {
        for (const Tensor& tensor : tensors_) {
            if (!tensor.name.ends_with(kWeightSuffix) || split_companion(tensor.name) || is_used(&tensor)) continue;
            add_layer(tensor.name.substr(0, tensor.name.size() - kWeightSuffix.size()), &tensor);
        }
    }

    void add_markers_without_weight() {
        for (const Tensor& tensor : tensors_) {
            const auto name = split_companion(tensor.name);
            if (name && name->role == Role::Marker && !is_used(&tensor)) add_layer(std::string(name->layer), nullptr);
        }
    }

    /// A header entry over scales without a weight is a broken layer. Returns the entries that have nothing at all.
    std::vector<std::string> add_header_entries_without_weight() {
        std::vector<std::string> stray_names;
        for (const HeaderEntry& entry : header_.strays) {
            const auto companions = companions_.find(entry.name);
            if (companions == companions_.end()) {
                stray_names.push_back(entry.name);
                continue;
            }
            header_.by_layer[entry.name] = entry;
            if (!is_used(companions->second.front().tensor)) add_layer(entry.name, nullptr);
        }
        return stray_names;
    }

    /// Biases, norms and buffers are each a layer of one tensor.
    void add_other_tensors() {
        for (const Tensor& tensor : tensors_) {
            if (is_used(&tensor)) continue;
            Layer& layer = layers_.emplace_back();
            layer.name = tensor.name;
            layer.stored.weight = &tensor;
            layer.layout = recognise(layer.stored, nullptr);
            distrust_if_foreign(layer, index_);
        }
    }

    StoredLayer stored_layer(const std::string& name, const Tensor* weight) const {
        StoredLayer stored{
            .weight = weight, .companions = {}, .bias = find(name + ".bias"), .expect_marker = uses_markers_};
        if (const auto found = companions_.find(name); found != companions_.end()) stored.companions = found->second;

        const Tensor* flag = stored.has(Role::LegacyScale) ? nearest_legacy_flag(name) : nullptr;
        stored.legacy = flag != nullptr;
        stored.legacy_full_precision = flag != nullptr && flag->count() == 2;
        return stored;
    }

    const Tensor* nearest_legacy_flag(std::string_view layer) const {
        const Tensor* nearest = nullptr;
        for (const Tensor* flag : legacy_flags_) {
            const bool is_nearer = nearest == nullptr || flag->name.size() > nearest->name.size();
            if (is_nearer && layer.starts_with(prefix_of(flag->name))) nearest = flag;
        }
        return nearest;
    }

    std::shared_ptr<const Marker> read_marker(const Tensor& tensor) {
        if (const auto damage = marker_damage(tensor)) return std::make_shared<const Marker>(Marker::damaged(*damage));

        marker_bytes_ += tensor.bytes();
        if (marker_bytes_ > kMarkerBudget) {
            fail(ErrorCode::Unsupported, "{} has more than {} of markers, which is the limit", checkpoint_name_,
                 size_text(kMarkerBudget));
        }
        return pool_.get(tensor.read_text());
    }

    void add_layer(std::string name, const Tensor* weight) {
        Layer& layer = layers_.emplace_back();
        layer.name = std::move(name);
        layer.stored = stored_layer(layer.name, weight);
        if (const Tensor* tensor = layer.stored.companion(Role::Marker)) layer.marker = read_marker(*tensor);
        if (const auto entry = header_.by_layer.find(layer.name); entry != header_.by_layer.end())
            apply_header_entry(layer, entry->second);

        layer.layout = recognise(layer.stored, layer.marker.get());
        if (layer.overridden_marker) settle_disagreement(layer);
        distrust_if_foreign(layer, index_);

        // Beside an ordinary weight, a name such as proj_up is a parameter in its own right.
        if (!layer.marker && !layer.layout.quantized) layer.stored.companions.clear();
        for (const Tensor* tensor : layer.tensors()) set_used(tensor);
    }

    const std::vector<Tensor>& tensors_;
    const TensorIndex& index_;
    const std::string& checkpoint_name_;
    bool sdnq_is_plain_;

    MarkerPool pool_;
    HeaderMarkers header_;
    bool uses_markers_;
    std::uint64_t marker_bytes_ = 0;
    std::unordered_map<std::string_view, std::vector<Companion>> companions_;  ///< By layer.
    std::vector<const Tensor*> legacy_flags_;

    std::vector<Layer> layers_;
    std::vector<bool> used_ = std::vector<bool>(tensors_.size());
};

}  // namespace

BuiltLayers build_layers(const std::vector<Tensor>& tensors, const TensorIndex& index, const Metadata& metadata,
                         const std::string& checkpoint_name, bool sdnq_is_plain) {
    return LayerBuilder(tensors, index, metadata, checkpoint_name, sdnq_is_plain).build();
}

}  // namespace ql
