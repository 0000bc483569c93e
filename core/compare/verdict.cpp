// What a finished comparison amounts to.

#include "core/base/units.h"
#include "core/checkpoint/names.h"
#include "core/compare/compare.h"

#include <algorithm>

namespace ql {
namespace {

double usual_error_of(const Layout& layout) {
    if (layout.format != nullptr) return layout.format->usual_error;
    if (!layout.quantized) return 0;
    // A layout that we only read is taken to be as exact as our own floats of its width.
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
    return std::hypot(usual_error_of(pair.reference.first_layer().layout),
                      usual_error_of(pair.candidate.first_layer().layout));
}

std::size_t Comparison::count(PairState state) const {
    return static_cast<std::size_t>(std::ranges::count(results, state, &PairResult::state));
}

bool Comparison::agrees(std::optional<double> tolerance) const {
    return std::ranges::all_of(results, [&](const PairResult& result) {
        // A tolerance is about weights, and conversions add or drop these two kinds of flag on purpose.
        const std::string& name = alignment->pairs[&result - results.data()].name;
        if (tolerance && (name.ends_with("comfy_attention.config") || is_legacy_flag(name))) return true;
        return result.state == PairState::Identical ||
               (tolerance && result.sums && result.sums->rel_l2() <= *tolerance);
    });
}

std::string Comparison::verdict() const {
    std::vector<std::string> parts;
    const auto mention = [&](std::size_t number, std::string_view what) {
        if (number > 0) parts.push_back(fmt::format("{} {}", number, what));
    };
    std::optional<std::size_t> worst;
    double worst_error = 0;
    std::size_t undecoded = 0;
    for (std::size_t i = 0; i < results.size(); ++i) {
        const auto& sums = results[i].sums;
        if (results[i].state != PairState::Differs) continue;
        if (!sums) {
            ++undecoded;
            continue;
        }
        const double error = sums->finite() ? sums->rel_l2() : std::numeric_limits<double>::infinity();
        if (!worst || error > worst_error) std::tie(worst, worst_error) = std::pair(i, error);
    }
    if (count(PairState::Identical) == results.size())
        parts.push_back(fmt::format("All {} are identical", counted(results.size(), "layer")));
    else mention(count(PairState::Identical), "identical");
    mention(count(PairState::Differs), "different");
    if (worst)
        parts.back() +=
            fmt::format(" (worst {} in {})", percent_text(worst_error), shortened(alignment->pairs[*worst].name, 80));
    mention(undecoded, "of them not decodable");
    mention(count(PairState::ShapeDiffers), "of another shape");
    mention(count(PairState::OnlyReference), "only in the reference");
    mention(count(PairState::OnlyCandidate), "only in the candidate");
    mention(count(PairState::Pending), "not compared yet");
    std::string text = join(parts, ", ");
    if (!metadata.empty()) text += "; the metadata differs";
    const auto lost_config = [](const MetadataDifference& entry) { return entry.key == "config" && !entry.candidate; };
    if (std::ranges::any_of(metadata, lost_config))
        text += ", and the candidate has lost the 'config' that ComfyUI may build the model from";
    return text + ".";
}

}  // namespace ql
