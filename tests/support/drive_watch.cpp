#include "tests/support/drive_watch.h"

#include <mutex>
#include <set>
#include <thread>

#if defined(__GLIBC__) && !defined(QL_SANITIZED)
#define QL_WATCHES_DRIVES
#include <dlfcn.h>
#include <fcntl.h>

#include <cstdarg>
#endif

namespace ql::test {
namespace {

struct Watched {
    std::mutex mutex;
    std::string folder;  ///< Empty while nothing is watched.
    std::chrono::milliseconds delay{};
    std::thread::id owner;
    std::set<int> descriptors;
    std::size_t calls = 0;
    std::vector<std::string> own_calls;
};

/// Never destroyed, since files are closed until the very end of the program.
Watched& watched() {
    static auto* const state = new Watched;
    return *state;
}

#ifdef QL_WATCHES_DRIVES

bool is_watched(const char* path) {
    return path != nullptr && !watched().folder.empty() && std::string_view(path).starts_with(watched().folder);
}
bool is_watched(int descriptor) { return watched().descriptors.contains(descriptor); }

/// Returns whether the file is watched.
template <class File>
bool note_call(const char* function, File file) {
    Watched& state = watched();
    std::unique_lock lock(state.mutex);
    if (!is_watched(file)) return false;

    ++state.calls;
    if (std::this_thread::get_id() == state.owner) state.own_calls.emplace_back(function);
    const auto delay = state.delay;
    lock.unlock();
    std::this_thread::sleep_for(delay);
    return true;
}

template <class Result, class... Arguments>
Result call_libc(const char* function, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(::dlsym(RTLD_NEXT, function))(arguments...);
}

template <class Result, class File, class... Rest>
Result pass_on(const char* function, File file, Rest... rest) {
    note_call(function, file);
    return call_libc<Result>(function, file, rest...);
}

int open_watched(const char* path, int flags, std::va_list rest) {
    const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
    const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
    const bool is_below = note_call("open", path);
    const int descriptor = ::openat(AT_FDCWD, path, flags, mode);
    if (is_below && descriptor >= 0) {
        const std::scoped_lock lock(watched().mutex);
        watched().descriptors.insert(descriptor);
    }
    return descriptor;
}

#endif

}  // namespace

#ifdef QL_WATCHES_DRIVES

// The labels give these the names of the C library's functions, which they then replace in the whole program.
int watching_open(const char* path, int flags, ...) __asm__("open");
int watching_open64(const char* path, int flags, ...) __asm__("open64") __attribute__((alias("open")));
int watching_close(int file) __asm__("close");
ssize_t watching_pread(int file, void* bytes, std::size_t count, off_t offset) __asm__("pread");
ssize_t watching_pwrite(int file, const void* bytes, std::size_t count, off_t offset) __asm__("pwrite");
int watching_fstat(int file, void* state) __asm__("fstat");
int watching_stat(const char* path, void* state) __asm__("stat");
int watching_lstat(const char* path, void* state) __asm__("lstat");
int watching_statx(int folder, const char* path, int flags, unsigned mask, void* state) __asm__("statx");
int watching_statvfs(const char* path, void* state) __asm__("statvfs");
int watching_access(const char* path, int mode) __asm__("access");

int watching_open(const char* path, int flags, ...) {
    std::va_list rest;
    va_start(rest, flags);
    const int descriptor = open_watched(path, flags, rest);
    va_end(rest);
    return descriptor;
}

int watching_close(int file) {
    if (note_call("close", file)) {
        const std::scoped_lock lock(watched().mutex);
        watched().descriptors.erase(file);
    }
    return call_libc<int>("close", file);
}

ssize_t watching_pread(int file, void* bytes, std::size_t count, off_t offset) {
    return pass_on<ssize_t>("pread", file, bytes, count, offset);
}

ssize_t watching_pwrite(int file, const void* bytes, std::size_t count, off_t offset) {
    return pass_on<ssize_t>("pwrite", file, bytes, count, offset);
}

int watching_fstat(int file, void* state) { return pass_on<int>("fstat", file, state); }
int watching_stat(const char* path, void* state) { return pass_on<int>("stat", path, state); }
int watching_lstat(const char* path, void* state) { return pass_on<int>("lstat", path, state); }
int watching_statvfs(const char* path, void* state) { return pass_on<int>("statvfs", path, state); }
int watching_access(const char* path, int mode) { return pass_on<int>("access", path, mode); }

int watching_statx(int folder, const char* path, int flags, unsigned mask, void* state) {
    note_call("statx", path);
    return call_libc<int>("statx", folder, path, flags, mask, state);
}

bool DriveWatch::available() { return true; }
#else
bool DriveWatch::available() { return false; }
#endif

DriveWatch::DriveWatch(const Path& folder, std::chrono::milliseconds delay) {
    Watched& state = watched();
    const std::scoped_lock lock(state.mutex);
    state.folder = to_text(folder);
    state.delay = delay;
    state.owner = std::this_thread::get_id();
    state.calls = 0;
    state.own_calls.clear();
}

DriveWatch::~DriveWatch() {
    const std::scoped_lock lock(watched().mutex);
    watched().folder.clear();
    watched().descriptors.clear();
}

std::size_t DriveWatch::calls() const {
    const std::scoped_lock lock(watched().mutex);
    return watched().calls;
}

std::vector<std::string> DriveWatch::own_calls() const {
    const std::scoped_lock lock(watched().mutex);
    return watched().own_calls;
}

}  // namespace ql::test
