#include "core/os/calls_windows.h"

#include "core/base/error.h"
#include "core/os/paths.h"

#include <array>

namespace ql::os {

std::wstring long_path(const Path& path) {
    std::wstring full = os::absolute(path).native();
    if (full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
    return full.starts_with(LR"(\\)") ? LR"(\\?\UNC\)" + full.substr(2) : LR"(\\?\)" + full;
}

Handle open_handle(const Path& path, DWORD access, DWORD share, DWORD disposition, DWORD flags) {
    const std::wstring name = path.empty() ? L"" : long_path(path);
    HANDLE handle = CreateFileW(name.c_str(), access, share, nullptr, disposition, flags, nullptr);
    return Handle(handle != INVALID_HANDLE_VALUE ? handle : nullptr);
}

Handle open_to_examine(const Path& path) {
    return open_handle(path, FILE_READ_ATTRIBUTES, kShareAll, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

std::string error_text(DWORD code) {
    std::array<wchar_t, 512> buffer{};
    const DWORD length =
        FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
                       nullptr, code, 0, buffer.data(), static_cast<DWORD>(buffer.size()), nullptr);
    std::wstring text(buffer.data(), length);
    text.erase(text.find_last_not_of(L". \r\n") + 1);
    return text.empty() ? fmt::format("Windows error {}", code) : to_text(Path(text));
}

}  // namespace ql::os
