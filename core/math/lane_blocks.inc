// The bits of ggml's block types, and the types of 32 weights, written once for every kind of lane (see
// lane_floats.inc). In vector code each lane is another block, so nothing here crosses lanes.

/// The bytes of a block, after those of its lead, four at a time.
using BlockWords = std::array<I, kMostBlockWords>;

/// What multiplies the scales of a block's groups, and their mins.
struct BlockUnits {
    Code scale;
    Code min;
};

/// The scales of one group, as the numbers that they stand for.
struct GroupScales {
    BlockUnits units;
    F scale;
    F min;

    QL_LANE F step() const { return units.scale.value * scale; }
    QL_LANE F offset() const { return units.min.value * min; }
};

/// Those of all the groups of a block.
struct BlockScales {
    BlockUnits units;
    std::array<F, kMostGroups> scales;
    std::array<F, kMostGroups> mins;

    QL_LANE GroupScales of_group(std::size_t g) const { return {units, scales[g], mins[g]}; }
    QL_LANE void set_group(std::size_t g, const GroupScales& group) {
        units = group.units;
        scales[g] = group.scale;
        mins[g] = group.min;
    }
};

/// For the types that have one group.
QL_LANE GroupScales lone_scales(F step, F least) {
    return {{to_minifloat<Half>(step), to_minifloat<Half>(least)}, splat(1), splat(-1)};
}

struct LaneErrors {
    F reference_squares;
    F cross_products;
    F error_squares;

    QL_LANE void add(F x, F stored) {
        const F error = stored - x;
        reference_squares = multiply_add(x, x, reference_squares);
        cross_products = multiply_add(x, error, cross_products);
        error_squares = multiply_add(error, error, error_squares);
    }
};

QL_LANE F splat_whole(int value) { return splat(static_cast<float>(value)); }

QL_LANE F inverse_or_zero(F value) {
    const auto is_zero = value == splat(0);
    return pick(is_zero, splat(0), splat(1) / pick(is_zero, splat(1), value));
}

/// The first of the weights with the largest magnitude.
QL_LANE F signed_peak(const F* x, std::size_t count) {
    F peak = splat(0);
    F largest = peak;
    QL_UNROLL_ON_GPU
    for (std::size_t i = 0; i < count; ++i) {
        const F size = magnitude(x[i]);
        peak = pick(size > largest, x[i], peak);
        largest = greater(size, largest);
    }
    return peak;
}

// Packing

QL_LANE unsigned place_of(const BlockLayout& layout, BitField field) { return field.at + (8 * layout.lead()); }

QL_LANE I bits_from(const BlockWords& words, unsigned place, int mask) {
    return shift_right_by(words[place / 32], static_cast<int>(place % 32)) & splat_int(mask);
}

QL_LANE void merge_bits(BlockWords& words, unsigned index, I bits) { words[index] = words[index] | bits; }

/// `Words` is any type that has merge_bits. On a GPU, several threads fill one block.
template <class Words>
QL_LANE void put_bits(Words& words, unsigned place, int mask, I bits) {
    merge_bits(words, place / 32, shift_left_by(bits & splat_int(mask), static_cast<int>(place % 32)));
}

QL_LANE unsigned place_of_unit(const BlockLayout& layout, unsigned which) {
    return (8 * (layout.lead() + layout.unit_at)) + (16 * which);
}

QL_LANE F get_scale(const BlockLayout& layout, const BlockWords& words, SplitField field) {
    const I low = bits_from(words, place_of(layout, field.low), field.low.mask());
    const I high = bits_from(words, place_of(layout, field.high), field.high.mask());
    const I stored = low | shift_left_by(high, field.low.width);
    return to_float((stored ^ splat_int(layout.scale.flipped())) + splat_int(layout.scale.lowest()));
}

template <class Words>
QL_LANE void put_scale(const BlockLayout& layout, Words& words, SplitField field, F scale) {
    const I stored = (to_int(scale) - splat_int(layout.scale.lowest())) ^ splat_int(layout.scale.flipped());
    put_bits(words, place_of(layout, field.low), field.low.mask(), stored);
    put_bits(words, place_of(layout, field.high), field.high.mask(), shift_right_by(stored, field.low.width));
}

// Codes move as quads: those of four weights in a row, each in a byte of one word. A plane holds a quad's bits in the
// same bytes, but for the top bits of Q5_0 and Q5_1, which lie side by side.

constexpr int in_each_byte(int value) { return static_cast<int>(0x01010101U * static_cast<unsigned>(value)); }

QL_LANE I get_quad(const BlockLayout& layout, const BlockWords& words, SplitField field) {
    const I low = bits_from(words, place_of(layout, field.low), in_each_byte(field.low.mask()));
    if (field.high.width == 0) return low ^ splat_int(in_each_byte(layout.code.flipped()));

    const bool is_side_by_side = layout.high_codes.run == 1;
    I high = bits_from(words, place_of(layout, field.high), is_side_by_side ? 0xF : in_each_byte(field.high.mask()));
    if (is_side_by_side) {
        high = high | shift_left<14>(high);
        high = (high | shift_left<7>(high)) & splat_int(in_each_byte(1));
    }
    return low | shift_left_by(high, field.low.width);
}

template <class Words>
QL_LANE void put_quad(const BlockLayout& layout, Words& words, SplitField field, I quad) {
    put_bits(words, place_of(layout, field.low), in_each_byte(field.low.mask()),
             quad ^ splat_int(in_each_byte(layout.code.flipped())));
    if (field.high.width == 0) return;

    I high = shift_right_by(quad, field.low.width);
    if (layout.high_codes.run != 1)
        return put_bits(words, place_of(layout, field.high), in_each_byte(field.high.mask()), high);
    high = high & splat_int(in_each_byte(1));
    high = high | shift_right<7>(high);
    put_bits(words, place_of(layout, field.high), 0xF, high | shift_right<14>(high));
}

template <class Words>
QL_LANE void pack_units(const BlockLayout& layout, const BlockUnits& units, Words& words) {
    put_bits(words, place_of_unit(layout, 0), 0xFFFF, units.scale.code);
    if (layout.has_min) put_bits(words, place_of_unit(layout, 1), 0xFFFF, units.min.code);
}

/// `x` and `levels` are the `count` of the group `g`.
template <class Words>
QL_LANE void pack_group(const BlockLayout& __restrict layout, std::size_t g, std::size_t count,
                        const GroupScales& scales, const F* x, const F* levels, Words& __restrict words,
                        LaneErrors& sums) {
    if (!layout.is_one_group()) {
        put_scale(layout, words, layout.scales[g], scales.scale);
        if (layout.has_min) put_scale(layout, words, layout.mins[g], scales.min);
    }

    const I bias = splat_int(0x0101 * -layout.code.lowest());
    const F step = scales.step();
    const F shift = splat(0) - scales.offset();
    QL_UNROLL_ON_GPU
    for (std::size_t i = 0; i < count; i += 4) {
        const I first_pair = to_int(multiply_add(levels[i + 1], splat(256), levels[i]));
        const I second_pair = to_int(multiply_add(levels[i + 3], splat(256), levels[i + 2]));
        put_quad(layout, words, layout.quads[((g * count) + i) / 4],
                 (first_pair + bias) | shift_left<16>(second_pair + bias));
        QL_UNROLL
        for (std::size_t k = 0; k < 4; ++k) sums.add(x[i + k], multiply_add(step, levels[i + k], shift));
    }
}

/// Adds the bits of a block to words that are zero, and its errors to the sums.
QL_LANE void pack_block(const BlockLayout& __restrict layout, const BlockScales& scales, const F* x, const F* levels,
                        BlockWords& __restrict words, LaneErrors& sums) {
    pack_units(layout, scales.units, words);
    LaneErrors own = sums;
    for (std::size_t g = 0, i = 0; i < layout.weights; ++g, i += layout.group)
        pack_group(layout, g, layout.group, scales.of_group(g), x + i, levels + i, words, own);
    sums = own;
}

QL_LANE void decode_block(const BlockLayout& __restrict layout, const BlockWords& words, F* __restrict values) {
    const F unit = from_minifloat<Half>(bits_from(words, place_of_unit(layout, 0), 0xFFFF));
    const F min_unit = from_minifloat<Half>(bits_from(words, place_of_unit(layout, 1), layout.has_min ? 0xFFFF : 0));
    const Table uneven = make_table(kUnevenLevels.data());
    const I lowest = splat_int(layout.code.lowest());

    for (std::size_t g = 0, i = 0; i < layout.weights; ++g) {
        F step = unit;
        F offset = layout.has_min ? min_unit * splat(-1) : splat(0);
        if (!layout.is_one_group()) {
            step = unit * get_scale(layout, words, layout.scales[g]);
            if (layout.has_min) offset = min_unit * get_scale(layout, words, layout.mins[g]);
        }
        for (const std::size_t end = i + layout.group; i < end; i += 4) {
            I quad = get_quad(layout, words, layout.quads[i / 4]);
            QL_UNROLL
            for (std::size_t k = 0; k < 4; ++k) {
                const I code = quad & splat_int(0xFF);
                const F level = layout.has_uneven_levels ? look_up(uneven, code) : to_float(code + lowest);
                values[i + k] = (step * level) - offset;
                quad = shift_right<8>(quad);
            }
        }
    }
}

// The types of 32 weights. Their steps are ggml's own, which round against the scale before it is narrowed to f16.

constexpr std::size_t kSmallBlock = 32;

/// Q8_0. Ties go away from zero.
QL_LANE F round_around_zero(const F* x, F* levels) {
    const F scale = magnitude(signed_peak(x, kSmallBlock)) / splat(127);
    const F inverse = inverse_or_zero(scale);
    QL_UNROLL_ON_GPU
    for (std::size_t i = 0; i < kSmallBlock; ++i) {
        const F size = lesser(magnitude(x[i] * inverse), splat(127));
        const F even = round_small(size);
        const F away = pick(size - even == splat(0.5F), even + splat(1), even);
        levels[i] = with_sign(away, bits_of(x[i]) & splat_int(INT32_MIN));
    }
    return scale;
}

/// Q4_0 and Q5_0, which give the peak the lowest level, whatever its sign.
QL_LANE F round_from_peak(NumberType code, const F* x, F* levels) {
    const F lowest = splat_whole(code.lowest());
    const F span = splat_whole(code.highest() - code.lowest());
    const F scale = signed_peak(x, kSmallBlock) / lowest;
    const F inverse = inverse_or_zero(scale);
    const F shift = splat(0.5F) - lowest;
    QL_UNROLL_ON_GPU
    for (std::size_t i = 0; i < kSmallBlock; ++i)
        levels[i] = to_float(to_int(clamp((x[i] * inverse) + shift, splat(0), span))) + lowest;
    return scale;
}

/// Q4_1 and Q5_1.
QL_LANE F round_from_least(NumberType code, const F* x, F* levels, F& least) {
    // Comparing keeps the first of +0 and -0 on every processor.
    least = x[0];
    F most = x[0];
    QL_UNROLL_ON_GPU
    for (std::size_t i = 1; i < kSmallBlock; ++i) {
        least = pick(x[i] < least, x[i], least);
        most = pick(x[i] > most, x[i], most);
    }
    const F span = splat_whole(code.highest());
    const F scale = (most - least) / span;
    const F inverse = inverse_or_zero(scale);
    QL_UNROLL_ON_GPU
    for (std::size_t i = 0; i < kSmallBlock; ++i)
        levels[i] = to_float(to_int(clamp(((x[i] - least) * inverse) + splat(0.5F), splat(0), span)));
    return scale;
}

QL_LANE GroupScales round_small_block(const BlockLayout& layout, const F* x, F* levels) {
    F least = splat(0);
    F scale = least;
    if (layout.has_min) scale = round_from_least(layout.code, x, levels, least);
    else if (layout.code.signing == Signing::Offset) scale = round_from_peak(layout.code, x, levels);
    else scale = round_around_zero(x, levels);
    return lone_scales(scale, least);
}
