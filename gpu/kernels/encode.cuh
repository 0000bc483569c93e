#pragma once

#include "core/math/row_scale.h"
#include "gpu/kernels/units.cuh"

namespace ql::gpu {

/// A rotated row in shared memory or, if it is too long for that, in device memory for a second pass.
class StagedRow {
public:
    __device__ explicit StagedRow(const Arguments& arguments)
        : units_(static_cast<unsigned>(arguments.source.columns / kUnit)),
          quads_(
              arguments.spill != nullptr
                  ? reinterpret_cast<float4*>(arguments.spill + (blockIdx.x * staged_floats(arguments.source.columns)))
                  : after_shared_head<float4>()) {}

    __device__ unsigned units() const { return units_; }

    /// Returns this thread's part of the peak. Other threads see the row after the next barrier.
    __device__ float fill(const Rows& source, std::uint32_t group) const {
        float peak = 0;
        for (unsigned first = 0; first < units_; first += blockDim.x) {
            const bool inside = first + threadIdx.x < units_;
            Unit x = inside ? load_source(source, (std::size_t{blockIdx.x} * units_) + first + threadIdx.x) : Unit{};
            const auto unit = static_cast<unsigned>(rotate(x, first + threadIdx.x, group));
            if (!inside) continue;
            QL_UNROLL
            for (unsigned q = 0; q < 4; ++q) quad(unit, q) = quad_of(x, q);
            peak = greater(peak_of(x), peak);
        }
        return peak;
    }

    template <std::size_t N>
    __device__ Block<N> block(unsigned index) const {
        Block<N> x;
        QL_UNROLL
        for (unsigned q = 0; q < N / 4; ++q)
            set_quad(x, std::size_t{4} * q, quad((index * (N / kUnit)) + (q / 4), q % 4));
        return x;
    }

    __device__ float at(unsigned unit, unsigned lane) const {
        return reinterpret_cast<const float*>(&quad(unit, lane / 4))[lane % 4];
    }
    __device__ float& per_block(unsigned index) const { return reinterpret_cast<float*>(&quad(0, 4))[index]; }

private:
    __device__ float4& quad(unsigned unit, unsigned q) const { return quads_[(q * (units_ + 1)) + unit]; }

    unsigned units_;
    float4* quads_;
};

/// Each thread sums one lane of one trial down the row, which is the order of the CPU's sums.
__device__ __forceinline__ float integer_row_scale(const Grid& grid, const Encoding& encoding, const StagedRow& row,
                                                   float peak) {
    static_assert(RowScaleSearch::kTrials * kSumLanes == kMaxThreads);
    RowScaleSearch search(encoding, peak);
    for (int round = 0; round < search.rounds(); ++round) {
        const float inverse = search.inverse_scale(round, static_cast<int>(threadIdx.x / kSumLanes));
        float sum = 0;
        for (unsigned unit = 0; unit < row.units(); ++unit)
            sum += clip_error(grid, row.at(unit, threadIdx.x % kSumLanes), inverse);
        shared_head().lanes[threadIdx.x] = sum;
        __syncthreads();
        for (int trial = 0; trial < RowScaleSearch::kTrials; ++trial)
            search.offer(round, trial, total_of(&shared_head().lanes[trial * kSumLanes]));
        __syncthreads();
    }
    return search.scale();
}

/// The codecs with a scale per row: a thread block per row.
template <Codec C, std::size_t N>
__device__ __forceinline__ void encode_row(const Arguments& arguments) {
    const MutableRows& target = arguments.target;
    const Encoding& encoding = target.encoding;
    const Grid grid = grid_for<C>(encoding);
    const StagedRow row(arguments);
    const unsigned blocks = row.units() / (N / kUnit);
    float peak = row.fill(arguments.source, encoding.rotation);
    float row_scale = 0;
    if constexpr (is_integer(C)) {
        row_scale = integer_row_scale(grid, encoding, row, block_peak(peak));
    } else {
        __syncthreads();
        peak = 0;
        for (unsigned b = threadIdx.x; b < blocks; b += blockDim.x) {
            const BlockFit fit = fit_block<C>(grid, row.block<N>(b));
            row.per_block(b) = fit.scale;
            peak = greater(fit.peak, peak);
        }
        row_scale = grouped_row_scale(block_peak(peak));
    }
    if (threadIdx.x == 0) target.row_scales[blockIdx.x] = row_scale;

    std::uint8_t* codes = target.codes + (blockIdx.x * encoding.code_bytes(target.columns));
    PartialSums sums;
    for (unsigned b = threadIdx.x; b < blocks; b += blockDim.x) {
        const Block<N> x = row.block<N>(b);
        I scale_code = 0;
        if constexpr (is_grouped(C)) {
            scale_code = grouped_scale_code<C>(grid, x, row.per_block(b), row_scale, encoding.scales);
            target.block_scales[(std::size_t{blockIdx.x} * blocks) + b] = static_cast<std::uint8_t>(scale_code);
        }
        QL_UNROLL
        for (std::size_t part = 0; part < N / kUnit; ++part) {
            store_codes<C>(encoding, codes, target.columns, (b * (N / kUnit)) + part,
                           quantize_unit<C>(grid, x, part * kUnit, row_scale, block_step<C>(grid, scale_code), sums));
        }
    }
    store_block_sums(sums, arguments.sums);
}

/// What calibrated rounding starts from in those codecs: the rotated row as f32, and its scale.
__device__ __forceinline__ void rotate_for_feeding(const Arguments& arguments) {
    const Encoding& encoding = arguments.target.encoding;
    const StagedRow row(arguments);
    const float peak = block_peak(row.fill(arguments.source, encoding.rotation));
    const float row_scale = is_integer(encoding.codec)
                                ? integer_row_scale(make_grid(encoding, nullptr), encoding, row, peak)
                                : grouped_row_scale(peak);
    if (threadIdx.x == 0) arguments.target.row_scales[blockIdx.x] = row_scale;
    for (unsigned unit = threadIdx.x; unit < row.units(); unit += blockDim.x)
        store_unit(row.block<kUnit>(unit), arguments.values, (std::size_t{blockIdx.x} * row.units()) + unit);
}

/// The codecs whose blocks stand alone: a thread per unit, all in registers.
template <Codec C>
__device__ __forceinline__ void encode_flat(const Arguments& arguments) {
    const MutableRows& target = arguments.target;
    const Grid grid = grid_for<C>(target.encoding);
    const std::size_t unit = flat_index();
    const bool inside = unit < target.count() / kUnit;
    const Unit x = inside ? load_source(arguments.source, unit) : Unit{};
    I scale_code = 0;
    if constexpr (C == Codec::Mxfp8) {
        const float peak = peak_of(x);
        scale_code = mxfp8_scale_code(greater(__shfl_xor_sync(kWholeWarp, peak, 1), peak));
        if (inside && unit % 2 == 0) target.block_scales[unit / 2] = static_cast<std::uint8_t>(scale_code);
    } else if constexpr (C == Codec::Nvfp4) {
        scale_code = nvfp4_scale_code(grid, x, target.encoding.scales);
        if (inside) target.block_scales[unit] = static_cast<std::uint8_t>(scale_code);
    } else {
        static_assert(!has_row_scales(C) && !has_block_scales(C), "say how this codec chooses its scales");
    }
    PartialSums sums;
    if (inside)
        store_codes<C>(target.encoding, target.codes, target.columns, unit,
                       quantize_unit<C>(grid, x, 0, 1, block_step<C>(grid, scale_code), sums));
    store_block_sums(sums, arguments.sums);
}

}  // namespace ql::gpu
