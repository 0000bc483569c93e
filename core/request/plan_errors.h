// The errors of a plan that is still being edited, and so may not be runnable.
#pragma once

#include "core/plan/plan.h"
#include "core/runtime/job.h"

#include <string>

namespace ql {

/// A layer that is quantized already has no new format to be measured in, until the user allows that.
bool gets_quantized(const PlannedLayer& layer, bool may_requantize);

struct PlanErrors {
    std::string prediction;  ///< Empty without a calibration.
    DeviceUse device;
};

/// Measures those layers into the context's cache. Throws if there are none.
PlanErrors measure_plan(const PlanPtr& plan, bool may_requantize, const JobContext& context);

}  // namespace ql
