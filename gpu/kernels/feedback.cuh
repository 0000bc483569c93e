// Calibrated rounding and the output error. A row must be taken from left to right, so it gets one warp, which is a
// whole thread block here. A thread has one column of the span.
#pragma once

#include "gpu/kernels/blocks.cuh"

namespace ql::gpu {

static_assert(kSpan == kWarp);

__device__ __forceinline__ SharedWarp& shared_warp() { return *after_shared_head<SharedWarp>(); }

/// This thread's weight of the span that starts at `column`. Rows are padded with zeros to whole spans.
__device__ __forceinline__ float own_weight(const Rows& rows, std::size_t column) {
    const std::size_t own = column + threadIdx.x;
    return own < rows.columns ? load_element(rows, (blockIdx.x * rows.columns) + own) : 0;
}

/// A row's values, projected on a sketch span by span. There are two of these in shared memory.
class SharedProjection {
public:
    __device__ SharedProjection(unsigned which, std::size_t rank, const float* sketch)
        : span_(shared_warp().spans[which].data()),
          sums_(shared_warp().projections[which].data()),
          rank_(static_cast<unsigned>(rank)),
          sketch_(sketch) {
        for (unsigned j = threadIdx.x; j < rank_; j += kWarp) sums_[j] = 0;
        __syncthreads();
    }

    /// As add_products.
    __device__ void add_span(float own, std::size_t column) const {
        span_[threadIdx.x] = own;
        __syncthreads();
        for (unsigned j = threadIdx.x; j < rank_; j += kWarp) {
            const float* factors = sketch_ + (column * rank_) + j;
            float sum = sums_[j];
            QL_UNROLL
            for (std::size_t i = 0; i < kSpan; ++i) sum += span_[i] * factors[i * rank_];
            sums_[j] = sum;
        }
        __syncthreads();
    }

    __device__ float operator[](unsigned j) const { return sums_[j]; }

private:
    float* span_;
    float* sums_;
    unsigned rank_;
    const float* sketch_;
};

/// The values of the N threads from `first` on, for every thread.
template <std::size_t N>
__device__ __forceinline__ Block<N> gathered(float own, unsigned first) {
    shared_head().lanes[threadIdx.x] = own;
    __syncthreads();
    Block<N> block;
    QL_UNROLL
    for (unsigned i = 0; i < N; ++i) block[i] = shared_head().lanes[first + i];
    __syncthreads();
    return block;
}

/// As Feeder. All threads choose a block's scale alike, which costs a warp no more than if one did.
class WarpFeeder {
public:
    __device__ explicit WarpFeeder(const Feedback& feedback)
        : feedback_(feedback), owed_(0, feedback.rank, feedback.sketch) {}

    __device__ void start_span(float x) {
        x_ = x;
        wanted_ = x;
        for (unsigned first = 0; first < feedback_.rank; first += kRankStep) {
            const float* gains = feedback_.gains + (column_ * feedback_.rank) + threadIdx.x;
            QL_UNROLL
            for (unsigned j = first; j < first + kRankStep; ++j) wanted_ += owed_[j] * gains[j * kSpan];
        }
    }

    template <std::size_t N>
    __device__ Block<N> wanted(unsigned first) const {
        return gathered<N>(wanted_, first);
    }
    __device__ Weighted costs(unsigned first) const { return {feedback_.costs + column_ + first}; }

    /// Settles N columns in order. `round(wanted)` gives a Code.
    template <std::size_t N, class Round>
    __device__ void settle(unsigned first, const Round& round) {
        const float* couplings = feedback_.couplings + (column_ * kSpan) + threadIdx.x;
        QL_UNROLL_BY_8
        for (unsigned i = first; i < first + N; ++i) {
            const float coupling = couplings[i * kSpan];
            const Code code = round(wanted_);
            const float residue = from_thread<kWarp>(wanted_ - code.value, i);
            if (threadIdx.x == i) settled_ = code;
            if (threadIdx.x > i) wanted_ += residue * coupling;
        }
    }

    /// Returns what this thread's column has become.
    __device__ Code finish_span() {
        owed_.add_span(x_ - settled_.value, column_);
        column_ += kSpan;
        return settled_;
    }

private:
    const Feedback& feedback_;
    SharedProjection owed_;
    std::size_t column_ = 0;
    float x_ = 0;
    float wanted_ = 0;
    Code settled_{};
};

/// As round_span, along a row. Where the codec has row scales, rotate_for_feeding has run.
template <Codec C, std::size_t N>
__device__ __forceinline__ void feed_row(const Arguments& arguments) {
    const Encoding& encoding = arguments.target.encoding;
    const std::size_t columns = arguments.target.columns;
    const Grid grid = grid_for<C>(encoding);
    const float row_scale = has_row_scales(C) ? arguments.target.row_scales[blockIdx.x] : 1;
    std::uint8_t* codes = arguments.target.codes + (blockIdx.x * encoding.code_bytes(columns));

    WarpFeeder feeder(arguments.feedback);
    PartialSums sums;
    for (std::size_t column = 0; column < columns; column += kSpan) {
        const float x = own_weight(arguments.source, column);
        feeder.start_span(x);
        QL_NO_UNROLL
        for (unsigned first = 0; first < kSpan; first += N) {
            I scale_code = 0;
            if constexpr (has_block_scales(C)) {
                scale_code =
                    fed_scale_code<C>(grid, feeder.wanted<N>(first), row_scale, encoding.scales, feeder.costs(first));
                if (threadIdx.x == 0 && column + first < columns)
                    arguments.target.block_scales[((blockIdx.x * columns) + column + first) / N] =
                        static_cast<std::uint8_t>(scale_code);
            }
            const float step = block_step<C>(grid, scale_code);
            feeder.settle<N>(first, [&](float wanted) { return quantize<C>(grid, wanted, row_scale, step); });
        }
        const Code settled = feeder.finish_span();
        sums.add(x, settled.value);

        auto& span_codes = shared_warp().codes;
        reinterpret_cast<std::uint8_t*>(span_codes.data())[threadIdx.x] = static_cast<std::uint8_t>(settled.code);
        __syncthreads();
        const std::size_t unit = (column / kUnit) + threadIdx.x;
        if (threadIdx.x < kSpan / kUnit && unit < columns / kUnit)
            store_codes<C>(encoding, codes, columns, unit,
                           {span_codes[std::size_t{2} * threadIdx.x], span_codes[(2 * threadIdx.x) + 1]});
    }
    store_block_sums(sums, arguments.sums);
}

/// Takes a row through ggml's blocks of `Groups` groups of N weights. As in the encoders, a thread packs a group.
/// `choose_units(own_weights, costs)` may load that group, and `choose_scales(units, wanted, costs)` each group in
/// turn.
template <std::size_t N, unsigned Groups, class ChooseUnits, class ChooseScales>
__device__ __forceinline__ void feed_blocks(const Arguments& arguments, const ChooseUnits& choose_units,
                                            const ChooseScales& choose_scales) {
    const BlockLayout& layout = arguments.layout;
    const Rows& source = arguments.source;
    const unsigned block_bytes = size_of(arguments.target.encoding.block_type).bytes;
    const unsigned own_group = threadIdx.x % Groups;
    SharedWarp& shared = shared_warp();

    WarpFeeder feeder(arguments.feedback);
    LaneErrors errors{};
    for (std::size_t column = 0; column < source.columns; column += N * Groups) {
        const std::size_t block = ((blockIdx.x * source.columns) + column) / (N * Groups);
        const auto own_weights = [&] { return load_block<N>(source, (block * Groups) + own_group); };
        const BlockUnits units = choose_units(own_weights, feeder.costs(own_group * N));
        for (unsigned i = threadIdx.x; i < divide_up(block_bytes, 4); i += kWarp) shared.words[i] = 0;

        GroupScales own_scales{};
        QL_NO_UNROLL
        for (unsigned at = 0; at < N * Groups; at += N) {
            const unsigned first = at % kSpan;
            if (first == 0) feeder.start_span(own_weight(source, column + at));
            const GroupScales scales = choose_scales(units, feeder.wanted<N>(first), feeder.costs(first));
            if (at == own_group * N) own_scales = scales;
            const GroupGrid grid(layout, scales);
            feeder.settle<N>(first, [&](float wanted) {
                const float level = grid.level_for(wanted);
                return Code{bits_of(level), grid.value_of(level)};
            });
            if (first + N == kSpan) shared.levels[at - first + threadIdx.x] = from_bits(feeder.finish_span().code);
        }
        __syncthreads();

        const SharedWords words{shared.words.data(), -static_cast<int>(layout.lead())};
        if (threadIdx.x == 0) pack_units(layout, own_scales.units, words);
        if (threadIdx.x < Groups)
            pack_group(layout, own_group, N, own_scales, own_weights().data(), &shared.levels[own_group * N], words,
                       errors);
        __syncthreads();

        auto* out = reinterpret_cast<std::uint16_t*>(arguments.target.codes + (block * block_bytes));
        for (unsigned i = threadIdx.x; i < block_bytes / 2; i += kWarp)
            out[i] = reinterpret_cast<const std::uint16_t*>(shared.words.data())[i];
        __syncthreads();
    }
    store_block_sums(partial_sums(errors), arguments.sums);
}

template <std::size_t N, bool HasMin>
__device__ __forceinline__ void feed_k_blocks(const Arguments& arguments) {
    constexpr unsigned kGroups = kMostBlockWeights / N;
    const BlockLayout& layout = arguments.layout;
    const auto choose_units = [&](const auto& own_weights, Weighted costs) {
        const GroupFitter<N, HasMin> fitter(layout, standard_effort(layout));
        return fitter.units(extremes_across<kGroups>(fitter.estimate(own_weights().data(), costs)), 0);
    };
    feed_blocks<N, kGroups>(
        arguments, choose_units, [&](const BlockUnits& units, const Block<N>& wanted, Weighted costs) {
            return fed_group_scales<N, HasMin>(layout, arguments.target.encoding.scales, units, wanted.data(), costs);
        });
}

__device__ __forceinline__ void feed_small_blocks(const Arguments& arguments) {
    feed_blocks<kSmallBlock, 1>(
        arguments, [](const auto& /*own_weights*/, Weighted /*costs*/) { return BlockUnits{}; },
        [&](const BlockUnits& /*units*/, const Block<kSmallBlock>& wanted, Weighted costs) {
            return fed_small_scales(arguments.layout, wanted.data(), costs);
        });
}

/// As OutputSquares.
class WarpOutputSquares {
public:
    __device__ WarpOutputSquares(unsigned which, const InputMoment& moment)
        : moment_(moment), projection_(which, moment.rank, moment.sketch) {}

    __device__ void add_span(float own, std::size_t column) {
        projection_.add_span(own, column);
        unsketched_ += unsketched_squares(moment_, gathered<kSpan>(own, 0).data(), column);
    }

    __device__ float total() const {
        float sum = unsketched_;
        for (unsigned j = 0; j < moment_.rank; ++j) sum += projection_[j] * projection_[j];
        return sum;
    }

private:
    const InputMoment& moment_;
    SharedProjection projection_;
    float unsketched_ = 0;
};

__device__ __forceinline__ void weigh_row(const Arguments& arguments) {
    const Rows& reference = arguments.source;
    const Rows candidate{dense_encoding(Codec::F32), reference.rows, reference.columns,
                         reinterpret_cast<const std::uint8_t*>(arguments.values)};
    WarpOutputSquares output(0, arguments.moment);
    WarpOutputSquares error(1, arguments.moment);
    for (std::size_t column = 0; column < reference.columns; column += kSpan) {
        const float x = own_weight(reference, column);
        output.add_span(x, column);
        error.add_span(own_weight(candidate, column) - x, column);
    }
    if (threadIdx.x < 2)
        arguments.outputs[(2 * blockIdx.x) + threadIdx.x] = threadIdx.x == 0 ? output.total() : error.total();
}

}  // namespace ql::gpu
