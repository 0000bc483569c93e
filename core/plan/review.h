#pragma once

#include "core/plan/plan.h"

namespace ql {

/// Gives an assembled plan its warnings, and its obstacle if it must not run.
void review(Plan& plan, const Selection& selection, const std::stop_token& stop);

}  // namespace ql
