#include "core/request/plan_errors.h"

#include "core/jobs/measure.h"
#include "core/report/prediction.h"

namespace ql {

bool gets_quantized(const PlannedLayer& layer, bool may_requantize) {
    return layer.choice.action == Action::Quantize && (may_requantize || !layer.source->layout.quantized);
}

PlanErrors measure_plan(const PlanPtr& plan, bool may_requantize, const JobContext& context) {
    std::vector<Trial> trials = trials_of({&plan, 1});
    std::erase_if(trials, [&](const Trial& trial) {
        return !gets_quantized(plan->layers[plan->source->index_of(*trial.layer)], may_requantize);
    });
    if (trials.empty()) {
        fail_with(
            {remedy_on(plan->source->name(), RemedyKind::CompareWithOriginal)}, ErrorCode::Refused,
            "{}: the plan quantizes no layer; to see the errors of a quantized file, compare it with its original",
            plan->source->name());
    }
    const Measurement measured = measure(plan->source, trials, false, context);
    const std::optional<Prediction> prediction = prediction_of(*plan, measured.trials);
    return {prediction ? prediction_text(*prediction) : "", measured.device};
}

}  // namespace ql
