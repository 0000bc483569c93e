// Which kernels do what, and with how many threads. All rows here lie on the device.
#pragma once

#include "gpu/batch.h"

namespace ql::gpu {

/// Whether the kernels take such rows. They need whole units, and a rotation within a warp.
bool runs_on_gpu(const Encoding& encoding, std::size_t columns);
/// Whether the encoder must put such a row in device memory for a second pass.
bool spills(const Encoding& encoding, std::size_t columns);

MutableRows reserve_rows(Batch& batch, const Encoding& encoding, const Rows& like);

/// Returns where the error sums will be. Only calibrated rounding looks at `feedback`.
std::span<const PartialSums> queue_encode(Batch& batch, const Rows& source, const MutableRows& target,
                                          const Feedback& feedback);
/// Rows of f32 stay where they are.
Rows queue_decode(Batch& batch, const Rows& rows);

// These two take a dense reference and a candidate of f32.

/// Returns the sums of each row's segments. `bins` may be null.
std::span<const PartialSums> queue_difference(Batch& batch, const Rows& reference, const Rows& candidate,
                                              unsigned* bins);
/// Returns two for each row: the mean squared output, and that of its error.
std::span<const float> queue_weigh(Batch& batch, const Rows& reference, const Rows& candidate,
                                   const InputMoment& moment);

void queue_product(Batch& batch, const Product& product, SumsStart start, float* sums);

}  // namespace ql::gpu
