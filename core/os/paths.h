// Names and folders. MinGW's std::filesystem knows neither network paths, nor long paths, nor links, so nothing but
// this module asks it about a drive.
#pragma once

#include "core/base/path.h"

#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

namespace ql::os {

// These five do not touch a drive.

Path absolute(const Path& path);
/// Without `.` and `..`.
Path normal(const Path& path);
/// `path` itself if it is absolute.
Path path_in(const Path& folder, const Path& path);
/// Whether an absolute path is the top of a drive or of a network share.
bool is_root(const Path& path);
/// Whether two normal paths are spelt alike, which on Windows they are in any case of letters.
bool is_same_name(const Path& a, const Path& b);

enum class Kind : std::uint8_t { Missing, File, Folder, Other };
/// Of whatever the path leads to.
Kind kind_of(const Path& path);
inline bool is_folder(const Path& path) { return kind_of(path) == Kind::Folder; }
inline bool is_file(const Path& path) { return kind_of(path) == Kind::File; }
/// Also true of a junction on Windows.
bool is_link(const Path& path);
/// Absolute and without links. Nothing if it leads nowhere.
std::optional<Path> real_path(const Path& path);

struct Entry {
    Path path;
    bool is_real_folder = false;
    bool is_link = false;

    /// This follows a link, which may lead to a drive that does not answer.
    bool is_folder() const { return is_link ? os::is_folder(path) : is_real_folder; }
};

struct Entries {
    std::vector<Entry> found;
    std::string problem;  ///< Why the folder could not be listed to its end, if so.
};

/// In no order. It ends early after a stop.
Entries entries_in(const Path& folder, const std::stop_token& stop = {});

/// Why no file can have this name, as in "is too long for its drive; choose a shorter one". Empty if one can.
std::string fault_of_name(const Path& path);
/// False if it is there already.
bool make_folder(const Path& folder);
void remove_empty_folder(const Path& folder) noexcept;
/// What this user may still write there, if the system can tell.
std::optional<std::uint64_t> free_bytes_in(const Path& folder);

enum class Owner : std::uint8_t { AsGiven, MayAlwaysWrite };
/// Drives without permissions refuse this, and lose nothing by it.
void copy_permissions(const Path& from, const Path& to, Owner owner = Owner::AsGiven);

}  // namespace ql::os
