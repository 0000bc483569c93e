// What a launch does to memory, as far as its arguments tell.
#pragma once

#include "gpu/batch.h"

namespace ql::shim {

/// All that it may write.
std::vector<std::span<std::uint8_t>> outputs_of(const gpu::Launch& launch);
/// Makes the result wrong in every row.
void spoil(const gpu::Launch& launch);
/// Gives a plain encoder's result by the CPU's vector code, and remembers it for rows that start and end alike. So a
/// file of repeated rows costs next to no real time. False for any other launch.
bool replay(const gpu::Launch& launch);

}  // namespace ql::shim
