// The faults that one tensor shows by itself: values that are not finite, bad scales and zeroed regions.
#pragma once

#include "core/check/fault_log.h"
#include "core/runtime/workspace.h"

#include <cstdint>
#include <span>

namespace ql {

constexpr std::uint64_t kPiece = std::uint64_t{1} << 20U;

/// Both look at one piece of a tensor, which starts at the byte `offset`. The first takes it from `space.bytes`.
void scan_values(const Layer& layer, const Tensor& tensor, std::uint64_t offset, Workspace& space, FaultLog& log);
void scan_zeros(const Layer& layer, const Tensor& tensor, std::uint64_t offset, std::span<const std::uint8_t> bytes,
                FaultLog& log);

}  // namespace ql
