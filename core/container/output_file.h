#pragma once

#include "core/os/file.h"

#include <string_view>
#include <vector>

namespace ql {

struct Destination {
    Path path;
    bool replace = false;
    /// Files that the job reads. The destination may be none of them, under any name.
    std::vector<Path> sources{};
    /// If set, `replace` holds only for the file in this state, and not for one that has taken its place.
    std::optional<os::FileState> replace_only{};
    /// If the system refuses the name at the very end, the job fails, but keeps the file under a name beside it.
    bool is_costly = false;
};

/// Throws if the name may not be written. Leaves nothing behind.
void require_writable(const Destination& destination);
/// Also throws if the drive refuses a new file there, or lacks the room.
void try_writing(const Destination& destination, std::uint64_t size);

/// Free bytes on the drive that would hold `path`, if the system can tell.
std::optional<std::uint64_t> free_space(const Path& path);

/// A file that appears under its name only when complete. Until then it is a locked sibling,
/// which is removed on failure, or by the next job in that folder if this process is killed.
/// It takes over the permissions of a file that it replaces, and a link to that file stays.
class OutputFile {
public:
    OutputFile(Destination destination, std::uint64_t size);
    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;
    ~OutputFile();

    const os::File& file() const { return *file_; }
    void commit();

private:
    void create();
    std::optional<Path> keep_under_other_name();
    void discard() noexcept;

    Destination destination_;
    std::vector<Path> created_folders_;
    std::unique_ptr<os::File> file_;
    bool committed_ = false;
};

}  // namespace ql
