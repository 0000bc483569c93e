#pragma once

#include "core/runtime/device.h"
#include "gpu/card.h"

namespace ql::gpu {

/// Times the encoder, the decoder and a copy within the card, on that many rows of 4096 BF16 weights.
KernelSpeed time_kernels(const FoundCard& card, const Encoding& encoding, std::size_t rows);

}  // namespace ql::gpu
