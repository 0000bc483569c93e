#include "core/calibration/calibration_pass.h"

namespace ql {

void CalibrationPass::schedule_before(Stage& stage, TaskList& tasks, std::vector<Encoding> encodings) {
    if (entry_ == nullptr) return;
    const auto load = [this, encodings = std::move(encodings)](Workspace&) {
        inputs_ = entry_->read_inputs();
        for (const Encoding& encoding : encodings) {
            if (encoding.rounding == Rounding::Calibrated)
                by_rotation_.try_emplace(encoding.rotation, *inputs_, encoding.rotation);
        }
    };
    stage.after = tasks.add({.item = stage.item, .after = stage.after, .finish = load});
    stage.rows_together = rows_together();
}

void CalibrationPass::release() {
    inputs_.reset();
    by_rotation_.clear();
}

std::size_t CalibrationPass::rows_together() const { return entry_ != nullptr ? cpu::kRowsTogether : 1; }

Encoding CalibrationPass::complete(Encoding encoding) const {
    if (encoding.rounding == Rounding::Calibrated) encoding.feedback = &by_rotation_.at(encoding.rotation).feedback();
    return encoding;
}

std::optional<OutputSums> CalibrationPass::weigh(Workspace& space, const Rows& reference, const Rows& candidate) const {
    if (!inputs_) return std::nullopt;
    return cpu::best_kernels().weigh(reference, candidate, inputs_->moment(), space.scratch);
}

}  // namespace ql
