#include "core/base/error.h"
#include "core/base/units.h"
#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/names.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <unordered_set>

namespace ql {

/// Folds a checkpoint's tensors into layers, and finds the marker in force for each.
class LayerBuilder {
public:
    explicit LayerBuilder(Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

    void build() {
        read_header_markers();
        for (const Tensor& tensor : checkpoint_.tensors_) {
            if (is_legacy_flag(tensor.name))
                legacy_prefixes_.push_back(tensor.name.substr(0, tensor.name.rfind('.') + 1));
            if (const auto name = split_companion(tensor.name)) {
                companions_[name->layer].push_back({name->role, &tensor});
                uses_markers_ = uses_markers_ || name->role == Role::Marker;
            }
        }
        for (const Tensor& tensor : checkpoint_.tensors_) {
            if (tensor.name.ends_with(kWeight) && !split_companion(tensor.name)) {
                add_weight(tensor.name.substr(0, tensor.name.size() - kWeight.size()), &tensor);
            }
        }
        for (const Tensor& tensor : checkpoint_.tensors_) {
            const auto name = split_companion(tensor.name);
            if (name && name->role == Role::Marker && !used_.contains(&tensor))
                add_weight(std::string(name->layer), nullptr);
        }
        // A header entry over scales without a weight is a broken layer, not a stray name.
        std::erase_if(checkpoint_.stray_header_names_, [&](const std::string& name) {
            const auto parts = companions_.find(name);
            if (parts == companions_.end()) return false;
            header_entries_[name] = {name, stray_markers_.at(name)};
            if (!used_.contains(parts->second.front().tensor)) add_weight(name, nullptr);
            return true;
        });
        for (const Tensor& tensor : checkpoint_.tensors_) {
            if (used_.contains(&tensor)) continue;
            Layer& layer = checkpoint_.layers_.emplace_back();
            layer.name = tensor.name;
            layer.stored.weight = &tensor;
            layer.layout = recognise(layer.stored, nullptr);
            distrust_if_scaled(layer);
        }
        sort_layers();
    }

private:
    static constexpr std::string_view kWeight = ".weight";
    static constexpr std::uint64_t kMarkerBudget = 100'000'000;

    struct HeaderEntry {
        std::string name;
        std::shared_ptr<const Marker> marker;
    };

    /// Thousands of layers share a handful of texts.
    std::shared_ptr<const Marker> shared_marker(const std::string& text) {
        auto& marker = markers_by_text_[text];
        if (!marker) marker = std::make_shared<const Marker>(text);
        return marker;
    }

    std::shared_ptr<const Marker> read_marker(const Tensor& tensor) {
        const auto damaged = [](std::string cause) {
            return std::make_shared<const Marker>(Marker::damaged(std::move(cause)));
        };
        if (tensor.bytes() > kMaxMarkerBytes)
            return damaged(fmt::format("its marker is {}, over the limit of 1 MB", size_text(tensor.bytes())));
        if (tensor.cut_off()) return damaged("its marker lies in the missing part of the file");
        if (tensor.dtype != DType::U8 && tensor.dtype != DType::I8)
            return damaged(fmt::format("its marker is {}, not U8 text", info(tensor.dtype).name));
        marker_bytes_ += tensor.bytes();
        if (marker_bytes_ > kMarkerBudget)
            fail(ErrorCode::Unsupported, "{} has more than {} of markers, which is the limit", checkpoint_.name(),
                 size_text(kMarkerBudget));
        return shared_marker(tensor.read_text());
    }

    /// The layer that a header name means, allowing for a model prefix too many or too few.
    std::optional<std::string> layer_meant_by(const std::string& name) const {
        std::vector<std::string> tries{name};
        for (const auto prefix : kModelPrefixes)
            tries.push_back(name.starts_with(prefix) ? name.substr(prefix.size()) : std::string(prefix) + name);
        // Any other wrapper's name too, but never a block number.
        for (std::size_t start = 0, depth = 0; depth < 3; ++depth) {
            const std::size_t dot = name.find('.', start);
            if (dot == std::string::npos || is_number(name.substr(start, dot - start))) break;
            start = dot + 1;
            if (block_name(std::string_view(name).substr(start))) tries.push_back(name.substr(start));
        }
        for (const auto& layer : tries) {
            if (checkpoint_.find_tensor(layer + ".weight") != nullptr) return layer;
        }
        return std::nullopt;
    }

    void read_header_markers() {
        const auto text = checkpoint_.metadata_.find(kMarkerHeaderKey);
        if (text == checkpoint_.metadata_.end()) return;
        uses_markers_ = true;
        try {
            const Json header = parse_json(text->second, kMarkerHeaderKey);
            if (!header.contains("layers") || !header["layers"].is_object())
                fail(ErrorCode::InvalidFile, "{} has no 'layers' object", kMarkerHeaderKey);
            for (const auto& entry : header["layers"].items()) {
                const auto layer = layer_meant_by(entry.key());
                const auto marker = shared_marker(python_dumps(entry.value()));
                if (!layer) {
                    checkpoint_.stray_header_names_.push_back(entry.key());
                    stray_markers_[entry.key()] = marker;
                } else if (*layer == entry.key() || !header_entries_.contains(*layer)) {
                    header_entries_[*layer] = {entry.key(), marker};
                }
            }
        } catch (const Error& error) {
            checkpoint_.marker_header_problem_ = error.what();
        }
    }

    void add_weight(std::string name, const Tensor* weight) {
        Layer& layer = checkpoint_.layers_.emplace_back();
        layer.name = std::move(name);
        StoredLayer& stored = layer.stored;
        stored.weight = weight;
        stored.bias = checkpoint_.find_tensor(layer.name + ".bias");
        stored.expect_marker = uses_markers_;
        if (const auto found = companions_.find(layer.name); found != companions_.end())
            stored.companions = found->second;
        stored.legacy = stored.has(Role::LegacyScale) &&
                        std::ranges::any_of(legacy_prefixes_,
                                            [&](const std::string& prefix) { return layer.name.starts_with(prefix); });
        if (const Tensor* tensor = stored.companion(Role::Marker)) layer.marker = read_marker(*tensor);
        const auto entry = header_entries_.find(layer.name);
        if (entry != header_entries_.end()) {
            layer.header_name = entry->second.name;
            // The header replaces a marker tensor, but only under the layer's exact name.
            if (!layer.marker || layer.header_name == layer.name)
                layer.overridden_marker = std::exchange(layer.marker, entry->second.marker);
            if (layer.overridden_marker && layer.overridden_marker->same_as(*layer.marker))
                layer.overridden_marker.reset();
        }
        layer.layout = recognise(stored, layer.marker.get());
        if (layer.overridden_marker) settle_disagreement(layer);
        if (!layer.marker && stored.scale() == nullptr) distrust_if_scaled(layer);
        // Beside an ordinary weight, a name such as proj_up is a parameter in its own right.
        if (!layer.marker && !layer.layout.quantized) stored.companions.clear();
        for (const Tensor* tensor : layer.tensors()) used_.insert(tensor);
    }

    /// fp8 beside a scale under a name that no known layout uses holds codes, not a plain cast.
    void distrust_if_scaled(Layer& layer) const {
        if (!is_fp8(layer.stored.weight->dtype)) return;
        for (const std::string& stem : {layer.key(), layer.name}) {
            for (const char* ending : {"_scale", "_scales", "_scale_inv", ".scale", ".scales", ".weight_scale"}) {
                if (checkpoint_.find_tensor(stem + ending) == nullptr) continue;
                layer.layout.read = nullptr;
                layer.layout.defect = Defect::UnknownFormat;
                layer.layout.problem =
                    fmt::format("it is fp8 with the scale {}{}, a layout that Quantlens does not know", stem, ending);
            }
        }
    }

    static void settle_disagreement(Layer& layer) {
        Layout other = recognise(layer.stored, layer.overridden_marker.get());
        if (other.defect != Defect::None) return;
        if (layer.layout.defect != Defect::None) {
            std::swap(layer.marker, layer.overridden_marker);
            layer.layout = std::move(other);
            layer.header_misfits = true;
        } else if (other.name != layer.layout.name || other.encoding.rotation != layer.layout.encoding.rotation) {
            layer.layout.assumption =
                "the header and its marker tensor disagree, so it is read as ComfyUI would, by the header";
        }
    }

    void sort_layers() {
        auto& layers = checkpoint_.layers_;
        std::vector<Layer*> order;
        for (Layer& layer : layers) order.push_back(&layer);
        std::ranges::stable_sort(order, [](const Layer* a, const Layer* b) { return natural_less(a->name, b->name); });
        std::vector<Layer> sorted;
        sorted.reserve(layers.size());
        for (Layer* layer : order) sorted.push_back(std::move(*layer));
        layers = std::move(sorted);
        for (const Layer& layer : layers) checkpoint_.layers_by_key_.emplace(layer.key(), &layer);
    }

    Checkpoint& checkpoint_;
    std::unordered_map<std::string_view, std::vector<Companion>> companions_;
    std::unordered_map<std::string, HeaderEntry> header_entries_;
    std::unordered_map<std::string, std::shared_ptr<const Marker>> markers_by_text_;
    std::unordered_map<std::string, std::shared_ptr<const Marker>> stray_markers_;
    std::unordered_set<const Tensor*> used_;
    std::vector<std::string> legacy_prefixes_;
    std::uint64_t marker_bytes_ = 0;
    bool uses_markers_ = false;
};

void Checkpoint::build_layers() { LayerBuilder(*this).build(); }

}  // namespace ql
