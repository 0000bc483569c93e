#pragma once

#include "core/jobs/convert.h"
#include "core/runtime/range_pass.h"

#include <atomic>

namespace ql {

/// Computes and writes the tensors of one layer that a plan quantizes or decodes.
class LayerWriter {
public:
    LayerWriter(const Plan& plan, const PlannedLayer& layer, const os::File& output, bool statistics,
                LayerOutcome& outcome);
    void schedule(TaskList& tasks);

private:
    void quantize_band(Workspace& space, std::size_t index, RowRange band);
    ErrorSums encode_run(Workspace& space, RowRange run, const MutableRows& target);
    void write_band_scales(Workspace& space, RowRange band, const Rows& scales);
    void finish(const Encoding& encoding);
    void decode_band(Workspace& space, RowRange band);
    void write(Part part, std::uint64_t offset, const void* data, std::size_t size) const;
    void write_back(RowRange band) const;

    const Plan& plan_;
    const PlannedLayer& planned_;
    const Layer& layer_;
    const os::File& output_;
    bool statistics_;
    LayerOutcome& outcome_;
    RangePass range_;
    std::vector<LayerOutcome> bands_;
    std::atomic<std::size_t> pending_{0};
};

}  // namespace ql
