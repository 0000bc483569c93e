#pragma once

#include "core/base/path.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

// The operating system's file calls. Each platform has one source file behind this header.
namespace ql::os {

/// The same for every name and link of one file.
struct FileId {
    std::uint64_t volume = 0;
    std::uint64_t index = 0;

    /// Some network drives give all their files one of these two.
    bool is_known() const { return index != 0 && index != UINT64_MAX; }
    bool operator==(const FileId&) const = default;
};

struct FileState {
    FileId id;
    std::uint64_t size = 0;
    std::int64_t modified = 0;
    bool operator==(const FileState&) const = default;
};

/// The state of whatever the path leads to, or nothing if it leads nowhere.
std::optional<FileState> state_of(const Path& path);

/// An open file with positioned, thread-safe reads and writes. Failures throw and name the file.
class File {
public:
    static std::unique_ptr<File> open(const Path& path);
    /// Creates a file that stays locked while it is open. Null if the name is taken.
    /// Messages call it `shown_as`.
    static std::unique_ptr<File> create_locked(const Path& path, const Path& shown_as);

    File(std::intptr_t handle, Path path, Path shown_as)
        : handle_(handle), path_(std::move(path)), shown_as_(std::move(shown_as)) {}
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File();

    FileState state() const;
    /// The count of bytes read, which is short only at the end of the file.
    std::size_t read(std::uint64_t offset, std::span<std::uint8_t> bytes) const;
    void write(std::uint64_t offset, std::span<const std::uint8_t> bytes) const;
    /// Copies inside the kernel and returns how far that got; the caller copies the rest.
    std::uint64_t copy_from(const File& source, std::uint64_t from, std::uint64_t to, std::uint64_t count) const;
    void resize(std::uint64_t size) const;
    /// Once resized: whether a write first fills what lies before it with zeros, as on exFAT under Windows.
    bool fills_gaps() const;
    /// Asks for dirty pages to go to disk without waiting, so that the final flush is short.
    void start_write_back(std::uint64_t offset, std::uint64_t count) const;
    void flush() const;
    /// Gives the open file its final name. False if that name is taken and `replace` is not set.
    bool rename(const Path& target, bool replace) const;
    void remove() const noexcept;

private:
    std::intptr_t handle_;
    Path path_;
    Path shown_as_;
};

/// Throws if a file is there that a rename could not replace now, as one that is open under Windows.
void require_replaceable(const Path& path);

/// Removes a file made by create_locked, unless a live process still holds it.
void remove_if_abandoned(const Path& path);

}  // namespace ql::os
