#pragma once

#include "core/runtime/task_list.h"

#include <atomic>

namespace ql {

/// The first pass over a layer, for the formats that have one scale per tensor.
class RangePass {
public:
    /// Adds the pass to `tasks` if any of the encodings needs it. Tasks added later may call `complete`.
    void schedule(TaskList& tasks, const Layer& layer, std::span<const RowRange> bands,
                  std::span<const Encoding> encodings);
    /// The encoding with its tensor scale, once the pass is done.
    Encoding complete(Encoding encoding, const Workspace& space);

private:
    const Layer* layer_ = nullptr;
    std::mutex mutex_;
    std::atomic<std::size_t> pending_ = 0;
    Range range_;
};

/// Throws, naming the first weight of the run that is NaN or infinite, if there is one.
void require_finite(const Checkpoint& source, const Layer& layer, std::uint64_t first_row, const Rows& rows,
                    Workspace& space);

}  // namespace ql
