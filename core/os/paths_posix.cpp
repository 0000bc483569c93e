#include "core/base/error.h"
#include "core/os/paths.h"

namespace ql::os {

namespace fs = std::filesystem;

Path absolute(const Path& path) { return fs::absolute(path); }

Path normal(const Path& path) { return path.lexically_normal(); }

Path path_in(const Path& folder, const Path& path) { return folder / path; }

bool is_root(const Path& path) { return !path.has_relative_path(); }

bool is_same_name(const Path& a, const Path& b) { return a == b; }

Kind kind_of(const Path& path) {
    std::error_code ignored;
    const fs::file_status status = fs::status(path, ignored);
    if (fs::is_regular_file(status)) return Kind::File;
    if (fs::is_directory(status)) return Kind::Folder;
    return fs::exists(status) ? Kind::Other : Kind::Missing;
}

bool is_link(const Path& path) {
    std::error_code ignored;
    return fs::is_symlink(path, ignored);
}

std::optional<Path> real_path(const Path& path) {
    std::error_code problem;
    const Path real = fs::canonical(path, problem);
    return problem ? std::nullopt : std::optional(real);
}

Entries entries_in(const Path& folder, const std::stop_token& stop) {
    Entries entries;
    std::error_code problem;
    for (fs::directory_iterator entry(folder, problem), end; !problem && entry != end && !stop.stop_requested();
         entry.increment(problem)) {
        std::error_code ignored;
        const bool is_link = entry->is_symlink(ignored);
        entries.found.push_back({entry->path(), !is_link && entry->is_directory(ignored), is_link});
    }
    if (problem) entries.problem = problem.message();
    return entries;
}

std::string fault_of_name(const Path& path) {
    std::error_code problem;
    static_cast<void>(fs::symlink_status(path, problem));
    return problem == std::errc::filename_too_long ? "is too long for its drive; choose a shorter one" : "";
}

bool make_folder(const Path& folder) {
    std::error_code problem;
    const bool is_new = fs::create_directory(folder, problem);
    if (problem) fail(ErrorCode::Io, "cannot create the folder {}: {}", to_text(folder), problem.message());
    return is_new;
}

void remove_empty_folder(const Path& folder) noexcept {
    std::error_code ignored;
    fs::remove(folder, ignored);
}

std::optional<std::uint64_t> free_bytes_in(const Path& folder) {
    std::error_code problem;
    const fs::space_info space = fs::space(folder, problem);
    // Some network drives report no capacity at all.
    if (problem || space.capacity == 0) return std::nullopt;
    return space.available;
}

void copy_permissions(const Path& from, const Path& to, Owner owner) {
    std::error_code problem;
    fs::perms permissions = fs::status(from, problem).permissions() & fs::perms::all;
    if (owner == Owner::MayAlwaysWrite) permissions |= fs::perms::owner_read | fs::perms::owner_write;
    if (!problem) fs::permissions(to, permissions, problem);
}

}  // namespace ql::os
