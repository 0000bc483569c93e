#include "core/container/input_file.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/units.h"

namespace ql {

InputFile::InputFile(const Path& path) : path_(path), file_(os::File::open(path)), opened_as_(file_->state()) {
    absolute_path_ = std::filesystem::absolute(path);
}

void InputFile::read(std::uint64_t offset, std::span<std::uint8_t> bytes) const {
    if (file_->read(offset, bytes) == bytes.size()) return;
    require_unchanged();
    fail(ErrorCode::InvalidFile, "{} is truncated: it ends before byte {}; download it again", name(),
         offset + bytes.size());
}

void InputFile::require_unchanged() const {
    const auto now = os::state_of(absolute_path_);
    if (!now) fail(ErrorCode::Io, "{} was moved or removed while it was open; open it again", name());
    if (*now != opened_as_ || file_->state() != opened_as_) {
        fail(ErrorCode::Io, "{} changed while it was open; wait until nothing writes to it, then open it again",
             name());
    }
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
