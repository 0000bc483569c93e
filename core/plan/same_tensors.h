#pragma once

#include "core/plan/plan.h"

namespace ql {

/// Throws unless `reference` has the keys, shapes and dtypes that the plan would write.
void require_same_tensors(const Plan& plan, const Checkpoint& reference);

}  // namespace ql
