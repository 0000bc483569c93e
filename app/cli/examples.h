#pragma once

#include <string>
#include <string_view>

namespace ql::cli {

/// The end of a command's help, or without a name that of the program's.
std::string examples_for(std::string_view command);

}  // namespace ql::cli
