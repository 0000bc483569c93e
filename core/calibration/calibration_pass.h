#pragma once

#include "core/calibration/calibration.h"
#include "core/runtime/task_list.h"

namespace ql {

/// Holds what a calibration has on one layer, for as long as a job works on that. For a layer that it lacks, and
/// without a calibration, every call leaves things as they are.
class CalibrationPass {
public:
    CalibrationPass(const CalibrationPtr& calibration, const Layer& layer)
        : entry_(calibration ? calibration->find(layer) : nullptr) {}

    /// Adds the reading of the inputs and the making of the encodings' tables, and has `stage` wait for that.
    void schedule_before(Stage& stage, TaskList& tasks, std::span<const Encoding> encodings);
    /// When that stage has finished.
    void release();

    bool has_layer() const { return entry_ != nullptr; }
    /// What the rows of a run should be a multiple of.
    std::size_t rows_together() const;
    /// The encoding with its feedback.
    Encoding complete(Encoding encoding) const;
    /// One that also finds the output error.
    Gauge gauge() const { return {.moment = inputs_ ? &moment_ : nullptr}; }

private:
    const CalibrationEntry* entry_;
    std::optional<LayerInputs> inputs_;
    InputMoment moment_;
    std::map<std::uint32_t, FeedbackTables> by_rotation_;
};

}  // namespace ql
