#include "core/container/output_file.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/container/input_file.h"
#include "core/container/same_file.h"
#include "core/os/paths.h"
#include "core/os/system.h"

#include <algorithm>
#include <ranges>

namespace ql {
namespace {

Path folder_of(const Path& path) { return os::absolute(path).parent_path(); }

/// One name per destination, so that a second job for it meets the first one's lock.
Path partial_path(const Path& path) {
    const std::string name = to_text(path.filename());
    // A drive that ignores case then takes two spellings for one lock, as it takes them for one destination.
    const std::string start = shortened(name, 80);
    const std::string rest = start == name ? "" : "." + os::sha256_of(lower_case(name)).substr(0, 8);
    return folder_of(path) / to_path(fmt::format(".{}{}{}", start, rest, kPartialSuffix));
}

bool is_source(const Path& path, const std::vector<Path>& sources) {
    return std::ranges::any_of(sources, [&](const Path& source) { return is_same_file(path, source); });
}

void remove_leftovers(const Path& folder, const std::vector<Path>& sources) {
    for (const os::Entry& entry : os::entries_in(folder).found) {
        const std::string name = to_text(entry.path.filename());
        if (name.starts_with('.') && name.ends_with(kPartialSuffix) && !is_source(entry.path, sources)) {
            os::remove_if_abandoned(entry.path);
        }
    }
}

/// The folders above `path` that do not exist yet, innermost first.
std::vector<Path> missing_folders(const Path& path) {
    std::vector<Path> missing;
    for (Path folder = folder_of(path); !os::state_of(folder) && !os::is_root(folder); folder = folder.parent_path()) {
        missing.push_back(folder);
    }
    return missing;
}

[[noreturn]] void fail_exists(const Path& path) {
    fail_with({{RemedyKind::Replace}}, ErrorCode::Exists, "{} already exists; choose another name, or replace it",
              to_text(path));
}

/// A link stands for the file that it leads to, which people keep on another drive for want of room.
Path file_behind(const Path& path) { return os::is_link(path) ? resolved(path) : path; }

void require_space(const Path& path, std::uint64_t size) {
    const auto free = free_space(path);
    if (!free || *free >= size) return;
    fail(ErrorCode::Io, "not enough space for {}: it needs {} and {} is free; free some space or choose another drive",
         to_text(path), size_text(size), size_text(*free));
}

}  // namespace

void require_writable(const Destination& destination) {
    const Path& path = destination.path;
    if (!path.has_filename() || os::is_folder(path)) {
        fail(ErrorCode::Usage, "'{}' is a folder or no name at all; give the name of the file to write", to_text(path));
    }
    if (const std::string fault = os::fault_of_name(path); !fault.empty())
        fail(ErrorCode::Io, "the name {} {}", to_text(path), fault);
    if (is_source(path, destination.sources)) {
        fail(ErrorCode::Refused, "{} is the same file as a source of this job, or a shard of one; choose another name",
             to_text(path));
    }

    const auto found = os::state_of(path);
    if (!found && os::is_link(path) && !destination.replace) fail_exists(path);
    if (!found) return;
    if (!os::is_file(path)) fail(ErrorCode::Refused, "{} is not a regular file; choose another name", to_text(path));
    if (!destination.replace || (destination.replace_only && destination.replace_only != found)) fail_exists(path);
}

void try_writing(const Destination& destination, std::uint64_t size) {
    const OutputFile trial(destination, 0);
    require_space(destination.path, size);
}

std::optional<std::uint64_t> free_space(const Path& path) {
    if (path.empty()) return std::nullopt;
    const auto missing = missing_folders(path);
    return os::free_bytes_in(missing.empty() ? folder_of(file_behind(path)) : missing.back().parent_path());
}

OutputFile::OutputFile(Destination destination, std::uint64_t size) : destination_(std::move(destination)) {
    require_writable(destination_);
    destination_.path = file_behind(destination_.path);
    os::require_replaceable(destination_.path);
    remove_leftovers(folder_of(destination_.path), destination_.sources);
    require_space(destination_.path, size);
    try {
        create();
        file_->resize(size);
    } catch (...) {
        discard();
        throw;
    }
}

void OutputFile::create() {
    const auto missing = missing_folders(destination_.path);
    for (const Path& folder : std::views::reverse(missing)) {
        if (os::make_folder(folder)) created_folders_.insert(created_folders_.begin(), folder);
    }
    // A path such as new/../model.safetensors leads somewhere only now that its folders exist.
    require_writable(destination_);
    // Another job's sweep for leftovers can take the file before it is locked, so try again.
    for (int attempt = 0; attempt < 3 && !file_; ++attempt) {
        file_ = os::File::create_locked(partial_path(destination_.path), destination_.path);
    }
    if (!file_) {
        fail(ErrorCode::Refused, "another job is writing {}; wait for it, or delete {} if none is running",
             to_text(destination_.path), to_text(partial_path(destination_.path)));
    }
    // What replaces a private file is private from its first byte. Its owner must be able to sweep it up.
    os::copy_permissions(destination_.path, partial_path(destination_.path), os::Owner::MayAlwaysWrite);
}

OutputFile::~OutputFile() {
    if (!committed_) discard();
}

void OutputFile::discard() noexcept {
    if (file_) file_->remove();
    file_.reset();
    for (const Path& folder : created_folders_) os::remove_empty_folder(folder);
}

void OutputFile::commit() {
    file_->flush();
    require_writable(destination_);
    os::copy_permissions(destination_.path, partial_path(destination_.path));
    try {
        committed_ = file_->rename(destination_.path, destination_.replace);
    } catch (const Error& error) {
        const std::optional<Path> kept = destination_.is_costly ? keep_under_other_name() : std::nullopt;
        if (!kept) throw;
        fail(ErrorCode::Io, "{}. The finished file was kept as {}", error.what(), to_text(*kept));
    }
    if (!committed_) fail_exists(destination_.path);
    file_.reset();
}

/// A program may have opened the old file during the job, which is no reason to lose the work.
std::optional<Path> OutputFile::keep_under_other_name() {
    const Path& path = destination_.path;
    try {
        for (int number = 1;; ++number) {
            const std::string name = fmt::format("{}-new{}{}", to_text(path.stem()),
                                                 number > 1 ? std::to_string(number) : "", to_text(path.extension()));
            Path other = folder_of(path) / to_path(name);
            committed_ = file_->rename(other, false);
            if (committed_) return other;
        }
    } catch (const Error&) {
        return std::nullopt;
    }
}

}  // namespace ql
