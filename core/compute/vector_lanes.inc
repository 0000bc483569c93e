// The lane arithmetic on Highway vectors, and moving data in and out of them.
// Included once per instruction set by vector_kernels.cpp.

using Floats = hn::CappedTag<float, 16>;
using Ints = hn::Rebind<std::int32_t, Floats>;
using Bytes = hn::Rebind<std::uint8_t, Floats>;
using Words = hn::Rebind<std::uint16_t, Floats>;
using F = hn::Vec<Floats>;
using I = hn::Vec<Ints>;

constexpr std::size_t kLanes = hn::MaxLanes(Floats());
/// Work goes in units of 16 columns, which are this many vectors.
constexpr std::size_t kParts = 16 / kLanes;

HWY_INLINE F splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE I splat_int(std::int32_t value) { return hn::Set(Ints(), value); }
HWY_INLINE F magnitude(F value) { return hn::Abs(value); }
HWY_INLINE F multiply_add(F a, F b, F c) { return hn::MulAdd(a, b, c); }
HWY_INLINE I to_int(F value) { return hn::ConvertTo(Ints(), value); }
HWY_INLINE F to_float(I value) { return hn::ConvertTo(Floats(), value); }
HWY_INLINE I bits_of(F value) { return hn::BitCast(Ints(), value); }
HWY_INLINE F from_bits(I bits) { return hn::BitCast(Floats(), bits); }

template <class V>
HWY_INLINE V lesser(V a, V b) {
    return hn::Min(a, b);
}
template <class V>
HWY_INLINE V greater(V a, V b) {
    return hn::Max(a, b);
}
template <class Mask, class V>
HWY_INLINE V pick(Mask condition, V yes, V no) {
    return hn::IfThenElse(hn::RebindMask(hn::DFromV<V>(), condition), yes, no);
}

template <int Bits>
HWY_INLINE I shift_left(I value) {
    return hn::ShiftLeft<Bits>(value);
}
template <int Bits>
HWY_INLINE I shift_right(I value) {
    return hn::BitCast(Ints(), hn::ShiftRight<Bits>(hn::BitCast(hn::RebindToUnsigned<Ints>(), value)));
}

HWY_INLINE I shift_left_by(I value, int bits) { return hn::ShiftLeftSame(value, bits); }
HWY_INLINE I shift_right_by(I value, int bits) {
    return hn::BitCast(Ints(), hn::ShiftRightSame(hn::BitCast(hn::RebindToUnsigned<Ints>(), value), bits));
}

struct Table {
    F first;
    F second;
    const float* entries;
};

HWY_INLINE Table make_table(const float* sixteen) {
    return {hn::LoadU(Floats(), sixteen), hn::LoadU(Floats(), sixteen + (kLanes % 16)), sixteen};
}

HWY_INLINE F look_up(const Table& table, I index) {
    if constexpr (kLanes == 16) {
        return hn::TableLookupLanes(table.first, hn::IndicesFromVec(Floats(), index));
    } else if constexpr (kLanes == 8) {
        const auto lanes = hn::IndicesFromVec(Floats(), index & splat_int(7));
        return pick(index > splat_int(7), hn::TableLookupLanes(table.second, lanes),
                    hn::TableLookupLanes(table.first, lanes));
    } else {
        return hn::GatherIndex(Floats(), table.entries, index);
    }
}

#define QL_LANE HWY_INLINE
#include "core/math/lane_floats.inc"
// The codecs build on the floats.
#include "core/math/lane_codecs.inc"
// The blocks build on both.
#include "core/math/lane_blocks.inc"
// Their search builds on them.
#include "core/math/lane_block_fit.inc"
// Calibrated rounding builds on all the others.
#include "core/math/lane_feedback.inc"
#undef QL_LANE

HWY_INLINE F load(const float* values) { return hn::LoadU(Floats(), values); }
HWY_INLINE void store(F value, float* values) { hn::StoreU(value, Floats(), values); }
HWY_INLINE I load_bytes(const std::uint8_t* bytes) { return hn::PromoteTo(Ints(), hn::LoadU(Bytes(), bytes)); }

HWY_INLINE void store_bytes(I codes, std::uint8_t* bytes) {
    hn::StoreU(hn::TruncateTo(Bytes(), hn::BitCast(hn::RebindToUnsigned<Ints>(), codes)), Bytes(), bytes);
}

HWY_INLINE float largest_lane(F value) { return hn::GetLane(hn::MaxOfLanes(Floats(), value)); }
HWY_INLINE float sum_of_lanes(F value) { return hn::GetLane(hn::SumOfLanes(Floats(), value)); }

/// Sixteen consecutive columns.
using Unit = std::array<F, kParts>;

HWY_INLINE Unit zero_unit() {
    Unit unit;
    QL_UNROLL
    for (std::size_t p = 0; p < kParts; ++p) unit[p] = splat(0);
    return unit;
}

/// `count` columns are left in the row; zeros stand in for any of the 16 beyond those.
template <Codec C>
HWY_INLINE Unit load_unit(const void* elements, std::size_t count) {
    constexpr std::size_t kWidth = C == Codec::F32 ? 4 : 2;
    std::array<float, 16> padded;
    if (HWY_UNLIKELY(count < 16)) {
        padded.fill(0);
        elements = std::memcpy(padded.data(), elements, count * kWidth);
    }
    Unit unit;
    QL_UNROLL
    for (std::size_t p = 0; p < kParts; ++p) {
        const auto* bytes = static_cast<const std::uint8_t*>(elements) + (p * kLanes * kWidth);
        if constexpr (C == Codec::F32) {
            unit[p] = hn::BitCast(Floats(), hn::LoadU(hn::Repartition<std::uint8_t, Floats>(), bytes));
        } else {
            const I codes =
                hn::PromoteTo(Ints(), hn::BitCast(Words(), hn::LoadU(hn::Repartition<std::uint8_t, Words>(), bytes)));
            unit[p] = C == Codec::Bf16 ? from_bf16(codes) : from_minifloat<Half>(codes);
        }
    }
    return unit;
}

HWY_INLINE void store_unit(const Unit& unit, float* values, std::size_t count) {
    std::array<float, 16> padded;
    float* target = HWY_UNLIKELY(count < 16) ? padded.data() : values;
    QL_UNROLL
    for (std::size_t p = 0; p < kParts; ++p) store(unit[p], target + (p * kLanes));
    if (HWY_UNLIKELY(count < 16)) std::memcpy(values, padded.data(), count * sizeof(float));
}

HWY_INLINE float ordered_total(const Unit& unit) {
    LaneSums lanes;
    store_unit(unit, lanes.data(), lanes.size());
    return total_of(lanes.data());
}

/// Loads kLanes consecutive blocks so that each lane holds one of them.
template <std::size_t N>
HWY_INLINE Block<N> load_blocks(const float* values) {
    Block<N> x;
    QL_UNROLL
    for (std::size_t i = 0; i < N; ++i) x[i] = load(values + (i * kLanes));
    QL_UNROLL
    for (std::size_t sorted = 1; sorted < N; sorted *= 2) {
        Block<N> next;
        QL_UNROLL
        for (std::size_t i = 0; i < N / 2; ++i) {
            next[i] = hn::ConcatEven(Floats(), x[(2 * i) + 1], x[2 * i]);
            next[(N / 2) + i] = hn::ConcatOdd(Floats(), x[(2 * i) + 1], x[2 * i]);
        }
        x = next;
    }
    return x;
}

/// The peaks of kLanes consecutive blocks, in fewer shuffles than load_blocks takes.
template <std::size_t N>
HWY_INLINE F block_peaks(const float* values) {
    if constexpr (N == 1) {
        return magnitude(load(values));
    } else {
        const F first = block_peaks<N / 2>(values);
        const F second = block_peaks<N / 2>(values + (N / 2 * kLanes));
        return greater(hn::ConcatEven(Floats(), second, first), hn::ConcatOdd(Floats(), second, first));
    }
}
