#pragma once

#include "core/check/check.h"
#include "core/compare/grade.h"

#include <vector>

namespace ql::cli {

/// The error with its remedies added to its message, as flags and commands.
Error with_flags(const Error& error, const std::string& command);
void add_flags(std::vector<Finding>& findings);

std::string repair_command(const Path& file, const Mending& mending);

}  // namespace ql::cli
