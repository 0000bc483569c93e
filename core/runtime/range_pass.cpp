#include "core/runtime/range_pass.h"

#include "core/compute/tensor_scale.h"

#include <algorithm>

namespace ql {

void RangePass::schedule_before(Stage& later, TaskList& tasks, std::span<const Encoding> encodings) {
    const auto needs_peak = [](const Encoding& encoding) {
        return has_tensor_scale(encoding.codec) && !encoding.is_bare_cast;
    };
    if (std::ranges::none_of(encodings, needs_peak)) return;
    const bool with_blocks = std::ranges::any_of(encodings, [](const Encoding& encoding) {
        return encoding.codec == Codec::Nvfp4 && encoding.scales == ScaleMode::Search;
    });

    Stage stage = stage_over(layer_, later.slices);
    // The progress counts each byte once, in the pass that encodes it.
    stage.bytes = 0;
    // The CPU has the peak before the rows could cross the bus, unless they must be merged first.
    stage.suits_gpu = later.suits_gpu && layer_.stored.weight->has_exact_values();
    const auto range_of_band = [this, with_blocks](Workspace& space, Slice band) {
        Range range;
        for (const Slice run : space.runs_of(band, layer_.layout.columns)) {
            const Rows rows = space.read_dense(layer_, run);
            range.merge(space.worker().range(rows, with_blocks));
        }
        return range;
    };
    later.after.push_back(
        tasks.add(std::move(stage), range_of_band, [this](const Range& range) { range_.merge(range); }));
}

Encoding RangePass::complete(Encoding encoding) const {
    if (!has_tensor_scale(encoding.codec)) return encoding;

    // A weight that is not finite must be reported where it is, so it may not spoil the scale of the rest.
    Range range = range_;
    if (!std::isfinite(range.peak)) range.peak = 1;
    encoding.tensor_scale = tensor_scale_for(encoding, range, layer_.stored.weight->dtype);
    return encoding;
}

void require_finite(const Checkpoint& source, const Layer& layer, std::uint64_t first_row, const Rows& rows,
                    Workspace& space) {
    const auto values = space.decode(rows, space.first_values);
    const auto bad = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
    if (bad == values.end()) return;
    const auto index = static_cast<std::size_t>(bad - values.begin());
    fail_with(
        {remedy_on(source.name(), RemedyKind::Check)}, ErrorCode::BadValues,
        "{}: {} holds {} at row {}, column {}; the source is damaged, so get a new copy; a check lists all such layers",
        source.name(), layer.key(), std::isnan(*bad) ? "NaN" : "infinity", first_row + (index / rows.columns),
        index % rows.columns);
}

}  // namespace ql
