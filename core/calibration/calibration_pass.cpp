#include "core/calibration/calibration_pass.h"

#include <set>

namespace ql {

void CalibrationPass::schedule_before(Stage& stage, TaskList& tasks, std::span<const Encoding> encodings) {
    if (entry_ == nullptr) return;
    // The tables take one thread about as long as the rounding takes several, so idle threads make the next ones.
    std::set<std::uint32_t> rotations;
    for (const Encoding& encoding : encodings) {
        if (encoding.rounding == Rounding::Calibrated) rotations.insert(encoding.rotation);
    }
    const std::uint64_t per_column = (1 + (2 * rotations.size())) * (entry_->rank() + kSpan) * sizeof(float);

    const auto load = [this, rotations](Workspace&) {
        inputs_ = entry_->read_inputs();
        moment_ = inputs_->moment();
        for (const std::uint32_t rotation : rotations) by_rotation_.try_emplace(rotation, *inputs_, rotation);
    };
    stage.after.push_back(
        tasks.add({.item = stage.item, .bytes_if_early = per_column * stage.columns, .finish = load}));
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

}  // namespace ql
