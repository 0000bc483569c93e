// Lining two checkpoints up, from their headers.

#include "core/compare/compare.h"
#include "core/source/comfyui_names.h"

#include <map>

namespace ql {
namespace {

/// A layer that cannot be understood has only its stored shape, which says nothing against a logical one.
bool shapes_differ(const LayerPair& pair) {
    const bool comparable =
        pair.reference.first_layer().layout.problem.empty() == pair.candidate.first_layer().layout.problem.empty();
    return pair.reference.shape() != pair.candidate.shape() &&
           (comparable || (pair.reference.readable() && pair.candidate.readable()));
}

std::vector<MetadataDifference> metadata_differences(const Metadata& reference, const Metadata& candidate) {
    std::map<std::string, MetadataDifference> all;
    for (const auto& [key, value] : reference) all[key].reference = value;
    for (const auto& [key, value] : candidate) all[key].candidate = value;
    std::vector<MetadataDifference> differences;
    for (auto& [key, entry] : all) {
        // The markers in the header are compared layer by layer.
        if (key != kMarkerHeaderKey && entry.reference != entry.candidate)
            differences.push_back({key, std::move(entry.reference), std::move(entry.candidate)});
    }
    return differences;
}

/// If just one side has the names of diffusers, it gets ComfyUI's. The result is a note on that.
std::optional<std::string> rename_diffusers_twin(CheckpointPtr& reference, CheckpointPtr& candidate) {
    const Detection first = detect_family(*reference);
    const Detection second = detect_family(*candidate);
    const bool renames_first = static_cast<bool>(diffusers_model_in(*reference, first));
    if (renames_first == static_cast<bool>(diffusers_model_in(*candidate, second))) return std::nullopt;
    if ((renames_first ? second : first).family == nullptr) return std::nullopt;

    CheckpointPtr& twin = renames_first ? reference : candidate;
    try {
        twin = with_comfyui_names(twin);
    } catch (const Error& error) {
        return fmt::format("the names of diffusers could not be lined up: {}", error.what());
    }
    return fmt::format("{} has the names of diffusers, and is compared under ComfyUI's", twin->name());
}

}  // namespace

Comparison line_up(CheckpointPtr reference, CheckpointPtr candidate) {
    const std::optional<std::string> renaming = rename_diffusers_twin(reference, candidate);
    Alignment alignment = align(*reference, *candidate);
    if (renaming) alignment.notes.insert(alignment.notes.begin(), *renaming);
    Comparison comparison{reference,
                          candidate,
                          std::make_shared<const Alignment>(std::move(alignment)),
                          {},
                          metadata_differences(reference->metadata(), candidate->metadata()),
                          {}};
    for (const LayerPair& pair : comparison.alignment->pairs) {
        PairResult& result = comparison.results.emplace_back();
        if (pair.candidate.empty()) result.state = PairState::OnlyReference;
        else if (pair.reference.empty()) result.state = PairState::OnlyCandidate;
        else if (shapes_differ(pair)) result.state = PairState::ShapeDiffers;
        if (result.state == PairState::ShapeDiffers)
            result.note =
                fmt::format("{} against {}", shape_text(pair.reference.shape()), shape_text(pair.candidate.shape()));
    }
    return comparison;
}

}  // namespace ql
