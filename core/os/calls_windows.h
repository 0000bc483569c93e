// What the Windows side of this module shares.
#pragma once

#include "core/base/path.h"

#include <windows.h>

#include <memory>
#include <string>

namespace ql::os {

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

struct HandleCloser {
    void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

/// The form that starts with \\?\, which lifts the limit of 260 characters whatever the system's settings are.
std::wstring long_path(const Path& path);
/// Null on failure, whose cause GetLastError then gives.
Handle open_handle(const Path& path, DWORD access, DWORD share, DWORD disposition, DWORD flags);
/// Of a file or a folder, and only to ask about it, which no other program can deny.
Handle open_to_examine(const Path& path);
/// The system's words in UTF-8, to go within a sentence.
std::string error_text(DWORD code);

}  // namespace ql::os
