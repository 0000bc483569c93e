#pragma once

#include "gpu/kernels/units.cuh"

namespace ql::gpu {

/// total_of, for lanes spread over four threads.
__device__ __forceinline__ float total_across_threads(Block<4> lanes) {
    QL_UNROLL
    for (float& lane : lanes) {
        lane += __shfl_xor_sync(kWholeWarp, lane, 2);
        lane += __shfl_xor_sync(kWholeWarp, lane, 1);
    }
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

/// Error sums and histogram of two f32 matrices. Four threads take the sixteen lanes of each segment
/// of a row, so that the sums are the CPU's to the last bit.
__device__ __forceinline__ void compare_segments(const Arguments& arguments) {
    const Rows& reference = arguments.source;
    const std::size_t per_row = divide_up(reference.columns, kSumSegment);
    const std::size_t segment = flat_index() / kThreadsPerSegment;
    const bool inside = segment < reference.rows * per_row;
    const std::size_t column = segment % per_row * kSumSegment;
    const std::size_t left = inside ? reference.columns - column : 0;
    const std::size_t first_quad =
        (((segment / per_row * reference.columns) + column) / 4) + (threadIdx.x % kThreadsPerSegment);
    std::array<PartialSums, 4> lanes{};
    for (std::size_t unit = 0; unit < (left < kSumSegment ? left : kSumSegment) / kUnit; ++unit) {
        Block<4> x;
        Block<4> y;
        set_quad(x, 0, reinterpret_cast<const float4*>(reference.codes)[first_quad + (4 * unit)]);
        set_quad(y, 0, reinterpret_cast<const float4*>(arguments.values)[first_quad + (4 * unit)]);
        QL_UNROLL
        for (std::size_t i = 0; i < 4; ++i) {
            lanes[i].add(x[i], y[i]);
            if (arguments.bins != nullptr) atomicAdd(&arguments.bins[bin_of(y[i] - x[i])], 1ULL);
        }
    }
    float peak = peak_of(Block<4>{lanes[0].peak, lanes[1].peak, lanes[2].peak, lanes[3].peak});
    peak = greater(__shfl_xor_sync(kWholeWarp, peak, 2), peak);
    peak = greater(__shfl_xor_sync(kWholeWarp, peak, 1), peak);
    const PartialSums total{total_across_threads({lanes[0].reference_squares, lanes[1].reference_squares,
                                                  lanes[2].reference_squares, lanes[3].reference_squares}),
                            total_across_threads({lanes[0].cross_products, lanes[1].cross_products,
                                                  lanes[2].cross_products, lanes[3].cross_products}),
                            total_across_threads({lanes[0].error_squares, lanes[1].error_squares,
                                                  lanes[2].error_squares, lanes[3].error_squares}),
                            peak};
    if (inside && threadIdx.x % kThreadsPerSegment == 0) arguments.sums[segment] = total;
}

}  // namespace ql::gpu
