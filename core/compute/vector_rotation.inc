// Widening and the ConvRot rotation. Included once per instruction set by vector_kernels.cpp.

/// The vector whose lane i holds column i ^ Distance of the unit's part p.
template <std::size_t Distance>
HWY_INLINE F partner(const Unit& unit, std::size_t p) {
    constexpr int kWithin = Distance % kLanes;
    const F part = unit[p ^ (Distance / kLanes)];
    if constexpr (kWithin == 0) return part;
    else if constexpr (kWithin == 1) return hn::Shuffle2301(part);
    else if constexpr (kWithin == 2) return hn::Shuffle1032(part);
    else if constexpr (kWithin == 3) return hn::Shuffle0123(part);
    else return hn::TableLookupLanes(part, hn::IndicesFromVec(Floats(), hn::Iota(Ints(), 0) ^ splat_int(kWithin)));
}

/// `butterfly` for strides 1 and 4, whose four inputs lie within a unit.
template <std::size_t Stride>
HWY_INLINE Unit butterflies_within(const Unit& x) {
    Unit pairs;
    Unit result;
    QL_UNROLL
    for (std::size_t p = 0; p < kParts; ++p) pairs[p] = x[p] + partner<Stride>(x, p);
    QL_UNROLL
    for (std::size_t p = 0; p < kParts; ++p) {
        result[p] = ((pairs[p] + partner<2 * Stride>(pairs, p)) * splat(0.5F)) - partner<3 * Stride>(x, p);
    }
    return result;
}

HWY_INLINE void butterflies_across(float* x, std::size_t count, std::size_t stride) {
    for (float* start = x; start < x + count; start += 4 * stride) {
        for (float* at = start; at < start + stride; at += kLanes) {
            F a = load(at);
            F b = load(at + stride);
            F c = load(at + (2 * stride));
            F d = load(at + (3 * stride));
            butterfly(a, b, c, d);
            store(a, at);
            store(b, at + stride);
            store(c, at + (2 * stride));
            store(d, at + (3 * stride));
        }
    }
}

/// Goes tile by tile, so that all stages of the rotation meet in the first-level cache.
/// `elements` may be `x` itself.
template <Codec C>
void widen_rotated(const void* elements, std::size_t columns, std::uint32_t group, float* x) {
    constexpr std::size_t kWidth = C == Codec::F32 ? 4 : 2;
    const std::size_t tile = std::max<std::size_t>(1024, group);
    for (std::size_t start = 0; start < columns; start += tile) {
        const std::size_t end = std::min(columns, start + tile);
        for (std::size_t i = start; i < end; i += 16) {
            Unit unit = load_unit<C>(static_cast<const std::uint8_t*>(elements) + (i * kWidth), end - i);
            if (group >= 4) unit = butterflies_within<1>(unit);
            if (group >= 16) unit = butterflies_within<4>(unit);
            store_unit(unit, x + i, end - i);
        }
        for (std::size_t stride = 16; stride < group; stride *= 4) butterflies_across(x + start, end - start, stride);
    }
}

void widen(const Rows& row, std::uint32_t group, float* x) {
    if (row.encoding.codec == Codec::Bf16) widen_rotated<Codec::Bf16>(row.codes, row.columns, group, x);
    else if (row.encoding.codec == Codec::F16) widen_rotated<Codec::F16>(row.codes, row.columns, group, x);
    else widen_rotated<Codec::F32>(row.codes, row.columns, group, x);
}

void rotate(std::span<float> values, std::uint32_t group) {
    if (group > 0) widen_rotated<Codec::F32>(values.data(), values.size(), group, values.data());
}
