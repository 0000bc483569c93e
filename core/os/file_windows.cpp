#include "core/base/error.h"
#include "core/os/file.h"

#include <windows.h>

#include <algorithm>
#include <cstring>
#include <system_error>
#include <vector>

namespace ql::os {
namespace {

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr std::size_t kMaxTransfer = std::size_t{1} << 30U;

[[noreturn]] void fail_on(std::string_view action, const Path& path) {
    const DWORD code = GetLastError();
    const bool full = code == ERROR_DISK_FULL || code == ERROR_HANDLE_DISK_FULL;
    fail(ErrorCode::Io, "cannot {} {}: {}{}", action, to_text(path),
         std::system_category().message(static_cast<int>(code)),
         full ? "; free some space or choose another drive" : "");
}

HANDLE native(std::intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

/// The \\?\ form lifts the limit of 260 characters.
std::wstring long_path(const Path& path) {
    std::wstring full = std::filesystem::absolute(path).lexically_normal().make_preferred().wstring();
    if (full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
    return full.starts_with(LR"(\\)") ? LR"(\\?\UNC\)" + full.substr(2) : LR"(\\?\)" + full;
}

HANDLE open_handle(const Path& path, DWORD access, DWORD share, DWORD disposition, DWORD flags) {
    return CreateFileW(long_path(path).c_str(), access, share, nullptr, disposition, flags, nullptr);
}

OVERLAPPED position(std::uint64_t offset) {
    OVERLAPPED at{};
    at.Offset = static_cast<DWORD>(offset);
    at.OffsetHigh = static_cast<DWORD>(offset >> 32U);
    return at;
}

std::uint64_t joined(DWORD high, DWORD low) { return (std::uint64_t{high} << 32U) | low; }

}  // namespace

std::optional<FileState> state_of(const Path& path) {
    if (path.empty()) return std::nullopt;
    HANDLE handle = open_handle(path, FILE_READ_ATTRIBUTES, kShareAll, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    if (handle == INVALID_HANDLE_VALUE) return std::nullopt;
    return File(reinterpret_cast<std::intptr_t>(handle), path, path).state();
}

std::unique_ptr<File> File::open(const Path& path) {
    HANDLE handle = open_handle(path, GENERIC_READ, kShareAll, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL);
    if (handle == INVALID_HANDLE_VALUE) fail_on("open", path);
    return std::make_unique<File>(reinterpret_cast<std::intptr_t>(handle), path, path);
}

std::unique_ptr<File> File::create_locked(const Path& path, const Path& shown_as) {
    // Not sharing deletion is the lock: remove_if_abandoned fails while this handle is open.
    HANDLE handle =
        open_handle(path, GENERIC_READ | GENERIC_WRITE | DELETE, FILE_SHARE_READ, CREATE_NEW, FILE_ATTRIBUTE_NORMAL);
    if (handle != INVALID_HANDLE_VALUE)
        return std::make_unique<File>(reinterpret_cast<std::intptr_t>(handle), path, shown_as);
    const DWORD code = GetLastError();
    if (code == ERROR_FILE_EXISTS || code == ERROR_SHARING_VIOLATION) return nullptr;
    fail_on("create", shown_as);
}

File::~File() { CloseHandle(native(handle_)); }

FileState File::state() const {
    BY_HANDLE_FILE_INFORMATION info{};
    if (GetFileInformationByHandle(native(handle_), &info) == 0) fail_on("examine", shown_as_);
    return {{info.dwVolumeSerialNumber, joined(info.nFileIndexHigh, info.nFileIndexLow)},
            joined(info.nFileSizeHigh, info.nFileSizeLow),
            static_cast<std::int64_t>(joined(info.ftLastWriteTime.dwHighDateTime, info.ftLastWriteTime.dwLowDateTime))};
}

std::size_t File::read(std::uint64_t offset, std::span<std::uint8_t> bytes) const {
    std::size_t done = 0;
    while (done < bytes.size()) {
        auto at = position(offset + done);
        DWORD count = 0;
        const auto wanted = static_cast<DWORD>(std::min(bytes.size() - done, kMaxTransfer));
        if (ReadFile(native(handle_), bytes.data() + done, wanted, &count, &at) == 0 &&
            GetLastError() != ERROR_HANDLE_EOF) {
            fail_on("read", shown_as_);
        }
        if (count == 0) break;
        done += count;
    }
    return done;
}

void File::write(std::uint64_t offset, std::span<const std::uint8_t> bytes) const {
    for (std::size_t done = 0; done < bytes.size();) {
        auto at = position(offset + done);
        DWORD count = 0;
        const auto wanted = static_cast<DWORD>(std::min(bytes.size() - done, kMaxTransfer));
        if (WriteFile(native(handle_), bytes.data() + done, wanted, &count, &at) == 0) fail_on("write", shown_as_);
        done += count;
    }
}

std::uint64_t File::copy_from(const File& /*source*/, std::uint64_t /*from*/, std::uint64_t /*to*/,
                              std::uint64_t /*count*/) const {
    return 0;
}

void File::resize(std::uint64_t size) const {
    FILE_END_OF_FILE_INFO end{};
    end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
    if (SetFileInformationByHandle(native(handle_), FileEndOfFileInfo, &end, sizeof end) == 0)
        fail_on("write", shown_as_);
}

// The cache manager of Windows writes behind unasked.
void File::start_write_back(std::uint64_t /*offset*/, std::uint64_t /*count*/) const {}

void File::flush() const {
    if (FlushFileBuffers(native(handle_)) == 0) fail_on("write", shown_as_);
}

bool File::rename(const Path& target, bool replace) const {
    const std::wstring name = long_path(target);
    const std::size_t name_bytes = name.size() * sizeof(wchar_t);
    std::vector<std::uint8_t> buffer(sizeof(FILE_RENAME_INFO) + name_bytes);
    auto* info = reinterpret_cast<FILE_RENAME_INFO*>(buffer.data());
    info->ReplaceIfExists = replace ? TRUE : FALSE;
    info->FileNameLength = static_cast<DWORD>(name_bytes);
    std::memcpy(buffer.data() + offsetof(FILE_RENAME_INFO, FileName), name.data(), name_bytes);
    if (SetFileInformationByHandle(native(handle_), FileRenameInfo, info, static_cast<DWORD>(buffer.size())) != 0)
        return true;
    const DWORD code = GetLastError();
    if (!replace && (code == ERROR_ALREADY_EXISTS || code == ERROR_FILE_EXISTS)) return false;
    fail_on("write", target);
}

void File::remove() const noexcept {
    FILE_DISPOSITION_INFO disposition{TRUE};
    SetFileInformationByHandle(native(handle_), FileDispositionInfo, &disposition, sizeof disposition);
}

void remove_if_abandoned(const Path& path) { DeleteFileW(long_path(path).c_str()); }

}  // namespace ql::os
