#pragma once

#include "core/runtime/task_list.h"

namespace ql {

/// The first pass over a layer, which finds its range for the formats that have one scale per tensor.
class RangePass {
public:
    explicit RangePass(const Layer& layer) : layer_(layer) {}

    /// Adds the pass over the stage's bands if any of the encodings needs it, and has the stage wait for that.
    void schedule_before(Stage& later, TaskList& tasks, std::span<const Encoding> encodings);
    /// The encoding with its tensor scale.
    Encoding complete(Encoding encoding) const;

private:
    const Layer& layer_;
    Range range_;
};

/// Throws, naming the first weight of the run that is NaN or infinite, if there is one.
void require_finite(const Checkpoint& source, const Layer& layer, std::uint64_t first_row, const Rows& rows,
                    Workspace& space);

}  // namespace ql
