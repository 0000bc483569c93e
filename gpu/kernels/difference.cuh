#pragma once

#include "gpu/kernels/units.cuh"

namespace ql::gpu {

/// The lanes of a segment are added up in the order of total_of.
__device__ __forceinline__ PartialSums total_across_lanes(PartialSums sums) {
    QL_UNROLL
    for (unsigned distance = kThreadsPerSegment / 2; distance > 0; distance /= 2) {
        sums.reference_squares += __shfl_xor_sync(kWholeWarp, sums.reference_squares, distance);
        sums.cross_products += __shfl_xor_sync(kWholeWarp, sums.cross_products, distance);
        sums.error_squares += __shfl_xor_sync(kWholeWarp, sums.error_squares, distance);
        sums.peak = greater(__shfl_xor_sync(kWholeWarp, sums.peak, distance), sums.peak);
    }
    return sums;
}

/// Errors crowd into few bins, so a thread block counts by itself first.
class BlockHistogram {
public:
    /// Every thread must make one, and call `finish`.
    __device__ explicit BlockHistogram(unsigned* bins) : bins_(bins), pairs_(*after_shared_head<SharedBins>()) {
        if (bins_ == nullptr) return;
        for (unsigned i = threadIdx.x; i < pairs_.size(); i += blockDim.x) pairs_[i] = 0;
        __syncthreads();
    }

    __device__ void count(float error) const {
        if (bins_ != nullptr) atomicAdd(&pairs_[bin_of(error) / 2], 1U << (16 * (bin_of(error) % 2)));
    }

    __device__ void finish() const {
        if (bins_ == nullptr) return;
        __syncthreads();
        for (unsigned bin = threadIdx.x; bin < kBinCount; bin += blockDim.x) {
            const unsigned count = (pairs_[bin / 2] >> (16 * (bin % 2))) & 0xFFFFU;
            if (count != 0) atomicAdd(&bins_[bin], count);
        }
    }

private:
    unsigned* bins_;
    SharedBins& pairs_;
};

/// Error sums and histogram of f32 values against a dense reference. A thread takes one of the sixteen lanes of a
/// segment of a row, so that the sums are the CPU's to the last bit.
__device__ __forceinline__ void compare_segments(const Arguments& arguments) {
    const Rows& reference = arguments.source;
    const auto columns = static_cast<unsigned>(reference.columns);
    const auto per_row = divide_up<unsigned>(columns, kSumSegment);
    const auto segment = static_cast<unsigned>(flat_index() / kThreadsPerSegment);
    const bool inside = segment < reference.rows * per_row;
    const unsigned first = segment % per_row * unsigned{kSumSegment};
    const unsigned end = !inside ? 0 : std::min(columns, first + unsigned{kSumSegment});
    const std::size_t row_start = std::size_t{segment / per_row} * columns;

    const BlockHistogram histogram(arguments.bins);
    PartialSums sums;
    QL_UNROLL_BY_8
    for (unsigned column = first + (threadIdx.x % kThreadsPerSegment); column < end; column += kThreadsPerSegment) {
        const float x = load_element(reference, row_start + column);
        const float y = arguments.values[row_start + column];
        sums.add(x, y);
        histogram.count(y - x);
    }
    sums = total_across_lanes(sums);
    if (inside && threadIdx.x % kThreadsPerSegment == 0) arguments.sums[segment] = sums;
    histogram.finish();
}

}  // namespace ql::gpu
