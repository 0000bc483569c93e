#include "core/jobs/measure.h"

#include "core/runtime/range_pass.h"

#include <algorithm>
#include <deque>

namespace ql {
namespace {

constexpr std::size_t kReportedBins = 64;

class LayerMeter {
public:
    LayerMeter(const Checkpoint& source, std::span<Trial> trials, bool histograms,
               const std::function<void(const Trial&)>& on_trial)
        : source_(source),
          layer_(*trials.front().layer),
          trials_(trials),
          with_histograms_(histograms),
          on_trial_(on_trial) {}

    const Tensor* weight() const { return layer_.stored.weight; }

    void schedule(TaskList& tasks) {
        const auto bands = bands_of(layer_.layout.rows, layer_.layout.columns);
        std::vector<Encoding> encodings;
        for (const Trial& trial : trials_) encodings.push_back(trial.encoding);
        sums_.assign(bands.size(), std::vector<ErrorSums>(trials_.size()));
        pending_ = bands.size();
        range_.schedule(tasks, layer_, bands, encodings);
        tasks.add_bands(layer_, bands, std::bind_front(&LayerMeter::measure_band, this));
    }

private:
    ErrorSums measure_run(Workspace& space, RowRange run, const Rows& rows, const Encoding& encoding,
                          Histogram* errors) const {
        const ErrorSums sums = space.worker().measure(rows, encoding, errors);
        if (sums.trustworthy(rows.count())) return sums;
        require_finite(source_, layer_, run.first, rows, space);
        const MutableRows encoded = space.target.shaped(encoding, rows.rows, rows.columns);
        space.worker().encode(rows, encoded);
        return space.exact_if_needed(sums, rows, encoded.view());
    }

    void measure_band(Workspace& space, std::size_t index, RowRange band) {
        std::vector<Histogram> errors(with_histograms_ ? trials_.size() : 0);
        for (const RowRange run : space.runs_of(band, layer_.layout.columns)) {
            const Rows rows = space.read_dense(layer_, run);
            for (std::size_t t = 0; t < trials_.size(); ++t) {
                sums_[index][t].merge(measure_run(space, run, rows, range_.complete(trials_[t].encoding, space),
                                                  with_histograms_ ? &errors[t] : nullptr));
            }
        }
        const std::scoped_lock lock(mutex_);
        if (errors_.empty()) {
            errors_ = std::move(errors);
        } else {
            for (std::size_t t = 0; t < errors.size(); ++t) errors_[t].merge(errors[t]);
        }
        if (--pending_ == 0) finish();
    }

    void finish() {
        for (std::size_t t = 0; t < trials_.size(); ++t) {
            Trial& trial = trials_[t];
            trial.sums = {};
            for (const auto& band : sums_) trial.sums.merge(band[t]);
            if (with_histograms_) {
                trial.percentiles = ErrorPercentiles::of(errors_[t]);
                for (const double count :
                     errors_[t].resampled(-trial.sums.max_abs, trial.sums.max_abs, kReportedBins)) {
                    trial.histogram.push_back(static_cast<std::uint64_t>(std::llround(count)));
                }
            }
            if (on_trial_) on_trial_(trial);
        }
        errors_ = std::vector<Histogram>();
    }

    const Checkpoint& source_;
    const Layer& layer_;
    std::span<Trial> trials_;
    bool with_histograms_;
    const std::function<void(const Trial&)>& on_trial_;
    RangePass range_;
    std::vector<std::vector<ErrorSums>> sums_;
    std::mutex mutex_;
    std::vector<Histogram> errors_;
    std::size_t pending_ = 0;
};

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
                trials.push_back({layer.source, layer.choice.format, layer.choice.encoding, layer.bytes});
            }
        }
    }
    return trials;
}

Measurement measure(const CheckpointPtr& source, const std::vector<Trial>& trials, bool histograms,
                    const JobContext& context, const std::function<void(const Trial&)>& on_trial) {
    source->require_intact();
    for (const Trial& trial : trials) source->require_readable(*trial.layer);
    return run_on_device(context, [&](const JobContext& on_device) {
        Measurement result{source, trials, {}};
        std::deque<LayerMeter> meters;
        std::vector<LayerMeter*> order;
        for (auto first = result.trials.begin(); first != result.trials.end();) {
            const auto last = std::find_if(first, result.trials.end(),
                                           [&](const Trial& trial) { return trial.layer != first->layer; });
            order.push_back(&meters.emplace_back(*source, std::span(first, last), histograms, on_trial));
            first = last;
        }
        std::ranges::stable_sort(order, earlier_in_file, &LayerMeter::weight);
        TaskList tasks(on_device, "Measuring");
        for (LayerMeter* meter : order) meter->schedule(tasks);
        tasks.run();
        source->require_intact();
        return result;
    });
}

}  // namespace ql
