#pragma once

#include "core/checkpoint/checkpoint.h"

namespace ql {

/// The source's name with its precision word replaced, beside the source.
Path default_destination(const Checkpoint& source, const std::string& format_name);

}  // namespace ql
