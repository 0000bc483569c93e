#include "core/source/derivation.h"

#include "core/base/error.h"

#include <unordered_set>

namespace ql {

std::vector<Tensor> tensors_under(const Layer& layer, const std::string& key) {
    const std::string name = layer.is_weight() ? key.substr(0, key.rfind('.')) : key;
    const bool has_text = layer.marker && layer.marker->damage().empty();

    std::vector<Tensor> tensors;
    for (const Tensor* stored : layer.tensors()) {
        if (has_text && layer.stored.role_of(*stored) == Role::Marker) continue;
        Tensor& tensor = tensors.emplace_back(*stored);
        if (tensor.name == layer.key()) tensor.name = key;
        else tensor.name.replace(0, layer.name.size(), name);
    }
    if (has_text) tensors.push_back(text_tensor(companion_name(name, Role::Marker), layer.marker->text()));
    return tensors;
}

Derivation::Derivation(const CheckpointPtr& base) : lineage_(base->lineage()) {
    lineage_.base = base;
    lineage_.origins.clear();
    base->require_intact();
    base->require_sound_marker_header();
    for (const Layer& layer : base->layers()) {
        base->require_undisputed(layer);
        if (layer.layout.defect == Defect::DamagedMarker) base->require_readable(layer);
    }
}

void Derivation::carry(const Layer& layer, const std::string& key) {
    for (Tensor& tensor : tensors_under(layer, key)) tensors_.push_back(std::move(tensor));
    if (!layer.origin.decoded.empty() || layer.origin.unmerged != nullptr) lineage_.origins[key] = layer.origin;
}

void Derivation::add(Tensor tensor, Origin origin) {
    if (!origin.decoded.empty() || origin.unmerged != nullptr) lineage_.origins[tensor.name] = std::move(origin);
    tensors_.push_back(std::move(tensor));
}

CheckpointPtr Derivation::finish() {
    const CheckpointPtr base = lineage_.base;
    std::unordered_set<std::string_view> names;
    for (const Tensor& tensor : tensors_) {
        if (names.insert(tensor.name).second) continue;
        fail(ErrorCode::Refused, "{}: two of its tensors would both be named {}; it may hold two versions of the model",
             base->name(), tensor.name);
    }

    Metadata metadata = base->metadata();
    metadata.erase(kMarkerHeaderKey);
    return std::make_shared<const Checkpoint>(base->path(), std::move(tensors_), std::move(metadata), base->storage(),
                                              std::move(lineage_));
}

}  // namespace ql
