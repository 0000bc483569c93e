#include "core/container/same_file.h"

#include "core/base/error.h"
#include "core/os/file.h"
#include "core/os/paths.h"

#include <algorithm>
#include <chrono>
#include <optional>

namespace ql {
namespace {

/// Whether its folder lists the file under exactly this spelling.
bool is_listed_so(const Path& file) {
    return std::ranges::any_of(os::entries_in(file.parent_path()).found, [&](const os::Entry& entry) {
        return entry.path.filename().native() == file.filename().native();
    });
}

/// Whether a file that is made in the first folder shows in the second. Nothing if none can be made.
std::optional<bool> shows_through(const Path& writable, const Path& other) {
    const Path name =
        to_path(fmt::format(".{:x}{}", std::chrono::steady_clock::now().time_since_epoch().count(), kPartialSuffix));
    const auto probe = os::File::create_locked(writable / name, writable);
    if (!probe) return std::nullopt;
    const bool shows = os::state_of(other / name).has_value();
    probe->remove();
    return shows;
}

}  // namespace

Path resolved(const Path& path) { return os::real_path(path).value_or(os::absolute(path)); }

Path resolved_start(const Path& path) {
    Path absolute = os::absolute(path);
    if (std::optional<Path> real = os::real_path(absolute)) return *std::move(real);
    return os::is_root(absolute) ? absolute : os::normal(resolved_start(absolute.parent_path()) / absolute.filename());
}

bool is_same_file(const Path& destination, const Path& source) {
    const auto written = os::state_of(destination);
    const auto read = written ? os::state_of(source) : std::nullopt;
    if (!written || !read) return false;
    if (written->id.is_known() && written->id == read->id) return true;
    if (written->size != read->size) return false;

    const Path first = resolved(destination);
    const Path second = resolved(source);
    const bool two_entries = first.filename() != second.filename() && is_listed_so(first) && is_listed_so(second);
    if (two_entries) return false;
    if (shows_through(first.parent_path(), second.parent_path()).value_or(true)) return true;

    // A pool of disks may have put that file on another disk than the source's, which it shows all the same.
    if (written->modified != read->modified) return false;
    try {
        return shows_through(second.parent_path(), first.parent_path()).value_or(true);
    } catch (const Error&) {
        // A source whose folder takes no file cannot be replaced either.
        return false;
    }
}

}  // namespace ql
