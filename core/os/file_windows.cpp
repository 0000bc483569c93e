#include "core/base/error.h"
#include "core/os/calls_windows.h"
#include "core/os/file.h"
#include "core/os/paths.h"

#include <winioctl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <list>
#include <mutex>
#include <vector>

namespace ql::os {
namespace {

/// Shares refuse far larger ones for want of resources.
constexpr std::size_t kMaxTransfer = std::size_t{16} << 20U;
/// Virus scanners and indexers hold a file for a moment.
constexpr int kAttempts = 10;
constexpr DWORD kMillisecondsBetweenAttempts = 100;

// These came with Windows 10, and MinGW's headers lack some.
constexpr auto kFileRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
constexpr DWORD kRenameReplaces = 0x1;
constexpr DWORD kRenameAsPosix = 0x2;
constexpr DWORD kVolumeRenamesAsPosix = 0x400;

const char* remedy_for(DWORD code) {
    switch (code) {
        case ERROR_DISK_FULL:
        case ERROR_HANDLE_DISK_FULL: return "; free some space or choose another drive";
        case ERROR_SHARING_VIOLATION: return "; close it in the program that has it open";
        case ERROR_INVALID_NAME: return "; the shells of Windows do not expand * or ?, so name each file";
        default: return "";
    }
}

[[noreturn]] void fail_on(std::string_view action, const Path& path, DWORD code = GetLastError()) {
    fail(ErrorCode::Io, "cannot {} {}: {}{}", action, to_text(path), error_text(code), remedy_for(code));
}

/// Windows lets the calls on one handle take turns, so each thread that reads or writes borrows its own.
class Handles {
public:
    /// A handle that no other thread reads, writes or moves while this lives.
    struct Borrowed {
        HANDLE handle;
        std::unique_lock<std::mutex> turn;
    };

    Handles(Handle first, DWORD access) : access_(access), first_(all_.emplace_back(std::move(first))) {}

    HANDLE first() const { return first_.handle.get(); }

    Borrowed borrow() {
        if (auto own = idle_or_new()) return std::move(*own);
        // Taking turns is slow, but right.
        return {first(), std::unique_lock(first_.turn)};
    }

    /// Not while any is borrowed. Only NTFS renames or deletes a file gracefully that has other handles.
    void close_spares() noexcept {
        const std::scoped_lock lock(mutex_);
        while (all_.size() > 1) all_.pop_back();
    }

    bool is_sparse = false;

private:
    struct Entry {
        explicit Entry(Handle opened) : handle(std::move(opened)) {}
        Handle handle;
        std::mutex turn;
    };

    std::optional<Borrowed> idle_or_new() {
        const std::scoped_lock lock(mutex_);
        for (Entry& entry : all_) {
            std::unique_lock turn(entry.turn, std::try_to_lock);
            if (turn) return Borrowed{entry.handle.get(), std::move(turn)};
        }
        HANDLE spare = ReOpenFile(first(), access_, kShareAll, 0);
        if (spare == INVALID_HANDLE_VALUE) return std::nullopt;
        return Borrowed{spare, std::unique_lock(all_.emplace_back(Handle(spare)).turn)};
    }

    DWORD access_;
    std::mutex mutex_;  ///< Guards the list.
    std::list<Entry> all_;
    Entry& first_;
};

Handles& handles(std::intptr_t handle) { return *reinterpret_cast<Handles*>(handle); }

std::unique_ptr<File> file_of(Handle handle, DWORD access, const Path& path, const Path& shown_as) {
    auto own = std::make_unique<Handles>(std::move(handle), access);
    return std::make_unique<File>(reinterpret_cast<std::intptr_t>(own.release()), path, shown_as);
}

/// Giving each call its position instead costs a trip to Wine's server per call.
bool seek(HANDLE handle, std::uint64_t offset) {
    LARGE_INTEGER position{};
    position.QuadPart = static_cast<LONGLONG>(offset);
    return SetFilePointerEx(handle, position, nullptr, FILE_BEGIN) != 0;
}

std::uint64_t joined(DWORD high, DWORD low) { return (std::uint64_t{high} << 32U) | low; }

FileState state_behind(HANDLE handle, const Path& shown_as) {
    BY_HANDLE_FILE_INFORMATION info{};
    if (GetFileInformationByHandle(handle, &info) == 0) fail_on("examine", shown_as);
    return {{info.dwVolumeSerialNumber, joined(info.nFileIndexHigh, info.nFileIndexLow)},
            joined(info.nFileSizeHigh, info.nFileSizeLow),
            static_cast<std::int64_t>(joined(info.ftLastWriteTime.dwHighDateTime, info.ftLastWriteTime.dwLowDateTime))};
}

bool set_sparse(HANDLE handle, bool is_sparse) {
    FILE_SET_SPARSE_BUFFER wish{static_cast<BOOLEAN>(is_sparse)};
    DWORD unused = 0;
    return DeviceIoControl(handle, FSCTL_SET_SPARSE, &wish, sizeof wish, nullptr, 0, &unused, nullptr) != 0;
}

struct Volume {
    std::wstring system;
    bool renames_as_posix = false;  ///< It can replace a file that others have open, if they allow its deletion.
};

Volume volume_of(HANDLE handle) {
    DWORD abilities = 0;
    std::array<wchar_t, MAX_PATH + 1> system{};
    if (GetVolumeInformationByHandleW(handle, nullptr, 0, nullptr, nullptr, &abilities, system.data(), MAX_PATH) == 0)
        return {};
    return {system.data(), (abilities & kVolumeRenamesAsPosix) != 0};
}

/// Windows gives either code for a file that is open or mapped.
bool may_be_in_use(DWORD code) { return code == ERROR_SHARING_VIOLATION || code == ERROR_ACCESS_DENIED; }

/// `attempt` returns the system's error code, and so does this.
DWORD patiently(const std::function<DWORD()>& attempt) {
    DWORD code = attempt();
    for (int count = 1; may_be_in_use(code) && count < kAttempts; ++count) {
        Sleep(kMillisecondsBetweenAttempts);
        code = attempt();
    }
    return code;
}

[[noreturn]] void fail_to_replace(const Path& path, DWORD code) {
    if (!may_be_in_use(code)) fail_on("write", path, code);
    fail(ErrorCode::Io,
         "{} is open in a program, such as ComfyUI, or on a page of Quantlens's window, such as Compare{}; close it "
         "there, "
         "or choose another name",
         to_text(path), code == ERROR_ACCESS_DENIED ? ", or you may not replace it" : "");
}

/// Returns the system's error code.
DWORD rename_as(FILE_INFO_BY_HANDLE_CLASS kind, HANDLE handle, const std::wstring& name, DWORD flags) {
    const std::size_t name_bytes = name.size() * sizeof(wchar_t);
    std::vector<std::uint8_t> buffer(sizeof(FILE_RENAME_INFO) + name_bytes);
    // The older kind has a BOOLEAN here, which the first flag sets.
    std::memcpy(buffer.data(), &flags, sizeof flags);
    reinterpret_cast<FILE_RENAME_INFO*>(buffer.data())->FileNameLength = static_cast<DWORD>(name_bytes);
    std::memcpy(buffer.data() + offsetof(FILE_RENAME_INFO, FileName), name.data(), name_bytes);
    const bool is_done =
        SetFileInformationByHandle(handle, kind, buffer.data(), static_cast<DWORD>(buffer.size())) != 0;
    return is_done ? ERROR_SUCCESS : GetLastError();
}

DWORD rename_once(HANDLE handle, const std::wstring& name, bool replace) {
    if (replace && volume_of(handle).renames_as_posix &&
        rename_as(kFileRenameInfoEx, handle, name, kRenameReplaces | kRenameAsPosix) == ERROR_SUCCESS)
        return ERROR_SUCCESS;
    return rename_as(FileRenameInfo, handle, name, replace ? kRenameReplaces : 0);
}

}  // namespace

std::optional<FileState> state_of(const Path& path) {
    const Handle handle = open_to_examine(path);
    return handle ? std::optional(state_behind(handle.get(), path)) : std::nullopt;
}

std::unique_ptr<File> File::open(const Path& path) {
    Handle handle = open_handle(path, GENERIC_READ, kShareAll, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    if (!handle) fail_on("open", path);
    if (!is_file(path)) fail(ErrorCode::Io, "{} is not a regular file", to_text(path));
    return file_of(std::move(handle), GENERIC_READ, path, path);
}

std::unique_ptr<File> File::create_locked(const Path& path, const Path& shown_as) {
    // Not sharing deletion is the lock: remove_if_abandoned fails while this handle is open.
    Handle handle;
    // The name of a deleted file is denied for as long as a virus scanner holds that file.
    const DWORD code = patiently([&]() -> DWORD {
        handle = open_handle(path, GENERIC_READ | GENERIC_WRITE | DELETE, FILE_SHARE_READ | FILE_SHARE_WRITE,
                             CREATE_NEW, FILE_ATTRIBUTE_NORMAL);
        return handle ? ERROR_SUCCESS : GetLastError();
    });
    if (handle) return file_of(std::move(handle), GENERIC_READ | GENERIC_WRITE, path, shown_as);
    if (code == ERROR_FILE_EXISTS || code == ERROR_SHARING_VIOLATION) return nullptr;
    fail_on("create", shown_as, code);
}

File::~File() { delete &handles(handle_); }

FileState File::state() const { return state_behind(handles(handle_).first(), shown_as_); }

std::size_t File::read(std::uint64_t offset, std::span<std::uint8_t> bytes) const {
    const auto [handle, turn] = handles(handle_).borrow();
    if (!seek(handle, offset)) fail_on("read", shown_as_);
    std::size_t done = 0;
    while (done < bytes.size()) {
        DWORD count = 0;
        const auto wanted = static_cast<DWORD>(std::min(bytes.size() - done, kMaxTransfer));
        if (ReadFile(handle, bytes.data() + done, wanted, &count, nullptr) == 0) fail_on("read", shown_as_);
        if (count == 0) break;
        done += count;
    }
    return done;
}

void File::write(std::uint64_t offset, std::span<const std::uint8_t> bytes) const {
    const auto [handle, turn] = handles(handle_).borrow();
    if (!seek(handle, offset)) fail_on("write", shown_as_);
    for (std::size_t done = 0; done < bytes.size();) {
        DWORD count = 0;
        const auto wanted = static_cast<DWORD>(std::min(bytes.size() - done, kMaxTransfer));
        if (WriteFile(handle, bytes.data() + done, wanted, &count, nullptr) == 0) fail_on("write", shown_as_);
        done += count;
    }
}

std::uint64_t File::copy_from(const File& /*source*/, std::uint64_t /*from*/, std::uint64_t /*to*/,
                              std::uint64_t /*count*/) const {
    return 0;
}

void File::resize(std::uint64_t size) const {
    Handles& own = handles(handle_);
    // In any other file, a write first fills all that lies before it with zeros.
    if (size > 0) own.is_sparse = set_sparse(own.first(), true);
    FILE_END_OF_FILE_INFO end{};
    end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
    if (SetFileInformationByHandle(own.first(), FileEndOfFileInfo, &end, sizeof end) != 0) return;
    const DWORD code = GetLastError();
    // FAT32 reports that it is full.
    if (size > UINT32_MAX && volume_of(own.first()).system.starts_with(L"FAT"))
        fail(ErrorCode::Io, "cannot write {}: FAT32 holds no file over 4 GB; choose another drive", to_text(shown_as_));
    fail_on("write", shown_as_, code);
}

bool File::fills_gaps() const { return !handles(handle_).is_sparse; }

// The cache manager of Windows writes behind unasked.
void File::start_write_back(std::uint64_t /*offset*/, std::uint64_t /*count*/) const {}

void File::flush() const {
    if (FlushFileBuffers(handles(handle_).first()) == 0) fail_on("write", shown_as_);
}

bool File::rename(const Path& target, bool replace) const {
    Handles& own = handles(handle_);
    own.close_spares();
    // It has no holes left, and some programs copy a sparse file slowly.
    if (own.is_sparse) own.is_sparse = !set_sparse(own.first(), false);

    const std::wstring name = long_path(target);
    const DWORD code = patiently([&] { return rename_once(own.first(), name, replace); });
    if (code == ERROR_SUCCESS) return true;
    if (replace) fail_to_replace(target, code);
    if (code != ERROR_ALREADY_EXISTS && code != ERROR_FILE_EXISTS) fail_on("write", target, code);
    return false;
}

void File::remove() const noexcept {
    handles(handle_).close_spares();
    FILE_DISPOSITION_INFO disposition{TRUE};
    SetFileInformationByHandle(handles(handle_).first(), FileDispositionInfo, &disposition, sizeof disposition);
}

void require_replaceable(const Path& path) {
    const Handle examined = open_to_examine(path);
    if (!examined) return;
    BY_HANDLE_FILE_INFORMATION info{};
    if (GetFileInformationByHandle(examined.get(), &info) != 0 &&
        (info.dwFileAttributes & FILE_ATTRIBUTE_READONLY) != 0)
        fail(ErrorCode::Io, "{} is marked as read-only; clear that in its properties, or choose another name",
             to_text(path));

    const DWORD share = volume_of(examined.get()).renames_as_posix ? kShareAll : 0;
    const DWORD code = patiently(
        [&]() -> DWORD { return open_handle(path, DELETE, share, OPEN_EXISTING, 0) ? ERROR_SUCCESS : GetLastError(); });
    if (code != ERROR_SUCCESS) fail_to_replace(path, code);
}

void remove_if_abandoned(const Path& path) { DeleteFileW(long_path(path).c_str()); }

}  // namespace ql::os
