#pragma once

#include "core/jobs/verify.h"
#include "core/plan/plan.h"
#include "core/runtime/job.h"

namespace ql {

struct ConvertOptions {
    Path destination;
    bool replace = false;
    /// Also find each layer's largest error, which costs a decode.
    bool statistics = false;
    /// For a receipt: hash the sources and the output, and read the untouched tensors back.
    bool verify = false;
    /// Files besides the source that the destination may not be.
    std::vector<Path> protect{};
    bool scan = true;                             ///< Stop at damage in the quantized layers that are decoded.
    std::optional<os::FileState> replace_only{};  ///< See Destination.
};

struct Interval {
    float low = std::numeric_limits<float>::infinity();
    float high = -std::numeric_limits<float>::infinity();

    bool empty() const { return low > high; }
    void merge(const Interval& other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
};

/// Of a layer that was quantized. The scales are gathered only with statistics.
struct LayerOutcome {
    LayerErrors errors;
    std::optional<float> tensor_scale;
    Interval row_scales;
    Interval block_scales;
    // Of a layer that was cast to fp16 instead.
    bool has_nonzero = false;
    bool has_fair_value = false;  ///< One that keeps at least a few bits.

    void merge(const LayerOutcome& band) {
        errors.merge(band.errors);
        row_scales.merge(band.row_scales);
        block_scales.merge(band.block_scales);
        has_nonzero = has_nonzero || band.has_nonzero;
        has_fair_value = has_fair_value || band.has_fair_value;
    }
};

struct ConvertResult {
    PlanPtr plan;
    Path destination;
    bool statistics = false;
    std::vector<LayerOutcome> layers;  ///< As in the plan.
    std::optional<Verification> verification;
    std::vector<std::string> warnings;  ///< What only the values showed; the plan has the others.
    double seconds = 0;
    DeviceUse device;
};

/// Writes the plan's file. On any failure nothing is left, and an earlier file of that name stays.
ConvertResult convert(const PlanPtr& plan, const ConvertOptions& options, const JobContext& context);

/// Throws what `convert` would before it starts to write.
void require_convertible(const Plan& plan, const ConvertOptions& options);

}  // namespace ql
