#pragma once

// A thread's unit of 16 columns: loading, rotating, packing, and sums across a block.

#include "core/math/packing.h"
#include "gpu/kernels/arguments.h"

#include <algorithm>

extern __shared__ float4 shared_memory[];  // NOLINT(modernize-avoid-c-arrays): CUDA's form for dynamic shared memory

// Unrolling by 8 has several loads under way at once. None at all keeps a long body from being compiled twice.
#ifdef __CUDACC__
#define QL_UNROLL_BY_8 _Pragma("unroll 8")
#define QL_NO_UNROLL _Pragma("unroll 1")
#else
#define QL_UNROLL_BY_8
#define QL_NO_UNROLL
#endif

namespace ql::gpu {

using namespace scalar;
using Unit = Block<kUnit>;
/// A byte per code.
using UnitCodes = std::array<std::uint64_t, 2>;

constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

__device__ __forceinline__ SharedHead& shared_head() { return *reinterpret_cast<SharedHead*>(shared_memory); }

template <class T>
__device__ __forceinline__ T* after_shared_head() {
    return reinterpret_cast<T*>(shared_memory + (sizeof(SharedHead) / sizeof(float4)));
}

/// The value of the thread `index` among the `Width` neighbours that this one belongs to.
template <unsigned Width>
__device__ __forceinline__ float from_thread(float value, unsigned index) {
    return __shfl_sync(kWholeWarp, value, index, Width);
}

__device__ __forceinline__ std::size_t flat_index() { return (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x; }

/// Every thread must call it, before any of them leaves.
template <Codec C>
__device__ __forceinline__ Grid grid_for(const Encoding& encoding) {
    if constexpr (C == Codec::Codebook || is_in_blocks(C)) {
        if (threadIdx.x < encoding.levels.size()) shared_head().levels[threadIdx.x] = encoding.levels[threadIdx.x];
        __syncthreads();
    }
    return make_grid(encoding, shared_head().levels.data());
}

template <std::size_t N>
__device__ __forceinline__ void set_quad(Block<N>& x, std::size_t at, float4 quad) {
    x[at] = quad.x;
    x[at + 1] = quad.y;
    x[at + 2] = quad.z;
    x[at + 3] = quad.w;
}

__device__ __forceinline__ float4 quad_of(const Unit& x, std::size_t q) {
    return {x[4 * q], x[(4 * q) + 1], x[(4 * q) + 2], x[(4 * q) + 3]};
}

__device__ __forceinline__ void store_unit(const Unit& x, float* values, std::size_t unit) {
    QL_UNROLL
    for (std::size_t q = 0; q < 4; ++q) reinterpret_cast<float4*>(values)[(4 * unit) + q] = quad_of(x, q);
}

template <Codec C>
__device__ __forceinline__ Unit load_dense(const std::uint8_t* elements, std::size_t unit) {
    Unit x;
    if constexpr (C == Codec::F32) {
        QL_UNROLL
        for (std::size_t q = 0; q < 4; ++q)
            set_quad(x, 4 * q, reinterpret_cast<const float4*>(elements)[(4 * unit) + q]);
    } else {
        QL_UNROLL
        for (std::size_t half = 0; half < 2; ++half) {
            const uint4 packed = reinterpret_cast<const uint4*>(elements)[(2 * unit) + half];
            const std::array<std::uint32_t, 4> words{packed.x, packed.y, packed.z, packed.w};
            QL_UNROLL
            for (std::size_t i = 0; i < 8; ++i) {
                const auto code = static_cast<I>((words[i / 2] >> (16 * (i % 2))) & 0xFFFFU);
                x[(8 * half) + i] = C == Codec::Bf16 ? from_bf16(code) : from_minifloat<Half>(code);
            }
        }
    }
    return x;
}

__device__ __forceinline__ Unit load_source(const Rows& source, std::size_t unit) {
    if (source.encoding.codec == Codec::Bf16) return load_dense<Codec::Bf16>(source.codes, unit);
    return source.encoding.codec == Codec::F16 ? load_dense<Codec::F16>(source.codes, unit)
                                               : load_dense<Codec::F32>(source.codes, unit);
}

template <std::size_t N>
__device__ __forceinline__ Block<N> load_block(const Rows& source, std::size_t index) {
    Block<N> x;
    QL_UNROLL
    for (std::size_t part = 0; part < N / kUnit; ++part) {
        const Unit unit = load_source(source, (index * (N / kUnit)) + part);
        QL_UNROLL
        for (std::size_t i = 0; i < kUnit; ++i) x[(part * kUnit) + i] = unit[i];
    }
    return x;
}

__device__ __forceinline__ float load_element(const Rows& source, std::size_t index) {
    if (source.encoding.codec == Codec::F32) return reinterpret_cast<const float*>(source.codes)[index];
    const I code = reinterpret_cast<const std::uint16_t*>(source.codes)[index];
    return source.encoding.codec == Codec::Bf16 ? from_bf16(code) : from_minifloat<Half>(code);
}

/// Rotates across the warp, and returns the unit that this thread then holds. A butterfly's output
/// belongs to the opposite input's place, so changing the index spares a third shuffle.
__device__ __forceinline__ std::size_t rotate(Unit& x, std::size_t unit, std::uint32_t group) {
    if (group >= 4) {
        QL_UNROLL
        for (std::size_t i = 0; i < kUnit; i += 4) butterfly(x[i], x[i + 1], x[i + 2], x[i + 3]);
    }
    if (group >= 16) {
        QL_UNROLL
        for (std::size_t i = 0; i < 4; ++i) butterfly(x[i], x[i + 4], x[i + 8], x[i + 12]);
    }
    for (unsigned distance = 1; distance * kUnit < group; distance *= 4) {
        QL_UNROLL
        for (std::size_t i = 0; i < kUnit; ++i) {
            const float pair = x[i] + __shfl_xor_sync(kWholeWarp, x[i], distance);
            x[i] = ((pair + __shfl_xor_sync(kWholeWarp, pair, 2 * distance)) * 0.5F) - x[i];
        }
        unit ^= std::size_t{3} * distance;
    }
    return unit;
}

template <Codec C, std::size_t N>
__device__ __forceinline__ UnitCodes quantize_unit(const Grid& grid, const Block<N>& x, std::size_t first,
                                                   float row_scale, float step, PartialSums& sums) {
    UnitCodes codes{};
    QL_UNROLL
    for (std::size_t i = 0; i < kUnit; ++i) {
        const Code code = quantize<C>(grid, x[first + i], row_scale, step);
        codes[i / 8] |= std::uint64_t{static_cast<std::uint8_t>(code.code)} << (8 * (i % 8));
        sums.add(x[first + i], code.value);
    }
    return codes;
}

template <unsigned Bits, unsigned Shift>
__device__ __forceinline__ void store_narrow_plane(std::uint8_t* plane, std::size_t unit, const UnitCodes& codes) {
    const std::uint32_t fields =
        gather_fields<Bits>(codes[0] >> Shift) | (gather_fields<Bits>(codes[1] >> Shift) << (8 * Bits));
    reinterpret_cast<PlaneWord<2 * Bits>*>(plane)[unit] = static_cast<PlaneWord<2 * Bits>>(fields);
}

template <unsigned Bits, unsigned Shift>
__device__ __forceinline__ void load_narrow_plane(const std::uint8_t* plane, std::size_t unit, UnitCodes& codes) {
    const std::uint32_t fields = reinterpret_cast<const PlaneWord<2 * Bits>*>(plane)[unit];
    codes[0] |= spread_fields<Bits>(fields & ((1U << (8 * Bits)) - 1)) << Shift;
    codes[1] |= spread_fields<Bits>(fields >> (8 * Bits)) << Shift;
}

template <Codec C>
__device__ __forceinline__ unsigned bits_of_codec(const Encoding& encoding) {
    if constexpr (is_grouped(C)) return encoding.bits;
    else return C == Codec::Int4 || C == Codec::Nvfp4 ? 4 : 8;
}

/// As pack_row does. With a single plane, `unit` may run on past the end of the row.
template <Codec C>
__device__ __forceinline__ void store_codes(const Encoding& encoding, std::uint8_t* row, std::size_t columns,
                                            std::size_t unit, const UnitCodes& codes) {
    const unsigned bits = bits_of_codec<C>(encoding);
    std::uint8_t* high = row + (columns * low_plane_bits(bits) / 8);
    if (bits == 8) {
        reinterpret_cast<ulonglong2*>(row)[unit] = {codes[0], codes[1]};
    } else if (bits == 3) {
        store_narrow_plane<2, 0>(row, unit, codes);
        store_narrow_plane<1, 2>(high, unit, codes);
    } else {
        const uint2 nibbles{gather_fields<4>(codes[0]), gather_fields<4>(codes[1])};
        reinterpret_cast<uint2*>(row)[unit] =
            C == Codec::Nvfp4 ? uint2{swap_nibbles(nibbles.x), swap_nibbles(nibbles.y)} : nibbles;
        if (bits == 5) store_narrow_plane<1, 4>(high, unit, codes);
        if (bits == 6) store_narrow_plane<2, 4>(high, unit, codes);
    }
}

template <Codec C>
__device__ __forceinline__ UnitCodes load_codes(const Encoding& encoding, const std::uint8_t* row, std::size_t columns,
                                                std::size_t unit) {
    const unsigned bits = bits_of_codec<C>(encoding);
    const std::uint8_t* high = row + (columns * low_plane_bits(bits) / 8);
    UnitCodes codes{};
    if (bits == 8) {
        const ulonglong2 bytes = reinterpret_cast<const ulonglong2*>(row)[unit];
        codes = {bytes.x, bytes.y};
    } else if (bits == 3) {
        load_narrow_plane<2, 0>(row, unit, codes);
        load_narrow_plane<1, 2>(high, unit, codes);
    } else {
        const uint2 nibbles = reinterpret_cast<const uint2*>(row)[unit];
        codes = {spread_fields<4>(C == Codec::Nvfp4 ? swap_nibbles(nibbles.x) : nibbles.x),
                 spread_fields<4>(C == Codec::Nvfp4 ? swap_nibbles(nibbles.y) : nibbles.y)};
        if (bits == 5) load_narrow_plane<1, 4>(high, unit, codes);
        if (bits == 6) load_narrow_plane<2, 4>(high, unit, codes);
    }
    return codes;
}

/// Holds a barrier, and may be called once per kernel.
__device__ __forceinline__ float block_peak(float peak) {
    QL_UNROLL
    for (unsigned distance = kWarp / 2; distance > 0; distance /= 2)
        peak = greater(__shfl_xor_sync(kWholeWarp, peak, distance), peak);
    if (threadIdx.x % kWarp == 0) shared_head().peaks[threadIdx.x / kWarp] = peak;
    __syncthreads();
    for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) peak = greater(shared_head().peaks[warp], peak);
    return peak;
}

__device__ __forceinline__ void store_block_sums(PartialSums sums, PartialSums* out) {
    QL_UNROLL
    for (unsigned distance = kWarp / 2; distance > 0; distance /= 2) {
        sums.reference_squares += __shfl_xor_sync(kWholeWarp, sums.reference_squares, distance);
        sums.cross_products += __shfl_xor_sync(kWholeWarp, sums.cross_products, distance);
        sums.error_squares += __shfl_xor_sync(kWholeWarp, sums.error_squares, distance);
    }
    if (threadIdx.x % kWarp == 0)
        shared_head().sums[threadIdx.x / kWarp] = {sums.reference_squares, sums.cross_products, sums.error_squares};
    __syncthreads();
    if (threadIdx.x != 0) return;
    PartialSums total;
    for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) {
        const PartialSums& part = shared_head().sums[warp];
        total = {total.reference_squares + part.reference_squares, total.cross_products + part.cross_products,
                 total.error_squares + part.error_squares};
    }
    out[blockIdx.x] = total;
}

}  // namespace ql::gpu
