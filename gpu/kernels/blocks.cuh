// The encoders of ggml's block types. A thread has a group, and neighbouring threads the groups of a block.
#pragma once

#include "gpu/kernels/units.cuh"

namespace ql::gpu {

#define QL_LANE __device__ __forceinline__
#include "core/math/lane_blocks.inc"
// The search builds on the blocks.
#include "core/math/lane_block_fit.inc"
// Calibrated rounding builds on all the others.
#include "core/math/lane_feedback.inc"
#undef QL_LANE

/// The words of a block in shared memory, where blocks lie end to end as they do in the file.
struct SharedWords {
    unsigned* all;
    int first_byte;  ///< Of the block's lead. It is even, and the lead has no bits, so it may lie before `all`.
};

__device__ __forceinline__ void merge_bits(const SharedWords& words, unsigned index, I bits) {
    const int at = words.first_byte + static_cast<int>(4 * index);
    const auto all_bits = static_cast<unsigned>(bits);
    const bool straddles = at % 4 != 0;
    const unsigned lower = straddles ? all_bits << 16U : all_bits;
    const unsigned upper = straddles ? all_bits >> 16U : 0;
    if (lower != 0) atomicOr(&words.all[at / 4], lower);
    if (upper != 0) atomicOr(&words.all[(at + 2) / 4], upper);
}

__device__ __forceinline__ PartialSums partial_sums(const LaneErrors& errors) {
    return {errors.reference_squares, errors.cross_products, errors.error_squares};
}

// What fit_groups does in a loop over the groups, these do across threads, in the same order.

template <unsigned Groups>
__device__ __forceinline__ BlockExtremes extremes_across(const GroupEstimate& own) {
    BlockExtremes extremes{0, 0, 0};
    QL_UNROLL
    for (unsigned g = 0; g < Groups; ++g)
        extremes.add(from_thread<Groups>(own.step, g), from_thread<Groups>(own.offset, g));
    return extremes;
}

template <unsigned Groups>
__device__ __forceinline__ float sum_across(float own) {
    float sum = 0;
    QL_UNROLL
    for (unsigned g = 0; g < Groups; ++g) sum += from_thread<Groups>(own, g);
    return sum;
}

template <std::size_t N, bool HasMin>
__device__ __forceinline__ GroupScales scales_across(const GroupFitter<N, HasMin>& fitter, const Block<N>& x) {
    constexpr unsigned kGroups = kMostBlockWeights / N;
    const GroupEstimate estimate = fitter.estimate(x.data());
    const BlockExtremes extremes = extremes_across<kGroups>(estimate);
    GroupScales best{};
    float least_error = 0;
    for (int round = 0; round < fitter.rounds(); ++round) {
        const GroupChoice choice = fitter.choose(x.data(), estimate, fitter.units(extremes, round));
        const float error = fitter.rounds() > 1 ? sum_across<kGroups>(choice.error) : 0;
        if (round == 0 || error < least_error) best = choice.scales;
        least_error = round == 0 ? error : lesser(error, least_error);
    }
    return best;
}

/// As choose_block.
template <std::size_t N, bool HasMin>
__device__ __forceinline__ GroupScales choose_across(const BlockLayout& layout, ScaleMode mode, const Block<N>& x,
                                                     Block<N>& levels) {
    constexpr unsigned kGroups = kMostBlockWeights / N;
    const int passes = mode == ScaleMode::Search ? 2 : 1;
    GroupScales best{};
    float least_error = 0;
    for (int pass = 0; pass < passes; ++pass) {
        const GroupFitter<N, HasMin> fitter(layout, pass == 0 ? standard_effort(layout) : search_effort(layout));
        GroupScales scales = scales_across(fitter, x);
        Block<N> tried;
        const UnitPull own = fitter.round(x.data(), scales, tried.data());
        scales.units.scale =
            UnitPull{sum_across<kGroups>(own.pull), sum_across<kGroups>(own.weight)}.best_unit(scales.units.scale);

        // The block's error is one sum over all its weights, which passes from thread to thread.
        float error = 0;
        for (unsigned g = 0; passes > 1 && g < kGroups; ++g)
            error = from_thread<kGroups>(plus_squared_error(error, N, scales, x.data(), tried.data()), g);
        if (pass > 0 && !(error < least_error)) continue;
        best = scales;
        levels = tried;
        least_error = error;
    }
    return best;
}

/// The blocks of a thread block, gathered in shared memory so that they leave in whole vectors.
template <std::size_t N, unsigned Groups>
__device__ __forceinline__ void store_groups(const Arguments& arguments, const GroupScales& scales, const Block<N>& x,
                                             const Block<N>& levels) {
    constexpr unsigned kBlocks = kMaxThreads / Groups;
    const BlockLayout& layout = arguments.layout;
    const unsigned block_bytes = size_of(arguments.target.encoding.block_type).bytes;
    const unsigned most_bytes = kBlocks * block_bytes;
    auto* vectors = after_shared_head<uint4>();
    for (unsigned i = threadIdx.x; i < most_bytes / sizeof(uint4); i += kMaxThreads) vectors[i] = {};
    __syncthreads();

    const SharedWords words{after_shared_head<unsigned>(),
                            static_cast<int>(threadIdx.x / Groups * block_bytes) - static_cast<int>(layout.lead())};
    LaneErrors errors{};
    if (threadIdx.x % Groups == 0) pack_units(layout, scales.units, words);
    pack_group(layout, threadIdx.x % Groups, N, scales, x.data(), levels.data(), words, errors);
    __syncthreads();

    const std::size_t first = std::size_t{blockIdx.x} * most_bytes;
    const std::size_t all_bytes = arguments.source.count() / (N * Groups) * block_bytes;
    const auto bytes = static_cast<unsigned>(std::min<std::size_t>(most_bytes, all_bytes - first));
    std::uint8_t* out = arguments.target.codes + first;
    for (unsigned i = threadIdx.x; i < bytes / sizeof(uint4); i += kMaxThreads)
        reinterpret_cast<uint4*>(out)[i] = vectors[i];
    const unsigned rest = (bytes - (bytes % sizeof(uint4))) + threadIdx.x;
    if (rest < bytes) out[rest] = after_shared_head<std::uint8_t>()[rest];
    store_block_sums(partial_sums(errors), arguments.sums);
}

/// Zeros beyond the end.
template <std::size_t N>
__device__ __forceinline__ Block<N> load_own_group(const Rows& source) {
    return flat_index() < source.count() / N ? load_block<N>(source, flat_index()) : Block<N>{};
}

template <std::size_t N, bool HasMin>
__device__ __forceinline__ void encode_k_blocks(const Arguments& arguments) {
    const Block<N> x = load_own_group<N>(arguments.source);
    Block<N> levels{};
    const GroupScales scales = choose_across<N, HasMin>(arguments.layout, arguments.target.encoding.scales, x, levels);
    store_groups<N, kMostBlockWeights / N>(arguments, scales, x, levels);
}

__device__ __forceinline__ void encode_small_blocks(const Arguments& arguments) {
    const Block<kSmallBlock> x = load_own_group<kSmallBlock>(arguments.source);
    Block<kSmallBlock> levels;
    const GroupScales scales = round_small_block(arguments.layout, x.data(), levels.data());
    store_groups<kSmallBlock, 1>(arguments, scales, x, levels);
}

}  // namespace ql::gpu
