#include "core/base/error.h"
#include "core/os/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace ql::os {
namespace {

[[noreturn]] void fail_on(std::string_view action, const Path& path) {
    const int code = errno;
    const bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
    fail(ErrorCode::Io, "cannot {} {}: {}{}", action, to_text(path), std::generic_category().message(code),
         full ? "; free some space or choose another drive" : "");
}

int descriptor(std::intptr_t handle) { return static_cast<int>(handle); }

FileState to_state(const struct stat& status) {
#ifdef __APPLE__
    const timespec modified = status.st_mtimespec;
#else
    const timespec modified = status.st_mtim;
#endif
    return {{static_cast<std::uint64_t>(status.st_dev), status.st_ino},
            static_cast<std::uint64_t>(status.st_size),
            (static_cast<std::int64_t>(modified.tv_sec) * 1'000'000'000) + modified.tv_nsec};
}

/// Another process may have removed the name between our open and our lock.
bool still_named(const File& file, const Path& path) {
    const auto state = state_of(path);
    return state && state->id == file.state().id;
}

void flush_folder(const Path& folder) {
    const int handle = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_CLOEXEC);
    if (handle < 0) return;
    ::fsync(handle);
    ::close(handle);
}

int rename_without_replacing(const Path& from, const Path& to) {
#ifdef __linux__
    const int result = ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
    if (result == 0 || (errno != EINVAL && errno != ENOSYS)) return result;
#endif
    // Some file systems have no atomic form of this.
    struct stat status{};
    if (::lstat(to.c_str(), &status) != 0) return ::rename(from.c_str(), to.c_str());
    errno = EEXIST;
    return -1;
}

}  // namespace

std::optional<FileState> state_of(const Path& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) return std::nullopt;
    return to_state(status);
}

std::unique_ptr<File> File::open(const Path& path) {
    // O_NONBLOCK keeps a named pipe from hanging the open.
    const int handle = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (handle < 0) fail_on("open", path);
    auto file = std::make_unique<File>(handle, path, path);
    struct stat status{};
    if (::fstat(handle, &status) != 0 || !S_ISREG(status.st_mode)) {
        fail(ErrorCode::Io, "{} is not a regular file", to_text(path));
    }
    return file;
}

std::unique_ptr<File> File::create_locked(const Path& path, const Path& shown_as) {
    const int handle = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (handle < 0 && errno == EEXIST) return nullptr;
    if (handle < 0) fail_on("create", shown_as);
    auto file = std::make_unique<File>(handle, path, shown_as);
    // Where locks are not supported nobody can judge the file abandoned either, so it is safe without one.
    while (::flock(handle, LOCK_EX) != 0 && errno == EINTR) {
    }
    return still_named(*file, path) ? std::move(file) : nullptr;
}

File::~File() { ::close(descriptor(handle_)); }

FileState File::state() const {
    struct stat status{};
    if (::fstat(descriptor(handle_), &status) != 0) fail_on("examine", shown_as_);
    return to_state(status);
}

std::size_t File::read(std::uint64_t offset, std::span<std::uint8_t> bytes) const {
    std::size_t done = 0;
    while (done < bytes.size()) {
        const auto count =
            ::pread(descriptor(handle_), bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
        if (count == 0) break;
        if (count < 0 && errno != EINTR) fail_on("read", shown_as_);
        if (count > 0) done += static_cast<std::size_t>(count);
    }
    return done;
}

void File::write(std::uint64_t offset, std::span<const std::uint8_t> bytes) const {
    for (std::size_t done = 0; done < bytes.size();) {
        const auto count =
            ::pwrite(descriptor(handle_), bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
        if (count < 0 && errno != EINTR) fail_on("write", shown_as_);
        if (count > 0) done += static_cast<std::size_t>(count);
    }
}

std::uint64_t File::copy_from([[maybe_unused]] const File& source, [[maybe_unused]] std::uint64_t from,
                              [[maybe_unused]] std::uint64_t to, [[maybe_unused]] std::uint64_t count) const {
    std::uint64_t done = 0;
#ifdef __linux__
    auto in = static_cast<off64_t>(from);
    auto out = static_cast<off64_t>(to);
    while (done < count) {
        const auto copied =
            ::copy_file_range(descriptor(source.handle_), &in, descriptor(handle_), &out, count - done, 0);
        if (copied <= 0) break;
        done += static_cast<std::uint64_t>(copied);
    }
#endif
    return done;
}

void File::resize(std::uint64_t size) const {
    if (::ftruncate(descriptor(handle_), static_cast<off_t>(size)) != 0) fail_on("write", shown_as_);
}

bool File::fills_gaps() const { return false; }  // NOLINT(*-convert-member-functions-to-static)

void File::start_write_back([[maybe_unused]] std::uint64_t offset, [[maybe_unused]] std::uint64_t count) const {
#ifdef __linux__
    ::sync_file_range(descriptor(handle_), static_cast<off64_t>(offset), static_cast<off64_t>(count),
                      SYNC_FILE_RANGE_WRITE);
#endif
}

void File::flush() const {
#ifdef __APPLE__
    // There, fsync leaves the data in the drive's own cache. Shares refuse this.
    if (::fcntl(descriptor(handle_), F_FULLFSYNC) == 0) return;
#endif
    if (::fsync(descriptor(handle_)) != 0 && errno != EINVAL) fail_on("write", shown_as_);
}

bool File::rename(const Path& target, bool replace) const {
    if (!still_named(*this, path_)) {
        fail(ErrorCode::Io, "the unfinished file {} was removed by something else; run the job again", to_text(path_));
    }
    if ((replace ? ::rename(path_.c_str(), target.c_str()) : rename_without_replacing(path_, target)) != 0) {
        if (errno == EEXIST && !replace) return false;
        fail_on("write", target);
    }
    flush_folder(target.parent_path());
    return true;
}

void File::remove() const noexcept {
    struct stat named{};
    struct stat own{};
    if (::stat(path_.c_str(), &named) == 0 && ::fstat(descriptor(handle_), &own) == 0 && named.st_ino == own.st_ino) {
        ::unlink(path_.c_str());
    }
}

void require_replaceable(const Path& /*path*/) {}

void remove_if_abandoned(const Path& path) {
    const int handle = ::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (handle < 0) return;
    const File file(handle, path, path);
    if (::flock(handle, LOCK_EX | LOCK_NB) == 0) file.remove();
}

}  // namespace ql::os
