// Chooses the scales of the K types for the least squared error, written once for every kind of lane (see
// lane_blocks.inc). ggml minimises a weighted error instead, which is why fewer trials than its own give less.

/// How many scales are tried.
struct Effort {
    int ranges = 0;          ///< For the first estimate of a group.
    float spacing = 0;       ///< Between those, in levels.
    float overshoot = 0.5F;  ///< How far beyond the lowest level a group without a min tries its peak first.
    int reach = 0;           ///< Whole scales and mins on either side of the estimate.
    int rounds = 1;          ///< Of choosing all the groups' scales under other units.
};

QL_LANE Effort standard_effort(const BlockLayout& layout) {
    if (layout.has_min) return {.ranges = 11, .spacing = 0.2F, .reach = 1};
    if (layout.code.bits > 3) return {.ranges = 8, .spacing = 0.5F, .reach = 1};
    return {.ranges = 3, .spacing = 0.625F, .overshoot = 0.25F};
}

QL_LANE Effort search_effort(const BlockLayout& layout) {
    return {.ranges = layout.code.bits > 3 ? 41 : 17, .spacing = 0.125F, .reach = 2, .rounds = 6};
}

/// A later trial must win by more than the rounding of its sums, so that of equal fits the first stays.
constexpr float kClearlyMore = 1 + 0x1p-20F;

/// What a group would have, if any real numbers could be stored.
struct GroupEstimate {
    F step;
    F offset;
    F mean_level;  ///< By which the offset should follow a change of the step.
};

/// Takes the peak to several levels near the lowest, and fits a step to each set of levels by least squares.
template <std::size_t N, class Costs>
QL_LANE GroupEstimate estimate_without_min(const F* x, F lowest, F highest, const Effort& effort, Costs costs) {
    const F inverse_peak = inverse_or_zero(signed_peak(x, N));
    F best = splat(0);
    F most_explained = splat(0);
    for (int trial = 0; trial < effort.ranges; ++trial) {
        const F inverse =
            (lowest + splat((static_cast<float>(trial) * effort.spacing) - effort.overshoot)) * inverse_peak;
        F sum_qq = splat(0);
        F sum_qx = sum_qq;
        QL_UNROLL
        for (std::size_t i = 0; i < N; ++i) {
            const F q = round_within(x[i] * inverse, lowest, highest);
            const F counted = costs.times(i, q);
            sum_qq = costs.add_product(counted, q, sum_qq);
            sum_qx = sum_qx + (counted * x[i]);
        }
        const F step = sum_qx / greater(sum_qq, splat(1));
        const F explained = step * sum_qx;
        const auto better = explained > most_explained;
        best = pick(better, step, best);
        most_explained = pick(better, explained * splat(kClearlyMore), most_explained);
    }
    return {best, splat(0), splat(0)};
}

/// Spreads the levels over several ranges, and fits a line to each set of levels by least squares.
template <std::size_t N, class Costs>
QL_LANE GroupEstimate estimate_with_min(const F* x, F highest, const Effort& effort, Costs costs) {
    // A min cannot be negative, so the lowest level is never above zero.
    F least = splat(0);
    F most = x[0];
    QL_UNROLL_ON_GPU
    for (std::size_t i = 0; i < N; ++i) {
        least = lesser(x[i], least);
        most = greater(x[i], most);
    }
    Block<N> y;
    F sum_y = splat(0);
    F count = sum_y;
    QL_UNROLL_ON_GPU
    for (std::size_t i = 0; i < N; ++i) {
        y[i] = x[i] - least;
        sum_y = sum_y + costs.times(i, y[i]);
        count = count + costs.times(i, splat(1));
    }

    const F inverse_range = inverse_or_zero(most - least);
    GroupEstimate best{(most - least) / highest, splat(0) - least, splat(0)};
    F most_explained = splat(0);
    for (int trial = 0; trial < effort.ranges; ++trial) {
        // The plain range comes first. The others reach beyond the levels or fall short of them, by turns.
        const int turn = (trial + 1) / 2 * (trial % 2 == 0 ? -1 : 1);
        const F extra = splat(static_cast<float>(turn) * effort.spacing);
        const F inverse = (highest + extra) * inverse_range;
        const F shift = extra * splat(-0.375F);
        F sum_q = splat(0);
        F sum_qq = sum_q;
        F sum_qy = sum_q;
        QL_UNROLL_ON_GPU
        for (std::size_t i = 0; i < N; ++i) {
            const F q = round_within((y[i] * inverse) + shift, splat(0), highest);
            const F counted = costs.times(i, q);
            sum_q = sum_q + counted;
            sum_qq = costs.add_product(counted, q, sum_qq);
            sum_qy = sum_qy + (counted * y[i]);
        }

        F slope = ((count * sum_qy) - (sum_q * sum_y)) * inverse_or_zero((count * sum_qq) - (sum_q * sum_q));
        F base = (sum_y - (slope * sum_q)) / count;
        const auto is_above_zero = base + least > splat(0);
        slope = pick(is_above_zero, (sum_qy + (least * sum_q)) * inverse_or_zero(sum_qq), slope);
        base = pick(is_above_zero, splat(0) - least, base);

        // The squares of y, less those of the error.
        const F explained = (slope * ((sum_qy + sum_qy) - (slope * sum_qq))) +
                            (base * ((splat(2) * (sum_y - (slope * sum_q))) - (base * count)));
        const auto better = explained > most_explained;
        most_explained = pick(better, explained * splat(kClearlyMore), most_explained);
        best = {pick(better, slope, best.step), pick(better, splat(0) - (base + least), best.offset),
                pick(better, sum_q / count, best.mean_level)};
    }
    return best;
}

/// The f16 under which `largest` comes to about `most` units, and not to more.
QL_LANE Code unit_for(F largest, F most) {
    const F wanted = largest / most;
    const Code nearest = to_minifloat<Half>(wanted);
    // The smallest f16 values are far apart, and trained weights do get there.
    const auto is_short = magnitude(nearest.value) * splat(1.002F) < lesser(magnitude(wanted), splat(1));
    const I code = pick(is_short, nearest.code + splat_int(1), nearest.code);
    return {code, from_minifloat<Half>(code)};
}

template <class Mask>
QL_LANE BlockUnits pick_units(Mask condition, const BlockUnits& yes, const BlockUnits& no) {
    return {{pick(condition, yes.scale.code, no.scale.code), pick(condition, yes.scale.value, no.scale.value)},
            {pick(condition, yes.min.code, no.min.code), pick(condition, yes.min.value, no.min.value)}};
}

template <class Mask>
QL_LANE void keep_if(Mask better, const BlockScales& other, BlockScales& best, std::size_t groups) {
    best.units = pick_units(better, other.units, best.units);
    for (std::size_t g = 0; g < groups; ++g) {
        best.scales[g] = pick(better, other.scales[g], best.scales[g]);
        best.mins[g] = pick(better, other.mins[g], best.mins[g]);
    }
}

/// The largest step and offset among the estimates of a block's groups, which its units must reach.
struct BlockExtremes {
    F step;
    F offset;
    F size;  ///< Of the step. Clang 19 miscompiles taking it anew, where the step before was a constant zero.

    /// In the order of the groups, starting from zeros.
    QL_LANE void add(F other_step, F other_offset) {
        const auto is_larger = magnitude(other_step) > size;
        step = pick(is_larger, other_step, step);
        size = pick(is_larger, magnitude(other_step), size);
        offset = pick(other_offset > offset, other_offset, offset);
    }
};

struct GroupChoice {
    GroupScales scales;
    F error;  ///< Squared.
};

/// With the levels settled, the error is a parabola in the unit. These sums over the groups find its bottom.
struct UnitPull {
    F pull;
    F weight;

    QL_LANE void add(const UnitPull& other) { *this = {pull + other.pull, weight + other.weight}; }
    QL_LANE Code best_unit(Code unit) const {
        return to_minifloat<Half>(unit.value + (pull * inverse_or_zero(weight)));
    }
};

/// The steps of the search that concern one group of N weights. A CPU takes the groups in turn, and a GPU gives each
/// a thread.
template <std::size_t N, bool HasMin>
class GroupFitter {
public:
    static constexpr std::size_t kGroups = kMostBlockWeights / N;

    QL_LANE GroupFitter(const BlockLayout& layout, const Effort& effort)
        : effort_(effort),
          low_(splat_whole(layout.code.lowest())),
          high_(splat_whole(layout.code.highest())),
          lowest_scale_(splat_whole(layout.scale.lowest())),
          highest_scale_(splat_whole(layout.scale.highest())) {}

    QL_LANE int rounds() const { return effort_.rounds; }

    template <class Costs = Unweighted>
    QL_LANE GroupEstimate estimate(const F* x, Costs costs = {}) const {
        if constexpr (HasMin) return estimate_with_min<N>(x, high_, effort_, costs);
        else return estimate_without_min<N>(x, low_, high_, effort_, costs);
    }

    /// The least that would do in round 0, and larger ones in the later rounds.
    QL_LANE BlockUnits units(const BlockExtremes& extremes, int round) const {
        const F growth = splat(1 + (kUnitGrowth * static_cast<float>(round)));
        return {unit_for(extremes.step * growth, HasMin ? highest_scale_ : lowest_scale_),
                unit_for(extremes.offset * growth, highest_scale_)};
    }

    template <class Costs = Unweighted>
    QL_LANE GroupChoice choose(const F* x, const GroupEstimate& estimate, const BlockUnits& units,
                               Costs costs = {}) const {
        const F wanted = estimate.step * inverse_or_zero(units.scale.value);
        const F start = round_within(wanted, lowest_scale_, highest_scale_);
        if (effort_.reach == 0) return {{units, start, splat(0)}, splat(0)};

        const int min_reach = HasMin ? effort_.reach : 0;
        const F inverse_min_unit = inverse_or_zero(units.min.value);

        F least_error = splat(0x1p127F);
        F best_scale = start;
        F best_min = splat(0);
        for (int change = -effort_.reach; change <= effort_.reach; ++change) {
            const F scale = clamp(start + splat_whole(change), lowest_scale_, highest_scale_);
            const F step = units.scale.value * scale;
            const F inverse = inverse_or_zero(step);
            const F offset = estimate.offset + ((step - estimate.step) * estimate.mean_level);
            const F first_min = round_within(offset * inverse_min_unit, splat(0), highest_scale_);
            for (int shift = -min_reach; shift <= min_reach; ++shift) {
                const F min = clamp(first_min + splat_whole(shift), splat(0), highest_scale_);
                const F error = group_error(x, costs, step, inverse, units.min.value * min);
                const auto better = error < least_error;
                least_error = pick(better, error, least_error);
                best_scale = pick(better, scale, best_scale);
                best_min = pick(better, min, best_min);
            }
        }
        return {{units, best_scale, best_min}, least_error};
    }

    QL_LANE UnitPull round(const F* x, const GroupScales& scales, F* __restrict levels) const {
        const F step = scales.step();
        const F inverse = inverse_or_zero(step);
        const F offset = scales.offset();
        F products = splat(0);
        F squares = products;
        QL_UNROLL
        for (std::size_t i = 0; i < N; ++i) {
            const F y = HasMin ? x[i] + offset : x[i];
            const F level = round_within(y * inverse, low_, high_);
            levels[i] = level;
            products = products + (level * y);
            squares = multiply_add(level, level, squares);
        }
        return {scales.scale * (products - (step * squares)), scales.scale * scales.scale * squares};
    }

private:
    static constexpr float kUnitGrowth = 0.023F;

    template <class Costs>
    QL_LANE F group_error(const F* x, Costs costs, F step, F inverse, F offset) const {
        // Two sums, so that neither waits for the other.
        Block<2> sums{splat(0), splat(0)};
        QL_UNROLL_ON_GPU
        for (std::size_t i = 0; i < N; i += 2) {
            QL_UNROLL
            for (std::size_t k = 0; k < 2; ++k) {
                const F y = HasMin ? x[i + k] + offset : x[i + k];
                const F error = y - (round_within(y * inverse, low_, high_) * step);
                sums[k] = sums[k] + costs.times(i + k, error * error);
            }
        }
        return sums[0] + sums[1];
    }

    Effort effort_;
    F low_;  ///< Of the levels.
    F high_;
    F lowest_scale_;
    F highest_scale_;
};

template <std::size_t N, bool HasMin>
QL_LANE void fit_groups(const GroupFitter<N, HasMin> fitter, const F* x, BlockScales& best, F* levels) {
    constexpr std::size_t kGroups = kMostBlockWeights / N;
    std::array<GroupEstimate, kMostGroups> estimates;
    BlockExtremes extremes{splat(0), splat(0), splat(0)};
    for (std::size_t g = 0; g < kGroups; ++g) {
        estimates[g] = fitter.estimate(x + (g * N));
        extremes.add(estimates[g].step, estimates[g].offset);
    }

    F least_error = splat(0);
    for (int round = 0; round < fitter.rounds(); ++round) {
        const BlockUnits units = fitter.units(extremes, round);
        BlockScales other;
        F error = splat(0);
        for (std::size_t g = 0; g < kGroups; ++g) {
            const GroupChoice choice = fitter.choose(x + (g * N), estimates[g], units);
            (round == 0 ? best : other).set_group(g, choice.scales);
            error = error + choice.error;
        }
        if (round > 0) keep_if(error < least_error, other, best, kGroups);
        least_error = round == 0 ? error : lesser(error, least_error);
    }

    UnitPull pull{splat(0), splat(0)};
    for (std::size_t g = 0; g < kGroups; ++g) pull.add(fitter.round(x + (g * N), best.of_group(g), levels + (g * N)));
    best.units.scale = pull.best_unit(best.units.scale);
}

QL_LANE void fit_block_scales(const BlockLayout& layout, const Effort& effort, const F* x, BlockScales& scales,
                              F* levels) {
    if (!layout.has_min) fit_groups(GroupFitter<16, false>(layout, effort), x, scales, levels);
    else if (layout.group == 16) fit_groups(GroupFitter<16, true>(layout, effort), x, scales, levels);
    else fit_groups(GroupFitter<32, true>(layout, effort), x, scales, levels);
}

/// `sum` with the squared errors of a group added one by one.
QL_LANE F plus_squared_error(F sum, std::size_t count, const GroupScales& scales, const F* x, const F* levels) {
    QL_UNROLL_ON_GPU
    for (std::size_t i = 0; i < count; ++i) {
        const F error = ((scales.step() * levels[i]) - scales.offset()) - x[i];
        sum = sum + (error * error);
    }
    return sum;
}

QL_LANE F squared_error(const BlockLayout& layout, const BlockScales& scales, const F* x, const F* levels) {
    F sum = splat(0);
    for (std::size_t g = 0, i = 0; i < layout.weights; ++g, i += layout.group)
        sum = plus_squared_error(sum, layout.group, scales.of_group(g), x + i, levels + i);
    return sum;
}

/// Room for the work on a block.
struct BlockChoice {
    BlockScales scales;
    std::array<F, kMostBlockWeights> levels;
};

/// A search starts from the standard choice, so that it never does worse.
QL_LANE void choose_block(const BlockLayout& layout, ScaleMode mode, const F* x, std::array<BlockChoice, 2>& choices) {
    if (layout.is_one_group())
        return choices[0].scales.set_group(0, round_small_block(layout, x, choices[0].levels.data()));

    const bool searches = mode == ScaleMode::Search;
    for (std::size_t i = 0; i < (searches ? 2U : 1U); ++i) {
        const Effort effort = i == 0 ? standard_effort(layout) : search_effort(layout);
        fit_block_scales(layout, effort, x, choices[i].scales, choices[i].levels.data());
    }
    if (!searches) return;

    auto& [best, other] = choices;
    const auto better = squared_error(layout, other.scales, x, other.levels.data()) <
                        squared_error(layout, best.scales, x, best.levels.data());
    keep_if(better, other.scales, best.scales, layout.groups());
    for (std::size_t i = 0; i < layout.weights; ++i) best.levels[i] = pick(better, other.levels[i], best.levels[i]);
}

/// The words must be zero.
QL_LANE void encode_block(const BlockLayout& layout, ScaleMode mode, const F* x, BlockWords& words, LaneErrors& sums) {
    std::array<BlockChoice, 2> choices;
    choose_block(layout, mode, x, choices);
    pack_block(layout, choices[0].scales, x, choices[0].levels.data(), words, sums);
}
