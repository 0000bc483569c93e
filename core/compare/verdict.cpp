// What a finished comparison amounts to.

#include "core/base/units.h"
#include "core/checkpoint/names.h"
#include "core/compare/compare.h"
#include "core/family/known_families.h"

#include <algorithm>

namespace ql {
namespace {

/// " (worst 2.70% in blocks.3.q)", or nothing if no differing layer was decoded.
std::string worst_layer_text(const Comparison& comparison) {
    const LayerPair* worst = nullptr;
    double worst_error = 0;
    for (std::size_t i = 0; i < comparison.results.size(); ++i) {
        const PairResult& result = comparison.results[i];
        if (result.state != PairState::Differs || !result.sums) continue;

        const double error = result.sums->finite() ? result.sums->rel_l2() : std::numeric_limits<double>::infinity();
        if (worst == nullptr || error > worst_error) {
            worst = &comparison.alignment->pairs[i];
            worst_error = error;
        }
    }
    if (worst == nullptr) return "";
    return fmt::format(" (worst {} in {})", percent_text(worst_error), shortened(worst->name, 80));
}

std::string rounding_text(const Comparison& comparison) {
    const auto is_calibrated = [](const CheckpointPtr& side) {
        return std::ranges::count(side->layers(), Rounding::Calibrated, &Layer::rounding) > 0;
    };
    if (comparison.count(PairState::Differs) == 0 ||
        (!is_calibrated(comparison.reference) && !is_calibrated(comparison.candidate)))
        return "";
    return fmt::format(" {}", kCalibratedRoundingNote);
}

std::string metadata_text(const std::vector<MetadataDifference>& differences) {
    if (differences.empty()) return "";

    std::string text = "; the metadata differs";
    for (const MetadataDifference& entry : differences) {
        const auto needs_it = [&](const Family& family) {
            return entry.key == family.required_metadata || entry.key == family.size_metadata;
        };
        if (entry.candidate || entry.key.empty() || std::ranges::none_of(known_families(), needs_it)) continue;
        text += fmt::format(", and the candidate has lost the '{}' that ComfyUI may build the model from", entry.key);
    }
    return text;
}

double usual_error_of(const Layer& layer) {
    // Calibrated rounding seldom uses all of its allowance.
    constexpr double kUsualRise = 1.25;
    const Layout& layout = layer.layout;
    if (layout.format != nullptr)
        return layout.format->usual_error * (layer.rounding == Rounding::Calibrated ? kUsualRise : 1);
    if (!layout.quantized) return 0;
    // A layout that we only read is taken to be as exact as our own formats of its width.
    if (layer.stored.weight != nullptr && layer.stored.weight->dtype == DType::F8E5M2)
        return format_named("fp8-e5m2").usual_error;
    if (layout.code_bits == 2 || layout.code_bits == 3)
        return format_named(layout.code_bits == 2 ? "q2_k" : "q3_k").usual_error;
    return format_named(layout.code_bits >= 8 ? "fp8" : "nvfp4").usual_error;
}

}  // namespace

std::string_view state_name(PairState state) {
    static constexpr std::array<std::string_view, kPairStateCount> kNames{
        "pending", "identical", "differs", "shape-differs", "only-reference", "only-candidate"};
    return kNames[static_cast<std::size_t>(state)];
}

std::optional<double> Agreement::share() const {
    if (total == 0) return std::nullopt;
    return static_cast<double>(equal) / static_cast<double>(total);
}

double usual_error(const LayerPair& pair) {
    if (pair.reference.empty() || pair.candidate.empty()) return 0;
    // The two sides were rounded independently, so their errors add as squares.
    return std::hypot(usual_error_of(pair.reference.first_layer()), usual_error_of(pair.candidate.first_layer()));
}

std::size_t Comparison::count(PairState state) const {
    return static_cast<std::size_t>(std::ranges::count(results, state, &PairResult::state));
}

std::optional<double> Comparison::rel_l2() const {
    std::optional<ErrorSums> total;
    for (std::size_t i = 0; i < results.size(); ++i) {
        const PairResult& result = results[i];
        if (!result.sums) continue;
        // Counters and indices are no weights, and would outweigh them all.
        const Layer& layer = alignment->pairs[i].reference.first_layer();
        if (!layer.layout.quantized && !info(layer.stored.weight->dtype).is_float) continue;

        if (!total) total.emplace();
        if (std::isfinite(result.reference_squares)) total->reference_squares += result.reference_squares;
        total->error_squares += result.sums->error_squares;
    }
    return total ? std::optional(total->rel_l2()) : std::nullopt;
}

bool Comparison::agrees(std::optional<double> tolerance) const {
    for (std::size_t i = 0; i < results.size(); ++i) {
        const PairResult& result = results[i];
        if (result.state == PairState::Identical) continue;
        if (!tolerance) return false;

        // A tolerance is about weights, and conversions add or drop these two kinds of flag on purpose.
        const std::string& name = alignment->pairs[i].name;
        if (is_attention_config(name) || is_legacy_flag(name)) continue;
        const bool within = result.sums && result.sums->rel_l2() <= *tolerance;
        if (!within) return false;
    }
    return true;
}

void Comparison::require_errors_known() const {
    const auto require_known = [](const Checkpoint& file, const LayerView& view) {
        if (view.empty()) return;
        const Layer& layer = view.first_layer();
        const Defect defect = layer.layout.defect;
        if (defect != Defect::UnknownFormat && defect != Defect::BareCodes) return;
        fail_with(
            {remedy_on(file.name(), RemedyKind::Check)}, ErrorCode::Unsupported,
            "{}: the error of layer {} cannot be held against a tolerance: {}; compare without one, or check the file",
            file.name(), layer.name, layer.layout.problem);
    };
    for (std::size_t i = 0; i < results.size(); ++i) {
        if (results[i].state == PairState::Identical) continue;
        require_known(*reference, alignment->pairs[i].reference);
        require_known(*candidate, alignment->pairs[i].candidate);
    }
}

std::string Comparison::verdict() const {
    std::vector<std::string> parts;
    const auto mention = [&](std::size_t number, std::string_view what) {
        if (number > 0) parts.push_back(fmt::format("{} {}", number, what));
    };
    const auto is_undecoded = [](const PairResult& result) {
        return result.state == PairState::Differs && !result.sums;
    };

    if (count(PairState::Identical) == results.size()) {
        parts.push_back(fmt::format("All {} are identical", counted(results.size(), "layer")));
    } else {
        mention(count(PairState::Identical), "identical");
    }
    mention(count(PairState::Differs), "different" + worst_layer_text(*this));
    mention(static_cast<std::size_t>(std::ranges::count_if(results, is_undecoded)), "of them not decodable");
    mention(count(PairState::ShapeDiffers), "of another shape");
    mention(count(PairState::OnlyReference), "only in the reference");
    mention(count(PairState::OnlyCandidate), "only in the candidate");
    mention(count(PairState::Pending), "not compared yet");
    return join(parts, ", ") + metadata_text(metadata) + "." + rounding_text(*this);
}

}  // namespace ql
