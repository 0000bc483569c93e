#include "core/jobs/steps.h"

#include "core/runtime/task_list.h"

#include <algorithm>

namespace ql {

std::vector<WritingStep> writing_steps(const Plan& plan, WritingOrder order) {
    std::vector<WritingStep> steps;
    for (std::size_t i = 0; i < plan.tensors.size(); ++i) {
        if (plan.tensors[i].source) steps.push_back({true, i, &plan.tensors[i], plan.file.offsets[i]});
    }
    for (std::size_t i = 0; i < plan.layers.size(); ++i) {
        const PlannedLayer& layer = plan.layers[i];
        if (layer.choice.action == Action::Keep) continue;
        steps.push_back({false, i, layer.source->stored.weight, plan.file.offsets[layer.computed.at(Part::Codes)]});
    }
    if (order == WritingOrder::BySource) std::ranges::stable_sort(steps, earlier_in_file, &WritingStep::reads);
    else std::ranges::stable_sort(steps, {}, &WritingStep::writes_at);
    return steps;
}

}  // namespace ql
