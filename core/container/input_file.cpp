#include "core/container/input_file.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/units.h"
#include "core/os/paths.h"

namespace ql {

namespace {

/// Some drives give a file a new id whenever it is opened anew.
bool has_same_content(const os::FileState& a, const os::FileState& b) {
    return a.size == b.size && a.modified == b.modified;
}

}  // namespace

InputFile::InputFile(const Path& path, Hold hold)
    : path_(path), file_(os::File::open(path)), opened_as_(file_->state()) {
    absolute_path_ = os::absolute(path);
    if (hold == Hold::Closed) file_.reset();
}

std::shared_ptr<const os::File> InputFile::handle() const {
    if (file_) return file_;
    std::shared_ptr<const os::File> file = os::File::open(absolute_path_);
    if (!has_same_content(file->state(), opened_as_)) fail_changed();
    return file;
}

void InputFile::read(std::uint64_t offset, std::span<std::uint8_t> bytes) const {
    if (handle()->read(offset, bytes) == bytes.size()) return;
    require_unchanged();
    fail(ErrorCode::InvalidFile, "{} is truncated: it ends before byte {}; download it again", name(),
         offset + bytes.size());
}

void InputFile::require_unchanged() const {
    const auto now = os::state_of(absolute_path_);
    if (!now) fail(ErrorCode::Io, "{} was moved or removed while it was open; open it again", name());
    const bool unchanged =
        file_ ? *now == opened_as_ && file_->state() == opened_as_ : has_same_content(*now, opened_as_);
    if (!unchanged) fail_changed();
}

void InputFile::fail_changed() const {
    fail(ErrorCode::Io, "{} changed while it was open; wait until nothing writes to it, then open it again", name());
}

std::string read_text_file(const InputFile& file) {
    constexpr std::uint64_t kMaxBytes = 100'000'000;
    if (file.size() > kMaxBytes) {
        fail(ErrorCode::InvalidFile, "{} is {}, too large for a JSON file (the limit is {})", file.name(),
             size_text(file.size()), size_text(kMaxBytes));
    }
    return plain_utf8(file.read_text(0, file.size()));
}

}  // namespace ql
