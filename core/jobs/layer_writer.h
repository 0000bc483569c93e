#pragma once

#include "core/calibration/calibration_pass.h"
#include "core/jobs/convert.h"
#include "core/runtime/range_pass.h"

namespace ql {

/// Computes and writes the tensors of one layer that a plan quantizes or decodes.
class LayerWriter {
public:
    LayerWriter(const Plan& plan, const PlannedLayer& layer, const os::File& output, bool statistics,
                LayerOutcome& outcome);
    void schedule(TaskList& tasks);

private:
    LayerOutcome quantize_band(Workspace& space, Slice band);
    Encoding complete_encoding() const;
    void encode_run(Workspace& space, Slice run, const MutableRows& target, LayerErrors& errors);
    void write_band_scales(Workspace& space, Slice band, const Rows& scales);
    void settle_doubt(Workspace& space);
    void finish(Workspace& space);
    [[noreturn]] void refuse_overflow() const;
    LayerOutcome decode_band(Workspace& space, Slice band);
    void write(Part part, std::uint64_t offset, const void* data, std::size_t size) const;
    void write_back(Slice band) const;

    const Plan& plan_;
    const PlannedLayer& planned_;
    const Layer& layer_;
    const os::File& output_;
    bool statistics_;
    LayerOutcome& outcome_;
    RangePass range_;
    CalibrationPass calibration_;
};

}  // namespace ql
