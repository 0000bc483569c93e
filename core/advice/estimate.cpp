#include "core/advice/estimate.h"

#include "core/jobs/measure.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ql {
namespace {

/// Few enough that a spinning disk finds them all in about two seconds.
constexpr std::size_t kSamplePlaces = 192;
constexpr std::uint64_t kWeightsPerPlace = 20'000;

/// By the layer's place in the model, so that the sample does not depend on addresses.
using TrialsByLayer = std::map<std::size_t, std::vector<Trial>>;

TrialsByLayer trials_in(const Survey& surveyed) {
    TrialsByLayer trials;
    for (const Outline& outline : surveyed.outlines) {
        for (const Outline::QuantizedLayer& layer : outline.layers) {
            std::vector<Trial>& own = trials[surveyed.model->index_of(*layer.layer)];
            if (std::ranges::count(own, layer.format, &Trial::format) > 0) continue;
            own.push_back(
                {layer.layer, layer.format, layer.format->encoding_with(layer.rotation, ScaleMode::Standard)});
        }
    }
    return trials;
}

/// Every weight is as likely to be taken as any other. Steps of the golden ratio spread evenly, and unlike equal steps
/// they cannot fall on the same layer of each block.
std::map<const Layer*, std::vector<Slice>> sample_places(const TrialsByLayer& trials) {
    std::map<std::uint64_t, const Layer*> by_start;
    std::uint64_t total = 0;
    for (const auto& [index, own] : trials) {
        by_start[total] = own.front().layer;
        total += own.front().layer->weights();
    }

    std::map<const Layer*, std::vector<Slice>> places;
    for (std::size_t i = 0; i < kSamplePlaces && total > 0; ++i) {
        const double share = std::fmod(static_cast<double>(i) * std::numbers::phi, 1.0);
        const auto weight = static_cast<std::uint64_t>(share * static_cast<double>(total));
        const auto [start, layer] = *std::prev(by_start.upper_bound(weight));
        const Layout& layout = layer->layout;
        const std::uint64_t count = std::min(layout.rows, divide_up(kWeightsPerPlace, layout.columns));
        places[layer].push_back({std::min((weight - start) / layout.columns, layout.rows - count), count});
    }
    return places;
}

}  // namespace

ErrorEstimates::ErrorEstimates(const Survey& surveyed, const JobContext& context) : are_sampled_(true) {
    const TrialsByLayer all = trials_in(surveyed);
    const auto places = sample_places(all);
    std::vector<Trial> trials;
    for (const auto& [index, own] : all) {
        if (places.contains(own.front().layer)) trials.insert(trials.end(), own.begin(), own.end());
    }
    measure_sample(*surveyed.model, trials, [&](const Layer& layer) { return places.at(&layer); }, context);

    std::map<const Format*, double> place_counts;
    for (const Trial& trial : trials) {
        const double error = trial.errors.sums.rel_l2();
        const auto count = static_cast<double>(places.at(trial.layer).size());
        by_layer_[{trial.layer, trial.format}] = error;
        by_format_[trial.format] += count * error * error;
        place_counts[trial.format] += count;
    }
    for (auto& [format, squares] : by_format_) squares = std::sqrt(squares / place_counts.at(format));
}

double ErrorEstimates::of(const Layer& layer, const Format& format) const {
    if (const auto own = by_layer_.find({&layer, &format}); own != by_layer_.end()) return own->second;
    const auto mean = by_format_.find(&format);
    return mean != by_format_.end() ? mean->second : format.usual_error;
}

}  // namespace ql
