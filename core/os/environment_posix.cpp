#include "core/os/environment.h"

#include <unistd.h>

#include <cstdlib>

namespace ql::os {

std::optional<std::string> environment_value(const std::string& name) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing in Quantlens sets a variable.
    const char* value = std::getenv(name.c_str());
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

Path home_folder() { return to_path(environment_value("HOME").value_or("")); }

Path settings_folder() {
    if (Path chosen = to_path(environment_value("XDG_CONFIG_HOME").value_or("")); chosen.is_absolute()) return chosen;
    return home_folder().empty() ? Path() : home_folder() / ".config";
}

std::optional<bool> prefers_dark() { return std::nullopt; }

bool is_terminal(Stream stream) { return ::isatty(stream == Stream::Output ? STDOUT_FILENO : STDERR_FILENO) != 0; }

bool enable_colours(Stream stream) { return is_terminal(stream) && environment_value("TERM") != "dumb"; }

}  // namespace ql::os
