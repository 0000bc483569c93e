#pragma once

#include "core/family/alignment.h"
#include "core/runtime/workspace.h"

#include <algorithm>
#include <cstdint>

namespace ql {

/// Calls `use(first_row, reference rows, candidate rows)` for the band, in runs that both sides can read at once.
template <class Use>
void for_each_run(const LayerPair& pair, Slice band, Workspace& space, const Use& use, std::size_t rows_together = 1) {
    for (const Slice run : space.runs_of(band, pair.reference.columns(), rows_together)) {
        for (std::uint64_t first = run.first; first < run.end();) {
            space.check_stop();
            // A run ends early where a stacked view passes from one layer to the next.
            const std::uint64_t count =
                std::min({run.end() - first, pair.reference.rows_together(first), pair.candidate.rows_together(first)});
            const Rows reference = pair.reference.read(first, count, space.source);
            const Rows candidate = pair.candidate.read(first, count, space.other);
            use(first, reference, candidate);
            first += count;
        }
    }
}

}  // namespace ql
