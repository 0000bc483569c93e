// Each codec's choice of scales and codes, written once for every kind of lane (see lane_floats.inc).
// A Block holds the weights that share a block scale; in vector code each lane is another block.

template <std::size_t N>
using Block = std::array<F, N>;

/// What the squared error of each weight counts for in a search: the same for all,
struct Unweighted {
    QL_LANE static F times(std::size_t /*column*/, F value) { return value; }
    /// For whole numbers.
    QL_LANE static F add_product(F a, F b, F sum) { return multiply_add(a, b, sum); }
    QL_LANE static Unweighted from(std::size_t /*column*/) { return {}; }
};

/// or a factor for each column, of 1 or more.
struct Weighted {
    const float* factors;

    QL_LANE F times(std::size_t column, F value) const { return splat(factors[column]) * value; }
    QL_LANE static F add_product(F a, F b, F sum) { return sum + (a * b); }
    QL_LANE Weighted from(std::size_t column) const { return {factors + column}; }
};

/// The constants of an Encoding, as lanes.
struct Grid {
    F low;  ///< The integer codes or uniform levels run from low to high.
    F high;
    F tensor_scale;
    Table levels;
    I last_bracket;  ///< The code below the highest.
};

/// `levels` is the encoding's table, wherever the caller keeps it.
QL_LANE Grid make_grid(const Encoding& encoding, const float* levels) {
    const int half = 1 << ((encoding.bits < 8 ? encoding.bits : 8) - 1);
    // The published w4a4 recipe leaves out -8, which every comfy-kitchen kernel accepts.
    const bool full_range = encoding.codec == Codec::Int4 && encoding.scales == ScaleMode::Search;
    return {splat(static_cast<float>(full_range ? -half : 1 - half)), splat(static_cast<float>(half - 1)),
            splat(encoding.tensor_scale), make_table(levels), splat_int((2 * half) - 2)};
}

template <std::size_t N>
QL_LANE F peak_of(const Block<N>& x) {
    F peak = splat(0);
    QL_UNROLL
    for (std::size_t i = 0; i < N; ++i) peak = greater(magnitude(x[i]), peak);
    return peak;
}

template <Codec C>
QL_LANE F level_of(const Grid& grid, I code) {
    static_assert(C == Codec::Codebook || C == Codec::Uniform, "say what this codec's levels are");
    if constexpr (C == Codec::Codebook) return look_up(grid.levels, code);
    else return to_float(code) - (grid.high + splat(1));
}

/// The code whose level, with the next one, encloses `x`.
template <Codec C>
QL_LANE I bracket(const Grid& grid, F x) {
    if constexpr (C == Codec::Uniform) {
        return to_int(clamp(x, grid.low, grid.high - splat(1)) + (grid.high + splat(1)));
    } else {
        I code = splat_int(0);
        QL_UNROLL
        for (int step = 8; step > 0; step /= 2) {
            const I probe = code + splat_int(step);
            code = pick(x > look_up(grid.levels, probe), probe, code);
        }
        return lesser(code, grid.last_bracket);
    }
}

/// A tie keeps the lower level. Of two equal levels, the one on the side of `x` wins, as in comfy-kitchen.
QL_LANE Code nearer(F x, I lower_code, F lower, F upper) {
    const auto go_up = upper - x < x - lower;
    return {pick(go_up, lower_code + splat_int(1), lower_code), pick(go_up, upper, lower)};
}

template <Codec C>
QL_LANE F nearest_level(const Grid& grid, F x) {
    if constexpr (C == Codec::Uniform) {
        return round_within(x, grid.low, grid.high);
    } else {
        const I code = bracket<C>(grid, x);
        return nearer(x, code, level_of<C>(grid, code), level_of<C>(grid, code + splat_int(1))).value;
    }
}

/// Rounding a scaled level to int8 is part of the grouped formats.
template <Codec C>
QL_LANE F int8_level(const Grid& grid, I code, F step) {
    return round_within(level_of<C>(grid, code) * step, splat(-127), splat(127));
}

/// `target` is a weight in units of its row's scale.
template <Codec C>
QL_LANE Code nearest_int8_level(const Grid& grid, F target, F step) {
    F inverse = splat(1) / greater(step, splat(0x1p-20F));
    // Several levels may clamp to 127. Beyond it, comfy-kitchen stores the outermost of them.
    if constexpr (C == Codec::Uniform) inverse = pick(magnitude(target) > splat(127), splat(0x1p20F), inverse);
    const I code = bracket<C>(grid, target * inverse);
    return nearer(target, code, int8_level<C>(grid, code, step), int8_level<C>(grid, code + splat_int(1), step));
}

/// How far that level is from `target`, in either direction, in fewer steps than finding its code takes. `within` is
/// the target clamped to int8, so each of the two levels around it can overshoot on one side only.
template <Codec C>
QL_LANE F distance_to_int8_level(const Grid& grid, F target, F within, F step, F inverse_step) {
    const I code = bracket<C>(grid, within * inverse_step);
    const F lower_level = level_of<C>(grid, code);
    const F upper_level = C == Codec::Uniform ? lower_level + splat(1) : level_of<C>(grid, code + splat_int(1));
    const F lower = round_small(greater(lower_level * step, splat(-127)));
    const F upper = round_small(lesser(upper_level * step, splat(127)));
    return lesser(upper - target, target - lower);
}

/// What multiplies the codes of a block, given its stored scale (0 for a codec without one).
template <Codec C>
QL_LANE F block_step(const Grid& grid, I scale_code) {
    static_assert(C == Codec::Mxfp8 || C == Codec::Nvfp4 || is_grouped(C) || !has_block_scales(C),
                  "say how this codec stores its block scales");
    if constexpr (C == Codec::Mxfp8) return from_e8m0(scale_code);
    else if constexpr (C == Codec::Nvfp4) return grid.tensor_scale * from_minifloat<E4M3>(scale_code);
    else if constexpr (is_grouped(C)) return from_minifloat<E4M3>(scale_code);
    else return grid.tensor_scale;
}

/// The code has only its own bits set.
template <Codec C>
QL_LANE Code quantize(const Grid& grid, F x, F row_scale, F step) {
    if constexpr (is_integer(C)) {
        static_assert(C == Codec::Int8 || C == Codec::Int4, "say how wide this codec's integers are");
        const F level = round_within(x / row_scale, grid.low, grid.high);
        return {to_int(level) & splat_int(C == Codec::Int8 ? 0xFF : 0xF), level * row_scale};
    } else if constexpr (is_grouped(C)) {
        const Code nearest = nearest_int8_level<C>(grid, x / row_scale, step);
        return {nearest.code, nearest.value * row_scale};
    } else if constexpr (C == Codec::Nvfp4) {
        const auto live = step > splat(0);
        const Code nearest = to_minifloat<E2M1>(pick(live, x / pick(live, step, splat(1)), splat(0)));
        return {nearest.code, nearest.value * step};
    } else {
        const Code nearest = to_minifloat<FloatOf<C>>(x / step);
        return {nearest.code, nearest.value * step};
    }
}

template <Codec C>
QL_LANE F dequantize(const Grid& grid, I code, F row_scale, F step) {
    if constexpr (is_integer(C)) {
        const I sign = splat_int(C == Codec::Int8 ? 0x80 : 0x8);
        return to_float((code ^ sign) - sign) * row_scale;
    } else if constexpr (is_grouped(C)) {
        // Adding 0 x step keeps a NaN scale visible, which the clamp would hide.
        return (int8_level<C>(grid, code, step) + (splat(0) * step)) * row_scale;
    } else {
        return from_minifloat<FloatOf<C>>(code) * step;
    }
}

/// The squared error of one weight in steps, under a trial row scale.
QL_LANE F clip_error(const Grid& grid, F x, F inverse_scale) {
    const F steps = x * inverse_scale;
    const F error = steps - round_within(steps, grid.low, grid.high);
    return error * error;
}

/// The exponent rounds up, so that no weight is clipped.
QL_LANE I mxfp8_scale_code(F peak) {
    const F ratio = lesser(peak / splat(E4M3::kLargest), splat(0x1p120F));
    return pick(ratio > splat(0x1p-127F), shift_right<23>(bits_of(ratio) + splat_int(0x7FFFFF)), splat_int(0));
}

/// For nvfp4 `x` is in units of the tensor scale, for the grouped codecs in units of the row scale.
template <Codec C, std::size_t N, class Costs>
QL_LANE F block_error(const Grid& grid, const Block<N>& x, I scale_code, Costs costs) {
    const F step = from_minifloat<E4M3>(scale_code);
    const F inverse = splat(1) / greater(step, splat(0x1p-20F));
    F sum = splat(0);
    QL_UNROLL
    for (std::size_t i = 0; i < N; ++i) {
        F error = x[i];
        if constexpr (C == Codec::Nvfp4) error = error - (to_minifloat<E2M1>(x[i] * inverse).value * step);
        else error = distance_to_int8_level<C>(grid, x[i], clamp(x[i], splat(-127), splat(127)), step, inverse);
        sum = sum + costs.times(i, error * error);
    }
    return sum;
}

/// The best of `start` and the E4M3 codes from `below` under it to `above` over it. Ties keep the earlier.
template <Codec C, std::size_t N, class Costs>
QL_LANE I best_neighbour(const Grid& grid, const Block<N>& x, F unit, I start, int below, int above, Costs costs) {
    if (below + above == 0) return start;
    Block<N> scaled;
    QL_UNROLL
    for (std::size_t i = 0; i < N; ++i) scaled[i] = x[i] / unit;
    I best = start;
    F least = splat(0x1p127F);
    for (int trial = 0; trial <= below + above; ++trial) {
        const int offset = trial <= below ? -trial : trial - below;
        const I code = trial == 0
                           ? start
                           : lesser(greater(start + splat_int(offset), splat_int(1)), splat_int(E4M3::kLargestCode));
        const F error = block_error<C>(grid, scaled, code, costs);
        const auto better = error < least;
        best = pick(better, code, best);
        least = pick(better, error, least);
    }
    return best;
}

template <class Costs = Unweighted>
QL_LANE I nvfp4_scale_code(const Grid& grid, const Block<16>& x, ScaleMode mode, Costs costs = {}) {
    const I standard = to_minifloat<E4M3>(peak_of(x) / splat(E2M1::kLargest) / grid.tensor_scale).code;
    // Six codes up maps the peak to 4 rather than 6, where the grid is finer.
    const bool search = mode == ScaleMode::Search;
    return best_neighbour<Codec::Nvfp4>(grid, x, grid.tensor_scale, standard, search ? 2 : 0, search ? 6 : 0, costs);
}

struct BlockFit {
    F scale;
    F peak;  ///< Of the fitted values.
};

template <Codec C>
struct NearestLevel {
    QL_LANE F operator()(const Grid& grid, F x) const { return nearest_level<C>(grid, x); }
};

/// comfy-kitchen's start from the peak, then two rounds of least squares. `nearest` may be a quicker way to the same
/// levels.
template <Codec C, std::size_t N, class Nearest = NearestLevel<C>>
QL_LANE BlockFit fit_block(const Grid& grid, const Block<N>& x, const Nearest& nearest = {}) {
    const F floor = splat(1e-8F);
    F scale = peak_of(x);
    if constexpr (C == Codec::Uniform) scale = scale / grid.high;
    scale = greater(scale, floor);
    for (int round = 0; round < 2; ++round) {
        F product = splat(0);
        F energy = splat(0);
        QL_UNROLL
        for (std::size_t i = 0; i < N; ++i) {
            const F level = nearest(grid, x[i] / scale);
            product = product + (x[i] * level);
            energy = energy + (level * level);
        }
        scale = greater(product / greater(energy, floor), floor);
    }
    // Levels rise with the weights, so only the two extremes can hold the peak.
    F lowest = x[0];
    F highest = x[0];
    QL_UNROLL
    for (std::size_t i = 1; i < N; ++i) {
        lowest = lesser(x[i], lowest);
        highest = greater(x[i], highest);
    }
    const F peak = greater(magnitude(nearest(grid, lowest / scale)), magnitude(nearest(grid, highest / scale)));
    return {scale, peak * scale};
}

QL_LANE F grouped_row_scale(F fitted_peak) { return greater(fitted_peak / splat(127), splat(1e-8F)); }

template <Codec C, std::size_t N, class Costs = Unweighted>
QL_LANE I grouped_scale_code(const Grid& grid, const Block<N>& x, F fitted_scale, F row_scale, ScaleMode mode,
                             Costs costs = {}) {
    const I start = to_minifloat<E4M3>(fitted_scale / row_scale).code;
    if (mode == ScaleMode::Search) return best_neighbour<C>(grid, x, row_scale, start, 3, 5, costs);
    const int reach = C == Codec::Uniform ? 1 : 0;
    return best_neighbour<C>(grid, x, row_scale, start, reach, reach, costs);
}
