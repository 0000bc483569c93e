#include "core/plan/same_tensors.h"

namespace ql {
namespace {

/// Writers spell the same marker with other spaces and fields, which changes its length.
bool is_equivalent_marker(const Tensor& tensor, const Checkpoint& planned, const Checkpoint& reference) {
    const auto name = split_companion(tensor.name);
    if (!name || name->role != Role::Marker) return false;

    const std::string key = fmt::format("{}.weight", name->layer);
    const Layer* ours = planned.find_layer(key);
    const Layer* theirs = reference.find_layer(key);
    return ours != nullptr && theirs != nullptr && ours->layout.name == theirs->layout.name &&
           ours->layout.encoding.rotation == theirs->layout.encoding.rotation;
}

}  // namespace

void require_same_tensors(const Plan& plan, const Checkpoint& reference) {
    const Checkpoint planned = plan.preview();
    std::vector<std::string> differences;
    for (const Tensor& ours : planned.tensors()) {
        const Tensor* theirs = reference.find_tensor(ours.name);
        if (theirs == nullptr) {
            differences.push_back(ours.name + " is not in it");
        } else if ((theirs->dtype != ours.dtype || theirs->shape != ours.shape) &&
                   !is_equivalent_marker(ours, planned, reference)) {
            differences.push_back(fmt::format("{} is {} {} there and {} {} here", ours.name, info(theirs->dtype).name,
                                              shape_text(theirs->shape), info(ours.dtype).name,
                                              shape_text(ours.shape)));
        }
    }
    for (const Tensor& theirs : reference.tensors()) {
        if (planned.find_tensor(theirs.name) == nullptr) differences.push_back(theirs.name + " is only in it");
    }
    if (differences.empty()) return;
    fail_with({remedy_on(reference.name(), RemedyKind::FollowFile)}, ErrorCode::Refused,
              "the keys, shapes or dtypes of {} differ from the plan: {}; take the choices from that file",
              reference.name(), list_some(differences));
}

}  // namespace ql
