// The user's surroundings: variables, folders and the terminal.
#pragma once

#include "core/base/path.h"

#include <optional>
#include <string>

namespace ql::os {

/// In UTF-8. Nothing if it is not set.
std::optional<std::string> environment_value(const std::string& name);
/// Empty if it is not known.
Path home_folder();
/// Where programs keep this user's settings. Empty if it is not known.
Path settings_folder();

/// Whether the user has chosen dark windows. Nothing where that is left to Qt to tell.
std::optional<bool> prefers_dark();

enum class Stream : std::uint8_t { Output, Errors };
bool is_terminal(Stream stream);
/// Makes the terminal obey the escape sequences for colours. False if it cannot.
bool enable_colours(Stream stream);

}  // namespace ql::os
