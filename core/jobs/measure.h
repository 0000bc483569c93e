#pragma once

#include "core/plan/plan.h"
#include "core/runtime/job.h"
#include "core/runtime/workspace.h"

namespace ql {

/// Magnitudes that half, 99% and 99.9% of the errors do not exceed.
struct ErrorPercentiles {
    double median = 0;
    double p99 = 0;
    double p999 = 0;

    static ErrorPercentiles of(const Histogram& errors);
};

/// One layer in one format.
struct Trial {
    const Layer* layer = nullptr;
    const Format* format = nullptr;
    Encoding encoding{};
    std::uint64_t bytes = 0;
    CalibrationPtr calibration{};  ///< The same for all the trials of a measurement.
    LayerErrors errors{};
    ErrorPercentiles percentiles{};
    /// Counts of errors in equal steps from -max_abs to max_abs.
    std::vector<std::uint64_t> histogram{};
};

struct Measurement {
    CheckpointPtr source;
    std::vector<Trial> trials;
    DeviceUse device;
};

/// A trial for each layer that any of the plans quantizes, by layer and then by plan, without repeats.
std::vector<Trial> trials_of(std::span<const PlanPtr> plans);

/// Splits such a list into the trials of each layer.
std::vector<std::span<Trial>> by_layer(std::span<Trial> trials);

/// Fills in the errors of the trials, reading each layer once for all its formats. Nothing is written.
/// If the context has a cache, each error goes there as soon as it is known, and what it has is not measured again.
Measurement measure(const CheckpointPtr& source, const std::vector<Trial>& trials, bool histograms,
                    const JobContext& context);

using RowChoice = std::function<std::vector<Slice>(const Layer&)>;
/// Fills in the errors of just those rows. They stay out of the cache.
void measure_sample(const Checkpoint& source, std::span<Trial> trials, const RowChoice& rows_of,
                    const JobContext& context);

}  // namespace ql
