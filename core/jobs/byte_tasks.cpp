#include "core/jobs/byte_tasks.h"

#include "core/os/system.h"

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

namespace ql {
namespace {

constexpr std::uint64_t kBytesPerTask = std::uint64_t{8} << 20U;
constexpr std::uint64_t kBytesPerRead = std::uint64_t{1} << 19U;

/// Calls `use(offset, buffer)` for pieces of [begin, end) that fit a buffer.
template <class Use>
void in_pieces(std::uint64_t begin, std::uint64_t end, Workspace& space, const Use& use) {
    for (std::uint64_t at = begin; at < end; at += kBytesPerRead) {
        space.check_stop();
        space.bytes.resize(std::min(kBytesPerRead, end - at));
        use(at, std::span(space.bytes));
    }
}

/// Adds `work(space, begin, end)` for each few megabytes of a tensor.
void add_spans(TaskList& tasks, const Tensor& tensor,
               const std::function<void(Workspace&, std::uint64_t, std::uint64_t)>& work) {
    for (std::uint64_t begin = 0; begin < tensor.bytes(); begin += kBytesPerTask) {
        const std::uint64_t end = std::min(begin + kBytesPerTask, tensor.bytes());
        tasks.add(tensor.name, end - begin, [work, begin, end](Workspace& space) { work(space, begin, end); });
    }
}

}  // namespace

void schedule_copy(TaskList& tasks, const Tensor& tensor, const os::File& output, std::uint64_t offset) {
    add_spans(tasks, tensor, [&tensor, &output, offset](Workspace& space, std::uint64_t begin, std::uint64_t end) {
        std::uint64_t copied = 0;
        if (const InputFile* file = tensor.file()) {
            copied = output.copy_from(file->handle(), tensor.offset + begin, offset + begin, end - begin);
        }
        in_pieces(begin + copied, end, space, [&](std::uint64_t at, std::span<std::uint8_t> bytes) {
            tensor.read(at, bytes);
            output.write(offset + at, bytes);
        });
        if (end - begin >= kBytesPerRead) output.start_write_back(offset + begin, end - begin);
    });
}

void schedule_read_back(TaskList& tasks, const Tensor& tensor, const os::File& output, std::uint64_t offset) {
    add_spans(tasks, tensor, [&tensor, &output, offset](Workspace& space, std::uint64_t begin, std::uint64_t end) {
        in_pieces(begin, end, space, [&](std::uint64_t at, std::span<std::uint8_t> original) {
            std::vector<std::uint8_t>& written = space.other.bytes;
            written.resize(original.size());
            tensor.read(at, original);
            if (output.read(offset + at, written) == written.size() && std::ranges::equal(written, original)) return;
            fail(ErrorCode::Io, "{} read back differently from its source {}; check the drive, then convert again",
                 tensor.name, tensor.source->name());
        });
    });
}

void schedule_hash(TaskList& tasks, const os::File& file, std::uint64_t size, std::string& digest) {
    tasks.add("SHA-256", size, [&file, size, &digest](Workspace& space) {
        os::Sha256 hash;
        in_pieces(0, size, space, [&](std::uint64_t at, std::span<std::uint8_t> bytes) {
            hash.add(bytes.first(file.read(at, bytes)));
        });
        digest = hash.finish();
    });
}

}  // namespace ql
