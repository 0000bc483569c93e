#pragma once

#include "core/base/path.h"

#include <chrono>
#include <string>
#include <vector>

namespace ql::test {

/// While it lives, it sees the C library's calls on the files below a folder, and can make each of them slow.
/// There is at most one at a time.
class DriveWatch {
public:
    /// It needs glibc, and no sanitizer, which stands in for the same functions.
    static bool available();

    explicit DriveWatch(const Path& folder, std::chrono::milliseconds delay = {});
    DriveWatch(const DriveWatch&) = delete;
    DriveWatch& operator=(const DriveWatch&) = delete;
    ~DriveWatch();

    std::size_t calls() const;
    /// The names of those that the thread which made the watch has called.
    std::vector<std::string> own_calls() const;
};

}  // namespace ql::test
