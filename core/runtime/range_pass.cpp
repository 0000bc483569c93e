#include "core/runtime/range_pass.h"

#include "core/compute/tensor_scale.h"

#include <algorithm>
#include <thread>

namespace ql {

void RangePass::schedule(TaskList& tasks, const Layer& layer, std::span<const RowRange> bands,
                         std::span<const Encoding> encodings) {
    layer_ = &layer;
    if (std::ranges::none_of(encodings, has_tensor_scale, &Encoding::codec)) return;
    const bool with_blocks = std::ranges::any_of(encodings, [](const Encoding& encoding) {
        return encoding.codec == Codec::Nvfp4 && encoding.scales == ScaleMode::Search;
    });
    pending_ = bands.size();
    for (const RowRange band : bands) {
        // The progress counts each byte once, in the pass that encodes it.
        tasks.add(layer.name, 0, [this, band, with_blocks](Workspace& space) {
            Range range;
            for (const RowRange run : space.runs_of(band, layer_->layout.columns)) {
                const Rows rows = space.read_dense(*layer_, run);
                range.merge(space.worker().range(rows, with_blocks));
            }
            const std::scoped_lock lock(mutex_);
            range_.merge(range);
            --pending_;
        });
    }
}

Encoding RangePass::complete(Encoding encoding, const Workspace& space) {
    if (!has_tensor_scale(encoding.codec)) return encoding;
    // The wait is for the last few bands only. MinGW's condition variables can hang, so it polls.
    while (pending_ != 0) {
        space.check_stop();
        std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    const std::scoped_lock lock(mutex_);
    // A weight that is not finite must be reported where it is, so it may not spoil the scale of the rest.
    if (!std::isfinite(range_.peak)) range_.peak = 1;
    encoding.tensor_scale = tensor_scale_for(encoding, range_, layer_->stored.weight->dtype);
    return encoding;
}

void require_finite(const Checkpoint& source, const Layer& layer, std::uint64_t first_row, const Rows& rows,
                    Workspace& space) {
    const auto values = space.decode(rows, space.first_values);
    const auto bad = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
    if (bad == values.end()) return;
    const auto index = static_cast<std::size_t>(bad - values.begin());
    fail_with(
        {keep_layer(layer.name)}, ErrorCode::BadValues,
        "{}: {} holds {} at row {}, column {}; the source is damaged, so get a new copy, or keep the layer as it is",
        source.name(), layer.key(), std::isnan(*bad) ? "NaN" : "infinity", first_row + (index / rows.columns),
        index % rows.columns);
}

}  // namespace ql
