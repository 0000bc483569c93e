#pragma once

#include "core/plan/plan.h"

namespace ql {

/// Tells of what is worth knowing about an assembled plan, and does not stop it.
void add_warnings(Plan& plan);

}  // namespace ql
