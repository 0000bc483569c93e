#include "core/base/error.h"
#include "core/base/regex.h"
#include "core/os/calls_windows.h"
#include "core/os/paths.h"

#include <algorithm>
#include <functional>

namespace ql::os {
namespace {

constexpr std::size_t kLongestName = 255;

bool is_separator(wchar_t letter) { return letter == L'\\' || letter == L'/'; }

bool is_on_network(const Path& path) {
    const std::wstring& text = path.native();
    return text.size() > 2 && is_separator(text[0]) && is_separator(text[1]);
}

/// `fill(buffer, size)` returns the length, or the size that it needs if that is more. Empty if it fails.
std::wstring text_from(const std::function<DWORD(wchar_t*, DWORD)>& fill) {
    std::wstring text(MAX_PATH, L'\0');
    for (;;) {
        const DWORD length = fill(text.data(), static_cast<DWORD>(text.size()));
        if (length < text.size()) return text.substr(0, length);
        text.resize(std::size_t{2} * length);
    }
}

/// As people write it.
Path without_long_prefix(const std::wstring& text) {
    if (text.starts_with(LR"(\\?\UNC\)")) return LR"(\\)" + text.substr(8);
    return text.starts_with(LR"(\\?\)") && text.size() > 5 && text[5] == L':' ? text.substr(4) : text;
}

/// OneDrive's files are reparse points too, but stand for no other name.
bool is_link_tag(DWORD attributes, DWORD tag) {
    return (attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 && IsReparseTagNameSurrogate(tag);
}

/// A name may hold half of a surrogate pair, which UTF-8 cannot express.
bool is_text(const wchar_t* name) {
    return WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, name, -1, nullptr, 0, nullptr, nullptr) != 0;
}

}  // namespace

Path absolute(const Path& path) {
    const std::wstring full =
        text_from([&](wchar_t* buffer, DWORD size) { return GetFullPathNameW(path.c_str(), size, buffer, nullptr); });
    return full.empty() ? path : without_long_prefix(full);
}

Path normal(const Path& path) { return is_on_network(path) ? os::absolute(path) : path.lexically_normal(); }

Path path_in(const Path& folder, const Path& path) {
    if (is_on_network(path)) return path;
    if (!is_on_network(folder) || !path.has_root_directory() || path.has_root_name()) return folder / path;
    // Such a path starts at the top of the folder's share.
    Path share = os::absolute(folder);
    while (!is_root(share)) share = share.parent_path();
    return share / path.relative_path();
}

bool is_root(const Path& path) {
    if (!is_on_network(path)) return !path.has_relative_path();
    std::wstring text = path.native();
    while (!text.empty() && is_separator(text.back())) text.pop_back();
    return std::ranges::count_if(text, is_separator) <= 3;
}

bool is_same_name(const Path& a, const Path& b) {
    return CompareStringOrdinal(a.c_str(), -1, b.c_str(), -1, TRUE) == CSTR_EQUAL;
}

Kind kind_of(const Path& path) {
    const Handle handle = open_to_examine(path);
    if (!handle) return Kind::Missing;
    BY_HANDLE_FILE_INFORMATION facts{};
    if (GetFileType(handle.get()) != FILE_TYPE_DISK || GetFileInformationByHandle(handle.get(), &facts) == 0)
        return Kind::Other;
    return (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? Kind::Folder : Kind::File;
}

bool is_link(const Path& path) {
    const Handle handle = open_handle(path, FILE_READ_ATTRIBUTES, kShareAll, OPEN_EXISTING,
                                      FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT);
    FILE_ATTRIBUTE_TAG_INFO facts{};
    return handle && GetFileInformationByHandleEx(handle.get(), FileAttributeTagInfo, &facts, sizeof facts) != 0 &&
           is_link_tag(facts.FileAttributes, facts.ReparseTag);
}

std::optional<Path> real_path(const Path& path) {
    const Handle handle = open_to_examine(path);
    if (!handle) return std::nullopt;
    // The first kind fails on a share that has a folder above the file which this user may not read.
    for (const DWORD kind : {FILE_NAME_NORMALIZED, FILE_NAME_OPENED}) {
        const std::wstring real = text_from([&](wchar_t* buffer, DWORD size) {
            return GetFinalPathNameByHandleW(handle.get(), buffer, size, kind | VOLUME_NAME_DOS);
        });
        if (!real.empty()) return without_long_prefix(real);
    }
    // The drivers of some RAM disks cannot tell.
    return os::absolute(path);
}

Entries entries_in(const Path& folder, const std::stop_token& stop) {
    if (folder.empty()) return {.found = {}, .problem = error_text(ERROR_PATH_NOT_FOUND)};
    Entries entries;
    WIN32_FIND_DATAW found{};
    const std::wstring pattern = long_path(folder / L"*");
    HANDLE search = FindFirstFileExW(pattern.c_str(), FindExInfoBasic, &found, FindExSearchNameMatch, nullptr,
                                     FIND_FIRST_EX_LARGE_FETCH);
    const std::unique_ptr<void, decltype(&FindClose)> closer(search != INVALID_HANDLE_VALUE ? search : nullptr,
                                                             FindClose);
    for (bool has_more = closer != nullptr; has_more; has_more = FindNextFileW(search, &found) != 0) {
        if (stop.stop_requested()) return entries;
        const std::wstring_view name = found.cFileName;
        if (name == L"." || name == L".." || !is_text(found.cFileName)) continue;

        const bool is_link = is_link_tag(found.dwFileAttributes, found.dwReserved0);
        entries.found.push_back(
            {folder / name, !is_link && (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0, is_link});
    }
    // The top of an empty drive has not even the entry ".".
    if (const DWORD code = GetLastError(); code != ERROR_NO_MORE_FILES && code != ERROR_FILE_NOT_FOUND)
        entries.problem = error_text(code);
    return entries;
}

std::string fault_of_name(const Path& path) {
    static const Regex device(R"((?i)^(con|prn|aux|nul|com[1-9]|lpt[1-9])($|\.))");
    if (device.found_in(to_text(path.filename())))
        return "is that of a device in Windows, such as AUX or CON; choose another one";
    for (const Path& part : os::absolute(path).relative_path()) {
        if (part.native().size() > kLongestName) return "is too long for its drive; choose a shorter one";
        // After a colon, NTFS would write into a hidden stream of another file.
        if (part.native().find_first_of(LR"(<>:"|*)") != std::wstring::npos ||
            (part != L"?" && part.native().find(L'?') != std::wstring::npos))
            return R"(holds one of < > : " | ? *, which Windows does not allow; choose another one)";
    }
    return "";
}

bool make_folder(const Path& folder) {
    const std::wstring name = long_path(folder);
    if (CreateDirectoryW(name.c_str(), nullptr) != 0) return true;
    const DWORD code = GetLastError();
    if (!is_folder(folder)) fail(ErrorCode::Io, "cannot create the folder {}: {}", to_text(folder), error_text(code));
    return false;
}

void remove_empty_folder(const Path& folder) noexcept { RemoveDirectoryW(long_path(folder).c_str()); }

std::optional<std::uint64_t> free_bytes_in(const Path& folder) {
    ULARGE_INTEGER available{};
    ULARGE_INTEGER capacity{};
    // A network path must end in a backslash here.
    if (GetDiskFreeSpaceExW(long_path(folder / L"").c_str(), &available, &capacity, nullptr) == 0) return std::nullopt;
    return capacity.QuadPart != 0 ? std::optional(available.QuadPart) : std::nullopt;
}

/// Whoever may replace a file may also delete what has its permissions, so the owner needs nothing more.
void copy_permissions(const Path& from, const Path& to, Owner /*owner*/) {
    const std::wstring name = long_path(from);
    DWORD size = 0;
    GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
    std::vector<std::uint8_t> descriptor(size);
    if (size > 0 && GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), size, &size) != 0)
        SetFileSecurityW(long_path(to).c_str(), DACL_SECURITY_INFORMATION, descriptor.data());
}

}  // namespace ql::os
