#include "core/report/standing.h"

#include "core/advice/advice.h"
#include "core/report/prediction.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

namespace ql {

std::string main_formats(const Checkpoint& checkpoint) {
    const bool is_quantized = std::ranges::any_of(checkpoint.layers(), &Layout::quantized, &Layer::layout);
    std::map<std::string, std::uint64_t> bytes;
    for (const Layer& layer : checkpoint.layers()) {
        if (layer.layout.quantized == is_quantized) bytes[layer.layout.name] += layer.bytes();
    }
    std::vector<std::string> names;
    for (const auto& [name, size] : bytes) names.push_back(name);
    std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) { return bytes.at(name); });
    if (!is_quantized && !names.empty()) names.resize(1);
    return list_some(names, 3);
}

Standing standing_before(const Comparison& lined_up) {
    const Checkpoint& file = *lined_up.candidate;
    return {
        .path = file.path(), .bytes = file.file_bytes(), .formats = main_formats(file), .stored = stored_formats(file)};
}

Standing standing_after(const Comparison& finished) {
    Standing standing = standing_before(finished);
    standing.assessment = assess(finished);
    standing.rel_l2 = finished.rel_l2();
    if (const auto prediction = prediction_of(finished)) standing.predicted_error = prediction->error();
    if (const auto worst = standing.assessment->worst_pair)
        standing.worst_layer = finished.alignment->pairs[*worst].name;
    for (const PairResult& result : finished.results) {
        if (result.state != PairState::Differs || !result.sums) continue;
        const double error = result.sums->finite() ? result.sums->rel_l2() : HUGE_VAL;
        standing.worst_error = std::max(standing.worst_error.value_or(0), error);
    }
    return standing;
}

Standing failed_standing(Path path, const Error& failure) {
    const std::string cause = replace_all(failure.what(), to_text(path), to_text(path.filename()));
    return {.path = std::move(path),
            .assessment = Assessment{Grade::Broken, fmt::format("It cannot be read: {}.", cause)},
            .failure = failure};
}

bool Standing::suits(const GraphicsCard& card) const {
    return fit_of(bytes.value_or(0), card) == MemoryFit::Fits &&
           card.generation->support_for(stored) != Support::MayFail;
}

std::optional<std::size_t> best_of(std::span<const Standing> standings, const std::optional<GraphicsCard>& card) {
    const auto key = [&](const Standing& standing) {
        const bool misfits = card && !standing.suits(*card);
        return std::tuple(misfits, !standing.is_sound(), standing.error().value_or(HUGE_VAL), standing.bytes);
    };
    std::optional<std::size_t> best;
    for (std::size_t i = 0; i < standings.size(); ++i) {
        const std::optional<Assessment>& assessment = standings[i].assessment;
        if (!assessment || assessment->grade == Grade::Broken) continue;
        if (!best || key(standings[i]) < key(standings[*best])) best = i;
    }
    return best;
}

}  // namespace ql
