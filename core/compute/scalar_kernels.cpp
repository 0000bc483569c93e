// The specification of every codec: plain loops over the lane arithmetic of core/math.

#include "core/compute/aligned_storage.h"
#include "core/compute/kernels.h"
#include "core/math/block_layout.h"
#include "core/math/packing.h"
#include "core/math/row_scale.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <numeric>

namespace ql::cpu {
namespace {

using namespace scalar;

#define QL_LANE inline
#include "core/math/lane_blocks.inc"
// The search builds on the blocks.
#include "core/math/lane_block_fit.inc"
// Calibrated rounding builds on all the others.
#include "core/math/lane_feedback.inc"
#undef QL_LANE

void widen(const Rows& row, float* values) {
    if (row.encoding.codec == Codec::F32) {
        std::memcpy(values, row.codes, row.code_bytes());
        return;
    }
    for (std::size_t i = 0; i < row.columns; ++i) {
        const I code = row.codes[2 * i] | (row.codes[(2 * i) + 1] << 8);
        values[i] = row.encoding.codec == Codec::Bf16 ? from_bf16(code) : from_minifloat<Half>(code);
    }
}

void rotate(std::span<float> x, std::uint32_t group) {
    for (std::size_t stride = 1; stride < group; stride *= 4) {
        for (std::size_t start = 0; start < x.size(); start += 4 * stride) {
            for (std::size_t i = start; i < start + stride; ++i) {
                butterfly(x[i], x[i + stride], x[i + (2 * stride)], x[i + (3 * stride)]);
            }
        }
    }
}

void widen(const Rows& row, std::uint32_t group, float* values) {
    widen(row, values);
    rotate({values, row.columns}, group);
}

float peak_in(std::span<const float> x) {
    float peak = 0;
    for (const float value : x) peak = greater(magnitude(value), peak);
    return peak;
}

template <std::size_t N>
Block<N> block_at(std::span<const float> x, std::size_t index) {
    Block<N> block{};
    std::ranges::copy(x.subspan(index * N, N), block.begin());
    return block;
}

float integer_row_scale(const Encoding& encoding, const float* x, std::size_t columns) {
    const Grid grid = make_grid(encoding, encoding.levels.data());
    RowScaleSearch search(encoding, peak_in({x, columns}));
    for (int round = 0; round < search.rounds(); ++round) {
        for (int trial = 0; trial < RowScaleSearch::kTrials; ++trial) {
            const float inverse = search.inverse_scale(round, trial);
            LaneSums lanes{};
            for (std::size_t i = 0; i < columns; ++i) lanes[i % kSumLanes] += clip_error(grid, x[i], inverse);
            search.offer(round, trial, total_of(lanes.data()));
        }
    }
    return search.scale();
}

template <Codec C, std::size_t N>
void choose_grouped_scales(const Grid& grid, std::span<const float> x, const MutableRows& target, float* fitted) {
    float peak = 0;
    for (std::size_t b = 0; b < x.size() / N; ++b) {
        const BlockFit fit = fit_block<C>(grid, block_at<N>(x, b));
        fitted[b] = fit.scale;
        peak = greater(fit.peak, peak);
    }
    *target.row_scales = grouped_row_scale(peak);
    for (std::size_t b = 0; b < x.size() / N; ++b) {
        const I code =
            grouped_scale_code<C>(grid, block_at<N>(x, b), fitted[b], *target.row_scales, target.encoding.scales);
        target.block_scales[b] = static_cast<std::uint8_t>(code);
    }
}

template <Codec C>
void choose_scales(const Grid& grid, std::span<const float> x, const MutableRows& target, Scratch& scratch) {
    if constexpr (is_integer(C)) {
        *target.row_scales = integer_row_scale(target.encoding, x.data(), x.size());
    } else if constexpr (is_grouped(C)) {
        if (target.encoding.block == 16) choose_grouped_scales<C, 16>(grid, x, target, scratch.per_block);
        else choose_grouped_scales<C, 32>(grid, x, target, scratch.per_block);
    } else if constexpr (C == Codec::Mxfp8) {
        for (std::size_t b = 0; b < target.block_scale_count(); ++b) {
            const I code = mxfp8_scale_code(peak_of(block_at<32>(x, b)));
            target.block_scales[b] = static_cast<std::uint8_t>(code);
        }
    } else if constexpr (C == Codec::Nvfp4) {
        for (std::size_t b = 0; b < target.block_scale_count(); ++b) {
            const I code = nvfp4_scale_code(grid, block_at<16>(x, b), target.encoding.scales);
            target.block_scales[b] = static_cast<std::uint8_t>(code);
        }
    } else {
        static_assert(!has_row_scales(C) && !has_block_scales(C), "say how this codec chooses its scales");
    }
}

float row_scale_of(const Rows& row) { return has_row_scales(row.encoding.codec) ? *row.row_scales : 1; }

template <Codec C>
float step_at(const Grid& grid, const Rows& row, std::size_t column) {
    return block_step<C>(grid, has_block_scales(C) ? row.block_scales[column / row.encoding.block] : 0);
}

template <Codec C>
ErrorSums encode_as(std::span<const float> x, const MutableRows& target, Scratch& scratch) {
    const Grid grid = make_grid(target.encoding, target.encoding.levels.data());
    choose_scales<C>(grid, x, target, scratch);
    const Rows row = target.view();
    ErrorSums sums;
    for (std::size_t i = 0; i < x.size(); ++i) {
        const Code code = quantize<C>(grid, x[i], row_scale_of(row), step_at<C>(grid, row, i));
        scratch.codes[i] = static_cast<std::uint8_t>(code.code);
        PartialSums one;
        one.add(x[i], code.value);
        sums.add(one);
    }
    pack_row(target.encoding, scratch.codes, x.size(), target.codes);
    return sums;
}

ErrorSums encode(const Rows& source, const MutableRows& target, Scratch& scratch) {
    const std::span x(scratch.values, source.columns);
    widen(source, target.encoding.rotation, x.data());
#define QL_CALL(C) encode_as<C>(x, target, scratch)
    QL_FOR_QUANTIZED_CODEC(target.encoding.codec, QL_CALL)
#undef QL_CALL
}

template <Codec C>
void decode_as(const Rows& row, float* values, Scratch& scratch) {
    const Grid grid = make_grid(row.encoding, row.encoding.levels.data());
    unpack_row(row.encoding, row.codes, row.columns, scratch.codes);
    for (std::size_t i = 0; i < row.columns; ++i) {
        values[i] = dequantize<C>(grid, scratch.codes[i], row_scale_of(row), step_at<C>(grid, row, i));
    }
    rotate({values, row.columns}, row.encoding.rotation);
}

void decode(const Rows& row, float* values, Scratch& scratch) {
    if (is_dense(row.encoding.codec)) {
        widen(row, values);
        return;
    }
#define QL_CALL(C) decode_as<C>(row, values, scratch)
    QL_FOR_QUANTIZED_CODEC(row.encoding.codec, QL_CALL)
#undef QL_CALL
}

std::uint8_t* bytes_in(BlockWords& words) { return reinterpret_cast<std::uint8_t*>(words.data()); }

ErrorSums encode_blocks(const Rows& source, const MutableRows& target) {
    const BlockLayout& layout = layout_of(target.encoding.block_type);
    const BlockSize size = size_of(target.encoding.block_type);
    std::array<float, kMostBlockWeights> x{};
    ErrorSums sums;
    for (std::size_t i = 0; i < source.count(); i += size.weights) {
        widen({source.encoding, 1, size.weights, source.codes + source.encoding.code_bytes(i)}, x.data());
        BlockWords words{};
        LaneErrors errors{};
        encode_block(layout, target.encoding.scales, x.data(), words, errors);
        std::memcpy(target.codes + target.encoding.code_bytes(i), bytes_in(words) + layout.lead(), size.bytes);
        sums.add({errors.reference_squares, errors.cross_products, errors.error_squares});
    }
    return sums;
}

void decode_blocks(const Rows& rows, float* values) {
    const BlockLayout& layout = layout_of(rows.encoding.block_type);
    const BlockSize size = size_of(rows.encoding.block_type);
    BlockWords words{};
    for (std::size_t i = 0; i < rows.count(); i += size.weights) {
        std::memcpy(bytes_in(words) + layout.lead(), rows.codes + rows.encoding.code_bytes(i), size.bytes);
        decode_block(layout, words, values + i);
    }
}

bool narrow(std::span<const float> values, Codec codec, std::uint8_t* out) {
    bool overflowed = false;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const Code code = codec == Codec::Bf16 ? to_16_bits<Codec::Bf16>(values[i]) : to_16_bits<Codec::F16>(values[i]);
        overflowed |= std::isinf(code.value) && !std::isinf(values[i]);
        std::memcpy(out + (2 * i), &code.code, 2);
    }
    return overflowed;
}

Range range(const Rows& source, bool with_blocks, Scratch& scratch) {
    const std::span x(scratch.values, source.columns);
    widen(source, x.data());
    if (!with_blocks) return {.peak = peak_in(x)};
    Range result;
    for (std::size_t i = 0; i < x.size(); i += 16)
        result.add_block(peak_in(x.subspan(i, std::min<std::size_t>(16, x.size() - i))));
    return result;
}

ErrorSums difference(std::span<const float> reference, const float* candidate) {
    ErrorSums sums;
    for (std::size_t start = 0; start < reference.size(); start += kSumSegment) {
        std::array<PartialSums, kSumLanes> lanes{};
        for (std::size_t i = start; i < std::min(start + kSumSegment, reference.size()); ++i) {
            lanes[i % kSumLanes].add(reference[i], candidate[i]);
        }
        const auto total = [&](float PartialSums::* field) {
            LaneSums values{};
            std::ranges::transform(lanes, values.begin(), field);
            return total_of(values.data());
        };
        sums.add({total(&PartialSums::reference_squares), total(&PartialSums::cross_products),
                  total(&PartialSums::error_squares), std::ranges::max(lanes, {}, &PartialSums::peak).peak});
    }
    return sums;
}

void count(std::span<const float> values, const float* minus, std::uint64_t* bins) {
    for (std::size_t i = 0; i < values.size(); ++i) ++bins[bin_of(minus != nullptr ? values[i] - minus[i] : values[i])];
}

void add_product(const Product& product, float* sums) {
    for (std::size_t row = 0; row < product.rows; ++row) {
        for (std::size_t column = 0; column < product.columns; ++column) {
            float& sum = sums[(row * product.columns) + column];
            for (std::size_t step = 0; step < product.depth; ++step)
                sum += product.left[(row * product.depth) + step] * product.panels[product.place_of(step, column)];
        }
    }
}

// What calibrated_rows.inc asks for, with a single lane.

constexpr std::size_t kLanes = 1;
float load(const float* values) { return *values; }
void store(float value, float* values) { *values = value; }
float sum_of_lanes(float value) { return value; }
float padded_peak(const float* x, std::size_t columns) { return peak_in({x, columns}); }

void load_records(const float* record, std::size_t /*stride*/, std::size_t count, F* lanes) {
    std::copy_n(record, count, lanes);
}
void store_records(const I* lanes, std::size_t count, void* record, std::size_t /*stride*/) {
    std::memcpy(record, lanes, count * sizeof(I));
}

#include "core/compute/calibrated_rows.inc"

/// The midpoint would not do, since `nearer` compares two rounded differences.
float border_between(float lower, float upper) {
    float below = lower;
    float above = upper;
    while (std::nextafter(below, above) < above) {
        const float middle = std::midpoint(below, above);
        if (nearer(middle, 0, lower, upper).code == 0) below = middle;
        else above = middle;
    }
    return below;
}

}  // namespace

void Scratch::reserve(std::size_t columns) {
    const std::size_t padded = round_up(columns, kPadding);
    values = aligned_storage(floats_, padded + (padded / 16));
    per_block = values + padded;
    codes = aligned_storage(bytes_, padded + (padded / 16));
    scale_codes = codes + padded;
}

const std::array<float, 16>& Scratch::borders_of(const Encoding& encoding) {
    if (levels_ == encoding.levels) return borders_;
    levels_ = encoding.levels;
    borders_.fill(std::numeric_limits<float>::infinity());
    for (std::size_t i = 1; i < (std::size_t{1} << encoding.bits); ++i)
        borders_[i] = border_between(levels_[i - 1], levels_[i]);
    return borders_;
}

const Kernels& scalar_kernels() {
    static const Kernels kernels{"scalar", encode,     decode, encode_blocks, decode_blocks,     narrow, rotate,
                                 range,    difference, count,  add_product,   encode_calibrated, weigh};
    return kernels;
}

const Kernels& best_kernels() { return vector_kernels().empty() ? scalar_kernels() : vector_kernels().front(); }

}  // namespace ql::cpu
