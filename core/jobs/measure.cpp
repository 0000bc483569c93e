#include "core/jobs/measure.h"

#include "core/calibration/calibration_pass.h"
#include "core/runtime/measurement_cache.h"
#include "core/runtime/range_pass.h"

#include <algorithm>
#include <deque>
#include <utility>

namespace ql {
namespace {

constexpr std::size_t kReportedBins = 64;

/// The errors of some rows of a layer, with an entry for each of its trials.
struct TrialErrors {
    std::vector<LayerErrors> by_trial;
    std::vector<Histogram> histograms;  ///< Empty if none are wanted.

    void merge(TrialErrors band) {
        // Histograms are large, so a layer has none until its first band brings them.
        if (by_trial.empty()) {
            *this = std::move(band);
            return;
        }
        for (std::size_t t = 0; t < by_trial.size(); ++t) by_trial[t].merge(band.by_trial[t]);
        for (std::size_t t = 0; t < histograms.size(); ++t) histograms[t].merge(band.histograms[t]);
    }
};

void summarise_histogram(const Histogram& errors, Trial& trial) {
    trial.percentiles = ErrorPercentiles::of(errors);
    for (const double count : errors.resampled(-trial.errors.sums.max_abs, trial.errors.sums.max_abs, kReportedBins)) {
        trial.histogram.push_back(static_cast<std::uint64_t>(std::llround(count)));
    }
}

/// Measures all the trials of one layer in a single reading of it.
class LayerMeter {
public:
    LayerMeter(const Checkpoint& source, std::span<Trial> trials, bool histograms,
               const std::function<void(const Trial&)>& on_trial)
        : source_(source),
          layer_(*trials.front().layer),
          trials_(trials),
          with_histograms_(histograms),
          on_trial_(on_trial),
          range_(layer_),
          calibration_(trials.front().calibration, layer_) {}

    void schedule(TaskList& tasks, std::vector<Slice> bands) {
        std::vector<Encoding> encodings;
        for (const Trial& trial : trials_) encodings.push_back(trial.encoding);

        Stage stage = stage_over(layer_, std::move(bands));
        stage.suits_gpu = true;
        range_.schedule_before(stage, tasks, encodings);
        calibration_.schedule_before(stage, tasks, encodings);
        stage.finish = [this](Workspace&) { finish(); };
        tasks.add(std::move(stage), std::bind_front(&LayerMeter::measure_band, this),
                  [this](TrialErrors band) { total_.merge(std::move(band)); });
    }

private:
    TrialErrors measure_band(Workspace& space, Slice band) const {
        TrialErrors errors{std::vector<LayerErrors>(trials_.size()),
                           std::vector<Histogram>(with_histograms_ ? trials_.size() : 0)};
        std::vector<Encoding> encodings;
        std::vector<Gauge> gauges(trials_.size(), calibration_.gauge());
        for (std::size_t t = 0; t < trials_.size(); ++t) {
            encodings.push_back(calibration_.complete(range_.complete(trials_[t].encoding)));
            if (with_histograms_) gauges[t].histogram = &errors.histograms[t];
        }

        for (const Slice run : space.runs_of(band, layer_.layout.columns, calibration_.rows_together())) {
            const Rows rows = space.read_dense(layer_, run);
            space.worker().measure(rows, encodings, gauges);
            for (std::size_t t = 0; t < trials_.size(); ++t) {
                gauges[t].add_to(errors.by_trial[t]);
                if (!errors.by_trial[t].sums.finite()) require_finite(source_, layer_, run.first, rows, space);
            }
        }
        return errors;
    }

    void finish() {
        calibration_.release();
        const TrialErrors total = std::exchange(total_, {});
        for (std::size_t t = 0; t < total.by_trial.size(); ++t) {
            Trial& trial = trials_[t];
            trial.errors = total.by_trial[t];
            if (with_histograms_) summarise_histogram(total.histograms[t], trial);
            if (on_trial_) on_trial_(trial);
        }
    }

    const Checkpoint& source_;
    const Layer& layer_;
    std::span<Trial> trials_;
    bool with_histograms_;
    const std::function<void(const Trial&)>& on_trial_;
    RangePass range_;
    CalibrationPass calibration_;
    TrialErrors total_;
};

std::vector<Slice> all_rows_of(const Layer& layer) { return bands_of(layer.layout.rows, layer.layout.columns); }

void measure_trials(const Checkpoint& source, std::span<Trial> trials, bool histograms, const JobContext& context,
                    const std::function<void(const Trial&)>& on_trial, const RowChoice& rows_of = all_rows_of) {
    std::vector<std::span<Trial>> layers = by_layer(trials);
    std::ranges::stable_sort(layers, earlier_in_file,
                             [](std::span<Trial> group) { return group[0].layer->stored.weight; });

    std::deque<LayerMeter> meters;
    TaskList tasks(context, "Measuring");
    for (const std::span<Trial> group : layers)
        meters.emplace_back(source, group, histograms, on_trial).schedule(tasks, rows_of(*group[0].layer));
    tasks.run();
    source.require_intact();
    if (!trials.empty() && trials.front().calibration) trials.front().calibration->file().require_unchanged();
}

/// Measures only the trials that `known` lacks, and adds them to it.
void measure_missing(const Checkpoint& source, std::span<Trial> trials, MeasuredLayers& known,
                     const JobContext& context) {
    std::vector<Trial> missing;
    std::vector<Trial*> places;
    for (Trial& trial : trials) {
        if (const auto errors = known.find(source.index_of(*trial.layer), *trial.format, trial.encoding,
                                           fingerprint_of(trial.calibration))) {
            trial.errors = *errors;
        } else {
            missing.push_back(trial);
            places.push_back(&trial);
        }
    }
    if (missing.empty()) return;

    measure_trials(source, missing, false, context, [&](const Trial& trial) {
        known.store(source.index_of(*trial.layer), *trial.format, trial.encoding, fingerprint_of(trial.calibration),
                    trial.errors);
    });
    for (std::size_t i = 0; i < missing.size(); ++i) places[i]->errors = missing[i].errors;
}

}  // namespace

ErrorPercentiles ErrorPercentiles::of(const Histogram& errors) {
    return {errors.percentile(0.5), errors.percentile(0.99), errors.percentile(0.999)};
}

std::vector<Trial> trials_of(std::span<const PlanPtr> plans) {
    std::vector<Trial> trials;
    for (std::size_t i = 0; !plans.empty() && i < plans.front()->layers.size(); ++i) {
        const std::size_t first = trials.size();
        for (const PlanPtr& plan : plans) {
            const PlannedLayer& layer = plan->layers[i];
            const auto earlier = std::span(trials).subspan(first);
            if (layer.choice.action == Action::Quantize &&
                std::ranges::find(earlier, layer.choice.format, &Trial::format) == earlier.end()) {
                trials.push_back(
                    {layer.source, layer.choice.format, layer.choice.encoding, layer.bytes, plan->calibration});
            }
        }
    }
    return trials;
}

std::vector<std::span<Trial>> by_layer(std::span<Trial> trials) {
    std::vector<std::span<Trial>> groups;
    while (!trials.empty()) {
        std::size_t count = 1;
        while (count < trials.size() && trials[count].layer == trials[0].layer) ++count;
        groups.push_back(trials.first(count));
        trials = trials.subspan(count);
    }
    return groups;
}

Measurement measure(const CheckpointPtr& source, const std::vector<Trial>& trials, bool histograms,
                    const JobContext& context) {
    source->require_intact();
    for (const Trial& trial : trials) source->require_readable(*trial.layer);
    return run_on_device(context, [&](const JobContext& on_device) {
        Measurement result{source, trials, {}};
        // The cache keeps no histograms.
        if (histograms || !context.measurements) measure_trials(*source, result.trials, histograms, on_device, {});
        else measure_missing(*source, result.trials, *context.measurements->of(*source), on_device);
        return result;
    });
}

void measure_sample(const Checkpoint& source, std::span<Trial> trials, const RowChoice& rows_of,
                    const JobContext& context) {
    run_logged(context, [&](const JobContext& logged) { measure_trials(source, trials, false, logged, {}, rows_of); });
}

}  // namespace ql
