// Rounding and number formats, written once for every kind of lane.
//
// Included inside a namespace that defines the lane types F (f32) and I (i32), their operations and
// QL_LANE: by scalar.h for the specification and the GPU, and by compute/vector_lanes.inc per instruction
// set. One text with IEEE operations in a fixed order is why all of them store the same bits.

/// A stored code and the value that it decodes to.
struct Code {
    I code;
    F value;
};

QL_LANE F clamp(F value, F low, F high) { return lesser(greater(value, low), high); }

/// Nearest integer, ties to even, for magnitudes under 2^22: the sum has no bits for a fraction.
QL_LANE F round_small(F value) { return (value + splat(0x1.8p23F)) - splat(0x1.8p23F); }

QL_LANE F round_within(F value, F low, F high) { return round_small(clamp(value, low, high)); }

QL_LANE F with_sign(F positive, I sign_bit) { return from_bits(bits_of(positive) | sign_bit); }

/// Nearest value of the type, ties to even, saturating.
template <class Type>
QL_LANE Code to_minifloat(F value) {
    constexpr int kDropped = 23 - Type::kMantissaBits;
    constexpr int kLowestExponent = (128 - Type::kBias) << 23;
    const F size = lesser(magnitude(value), splat(Type::kLargest));
    const I exponent = greater(bits_of(size) & splat_int(0x7F800000), splat_int(kLowestExponent));
    // Adding a power of two whose last place is the type's last place lets the hardware round.
    const F pivot = from_bits(exponent + splat_int(kDropped << 23));
    const F sum = size + pivot;
    const I code = shift_right<kDropped>(exponent - splat_int(kLowestExponent)) + (bits_of(sum) - bits_of(pivot));
    const I sign = bits_of(value) & splat_int(INT32_MIN);
    return {code | shift_right<31 - Type::kSignBit>(sign), with_sign(sum - pivot, sign)};
}

template <class Type>
QL_LANE F from_minifloat(I code) {
    constexpr int kSignMask = 1 << Type::kSignBit;
    constexpr int kFirstNormal = 1 << Type::kMantissaBits;
    constexpr float kSubnormalStep = 1.0F / static_cast<float>(1 << (Type::kBias - 1 + Type::kMantissaBits));
    const I size = code & splat_int(kSignMask - 1);
    const F normal = from_bits(shift_left<23 - Type::kMantissaBits>(size) + splat_int((127 - Type::kBias) << 23));
    F value = pick(size < splat_int(kFirstNormal), to_float(size) * splat(kSubnormalStep), normal);
    if constexpr (Type::kLargestCode < kSignMask - 1) {
        value = pick(size > splat_int(Type::kLargestCode), from_bits(splat_int(0x7FC00000)), value);
    }
    if constexpr (Type::kHasInfinity) {
        value = pick(size == splat_int(Type::kLargestCode + 1), from_bits(splat_int(0x7F800000)), value);
    }
    return with_sign(value, shift_left<31 - Type::kSignBit>(code & splat_int(kSignMask)));
}

QL_LANE F from_bf16(I code) { return from_bits(shift_left<16>(code)); }

/// Narrows as IEEE does: too large a value becomes infinity, and NaN stays NaN.
template <Codec C>
QL_LANE Code to_16_bits(F value) {
    const I size = bits_of(value) & splat_int(INT32_MAX);
    const I sign = shift_right<16>(bits_of(value)) & splat_int(0x8000);
    const auto is_nan = size > splat_int(0x7F800000);
    if constexpr (C == Codec::Bf16) {
        const I number = lesser(size, splat_int(0x7F800000));
        const I rounded = shift_right<16>(number + splat_int(0x7FFF) + (shift_right<16>(number) & splat_int(1)));
        const I code = pick(is_nan, splat_int(0x7FC0), rounded) | sign;
        return {code, from_bf16(code)};
    } else {
        const I rounded =
            pick(magnitude(value) < splat(65520.0F), to_minifloat<Half>(magnitude(value)).code, splat_int(0x7C00));
        const I code = pick(is_nan, splat_int(0x7E00), rounded) | sign;
        return {code, from_minifloat<Half>(code)};
    }
}

QL_LANE F from_e8m0(I code) {
    const F power = pick(code == splat_int(0), splat(0x1p-127F), from_bits(shift_left<23>(code)));
    return pick(code == splat_int(255), from_bits(splat_int(0x7FC00000)), power);
}

/// One radix-4 step of the ConvRot rotation, which is its own inverse. Each output is half the sum
/// less the opposite input; vector and GPU code get the same bits from any order of the two pairs.
QL_LANE void butterfly(F& a, F& b, F& c, F& d) {
    const F half_sum = ((a + b) + (c + d)) * splat(0.5F);
    const F first = a;
    const F second = b;
    a = half_sum - d;
    b = half_sum - c;
    c = half_sum - second;
    d = half_sum - first;
}
