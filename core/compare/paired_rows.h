#pragma once

#include "core/family/alignment.h"
#include "core/runtime/workspace.h"

#include <algorithm>
#include <cstdint>

namespace ql {

/// Calls `use(first_row, rows)` for the band of a reference, in runs that it can read at once.
template <class Use>
void for_each_run(const LayerView& view, Slice band, Workspace& space, const Use& use, std::size_t rows_together = 1) {
    for (const Slice run : space.runs_of(band, view.columns(), rows_together)) {
        for (std::uint64_t first = run.first; first < run.end();) {
            space.check_stop();
            // A run ends early where a stacked view passes from one layer to the next.
            const std::uint64_t count = std::min(run.end() - first, view.rows_together(first));
            use(first, view.read(first, count, space.source));
            first += count;
        }
    }
}

/// Calls `use(first_row, reference rows, candidate rows)` for such a run, in pieces that the candidate can read at
/// once.
template <class Use>
void for_each_piece(const LayerView& candidate, std::uint64_t first, const Rows& reference, Workspace& space,
                    const Use& use) {
    for (std::uint64_t done = 0; done < reference.rows;) {
        const std::uint64_t count = std::min(reference.rows - done, candidate.rows_together(first + done));
        use(first + done, reference.slice(done, count), candidate.read(first + done, count, space.other));
        done += count;
    }
}

/// Both together, for the band of a pair.
template <class Use>
void for_each_run(const LayerPair& pair, Slice band, Workspace& space, const Use& use) {
    for_each_run(pair.reference, band, space, [&](std::uint64_t first, const Rows& reference) {
        for_each_piece(pair.candidate, first, reference, space, use);
    });
}

}  // namespace ql
