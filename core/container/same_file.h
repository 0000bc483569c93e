#pragma once

#include "core/base/path.h"

#include <string_view>

namespace ql {

/// Ends the hidden files that a job makes for a while. The next job in that folder removes any that a killed one left.
constexpr std::string_view kPartialSuffix = ".quantlens-partial";

/// The path without links, or as it is if it leads nowhere.
Path resolved(const Path& path);
/// The same for as much of it as exists.
Path resolved_start(const Path& path);

/// Whether replacing `destination` would lose `source`. The system's file identities are not enough to tell: drives
/// that ignore case, and shares that are mounted twice, may give each name of a file an identity of its own.
bool is_same_file(const Path& destination, const Path& source);

}  // namespace ql
