#pragma once

#include "core/plan/plan.h"

namespace ql {

/// A tensor of a plan to copy, or a layer of it to compute.
struct WritingStep {
    bool is_copy = false;
    std::size_t index = 0;  ///< Among the plan's tensors, or its layers.
    const Tensor* reads = nullptr;
    std::uint64_t writes_at = 0;  ///< Of a layer, where its codes go.
};

enum class WritingOrder : std::uint8_t {
    BySource,  ///< In which a disk reads fastest.
    ByOutput,  ///< For a drive that fills the gap before a write with zeros.
};

/// Everything that the plan's file needs.
std::vector<WritingStep> writing_steps(const Plan& plan, WritingOrder order);

}  // namespace ql
