#pragma once

#include "core/plan/plan.h"

namespace ql {

/// Tells of what is worth knowing about an assembled plan, and does not stop it.
void add_warnings(Plan& plan);

/// A mistyped name would otherwise quantize, unnoticed, the very layer that it was meant to protect.
void warn_of_mistyped_names(Plan& plan, const std::stop_token& stop);

}  // namespace ql
