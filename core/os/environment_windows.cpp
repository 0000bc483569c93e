#include "core/os/environment.h"

#include <windows.h>

#include <cstdlib>

namespace ql::os {
namespace {

HANDLE handle_of(Stream stream) {
    return GetStdHandle(stream == Stream::Output ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
}

}  // namespace

std::optional<std::string> environment_value(const std::string& name) {
    const wchar_t* value = _wgetenv(to_path(name).c_str());
    return value != nullptr ? std::optional(to_text(Path(value))) : std::nullopt;
}

Path home_folder() { return to_path(environment_value("USERPROFILE").value_or("")); }

Path settings_folder() { return to_path(environment_value("APPDATA").value_or("")); }

std::optional<bool> prefers_dark() {
    DWORD is_light = 1;
    DWORD size = sizeof is_light;
    RegGetValueW(HKEY_CURRENT_USER, LR"(Software\Microsoft\Windows\CurrentVersion\Themes\Personalize)",
                 L"AppsUseLightTheme", RRF_RT_REG_DWORD, nullptr, &is_light, &size);
    return is_light == 0;
}

bool is_terminal(Stream stream) {
    DWORD mode = 0;
    return GetConsoleMode(handle_of(stream), &mode) != 0;
}

bool enable_colours(Stream stream) {
    DWORD mode = 0;
    return GetConsoleMode(handle_of(stream), &mode) != 0 &&
           SetConsoleMode(handle_of(stream), mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

}  // namespace ql::os
