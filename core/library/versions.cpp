#include "core/library/versions.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <unordered_map>

namespace ql {
namespace {

constexpr std::size_t kSampledTensors = 4;
constexpr std::size_t kSamplesPerTensor = 16;

using HashedTensors = std::vector<std::pair<std::size_t, const Tensor*>>;

/// The tensors are chosen by the hashes of their names, and so alike in files of any order.
void take_samples(HashedTensors tensors, ModelTraits& traits) {
    const auto end = tensors.begin() + static_cast<std::ptrdiff_t>(std::min(tensors.size(), kSampledTensors));
    std::ranges::partial_sort(tensors, end);
    for (const auto& [hash, tensor] : std::span(tensors.begin(), end)) {
        std::vector<float> values(kSamplesPerTensor);
        tensor->read_floats(0, values);
        traits.samples.insert(traits.samples.end(), values.begin(), values.end());
        if (is_fp8(tensor->dtype)) traits.is_rough = true;
    }
}

/// The largest difference of two samples, in units of what a cast could cause. Up to 1, they are of one model.
float distance_between(const ModelTraits& a, const ModelTraits& b) {
    if (a.samples.size() != b.samples.size()) return INFINITY;
    const bool is_rough = a.is_rough || b.is_rough;
    const float share = is_rough ? 0x1p-3F : 0x1p-7F;
    const float least = is_rough ? 0x1p-9F : 0x1p-24F;

    float largest = 0;
    for (std::size_t i = 0; i < a.samples.size() && largest <= 1; ++i) {
        const float allowed = least + (share * std::max(std::abs(a.samples[i]), std::abs(b.samples[i])));
        largest = std::max(largest, std::abs(a.samples[i] - b.samples[i]) / allowed);
    }
    return largest;
}

}  // namespace

std::optional<ModelTraits> model_traits(const Checkpoint& checkpoint, const Detection& detected) {
    if (checkpoint.missing_bytes() > 0) return std::nullopt;

    ModelTraits traits{.bytes = checkpoint.file_bytes()};
    HashedTensors vectors;
    HashedTensors matrices;
    for (const Layer& layer : checkpoint.layers()) {
        if (!detected.scope.contains(layer.name)) continue;
        const std::size_t name = std::hash<std::string_view>()(detected.scope.relative(layer.name));
        const Shape& shape = layer.layout.shape;
        const bool is_matrix = shape.size() >= 2 && layer.is_weight();
        // A sum, since a prefix can change the order of the layers.
        if (is_matrix) traits.design += name * ((2 * element_count(shape)) + 1);

        const Tensor* tensor = layer.stored.weight;
        const bool is_plain = tensor != nullptr && layer.stored.companions.empty() && info(tensor->dtype).is_float &&
                              info(tensor->dtype).to_float != nullptr && tensor->count() >= kSamplesPerTensor;
        if (is_plain && shape.size() == 1) vectors.emplace_back(name, tensor);
        if (is_plain && is_matrix) matrices.emplace_back(name, tensor);
    }
    if (traits.design == 0) return std::nullopt;

    // Adapters have nothing but matrices.
    take_samples(vectors.empty() ? std::move(matrices) : std::move(vectors), traits);
    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (traits.samples.empty() || !std::ranges::all_of(traits.samples, is_finite)) return std::nullopt;
    return traits;
}

std::vector<std::optional<std::size_t>> group_versions(std::span<const ModelTraits* const> models) {
    std::vector<std::size_t> order;
    for (std::size_t i = 0; i < models.size(); ++i) {
        if (models[i] != nullptr) order.push_back(i);
    }
    // Rough samples may suit several fine-tunes, so they choose among groups that the exact ones have formed.
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::size_t i) { return std::tuple(!models[i]->is_rough, models[i]->bytes); });

    std::vector<std::optional<std::size_t>> groups(models.size());
    std::unordered_map<std::size_t, std::vector<std::size_t>> leaders_by_design;
    for (const std::size_t index : order) {
        std::vector<std::size_t>& leaders = leaders_by_design[models[index]->design];
        const auto distance = [&](std::size_t leader) { return distance_between(*models[index], *models[leader]); };
        const auto nearest = std::ranges::min_element(leaders, {}, distance);
        if (nearest == leaders.end() || distance(*nearest) > 1) leaders.push_back(index);
        else groups[index] = groups[*nearest] = *nearest;
    }
    return groups;
}

}  // namespace ql
