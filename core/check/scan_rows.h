// The faults that show only when a layer's scales are held against its codes.
#pragma once

#include "core/check/fault_log.h"
#include "core/runtime/workspace.h"

namespace ql {

/// Whether rows or blocks have scales of their own, which scan_rows can hold against their codes.
bool has_own_scales(const Layer& layer);
void scan_rows(const Layer& layer, Slice band, Workspace& space, FaultLog& log);

}  // namespace ql
