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
    for (std::size_t i = 0; i < N; ++i) {
        least = lesser(x[i], least);
        most = greater(x[i], most);
    }
    Block<N> y;
    F sum_y = splat(0);
    F count = sum_y;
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
QL_LANE void keep_if(Mask better, const BlockScales& other, BlockScales& best, std::size_t groups) {
    best.unit = {pick(better, other.unit.code, best.unit.code), pick(better, other.unit.value, best.unit.value)};
    best.min_unit = {pick(better, other.min_unit.code, best.min_unit.code),
                     pick(better, other.min_unit.value, best.min_unit.value)};
    for (std::size_t g = 0; g < groups; ++g) {
        best.scales[g] = pick(better, other.scales[g], best.scales[g]);
        best.mins[g] = pick(better, other.mins[g], best.mins[g]);
    }
}

template <std::size_t N, bool HasMin, class Costs = Unweighted>
class BlockFitter {
public:
    QL_LANE BlockFitter(const BlockLayout& layout, const Effort& effort, const F* x, Costs costs = {})
        : x_(x),
          costs_(costs),
          effort_(effort),
          low_(splat_whole(layout.code.lowest())),
          high_(splat_whole(layout.code.highest())),
          lowest_scale_(splat_whole(layout.scale.lowest())),
          highest_scale_(splat_whole(layout.scale.highest())) {}

    QL_LANE void fit(BlockScales& best, F* levels) {
        estimate_groups();
        F least_error = try_units(1, best);
        for (int round = 1; round < effort_.rounds; ++round) {
            BlockScales other;
            const F error = try_units(1 + (kUnitGrowth * static_cast<float>(round)), other);
            keep_if(error < least_error, other, best, kGroups);
            least_error = lesser(error, least_error);
        }
        round_weights(best, levels);
    }

    // The same in two steps, for groups whose weights change until their turn comes.

    QL_LANE void fit_units(BlockScales& block) {
        estimate_groups();
        set_units(1, block);
    }

    QL_LANE void fit_group(std::size_t g, const F* x, BlockScales& block) const {
        choose_group(g, x, estimate_group(g, x), block);
    }

private:
    static constexpr std::size_t kGroups = kMostBlockWeights / N;
    static constexpr float kUnitGrowth = 0.023F;

    QL_LANE GroupEstimate estimate_group(std::size_t g, const F* x) const {
        if constexpr (HasMin) return estimate_with_min<N>(x, high_, effort_, costs_.from(g * N));
        else return estimate_without_min<N>(x, low_, high_, effort_, costs_.from(g * N));
    }

    QL_LANE void estimate_groups() {
        std::array<F, kGroups> steps;
        largest_offset_ = splat(0);
        for (std::size_t g = 0; g < kGroups; ++g) {
            estimates_[g] = estimate_group(g, x_ + (g * N));
            steps[g] = estimates_[g].step;
            largest_offset_ = pick(estimates_[g].offset > largest_offset_, estimates_[g].offset, largest_offset_);
        }
        largest_step_ = signed_peak(steps.data(), kGroups);
    }

    /// To `growth` times the least that would do.
    QL_LANE void set_units(float growth, BlockScales& block) const {
        block.unit = unit_for(largest_step_ * splat(growth), HasMin ? highest_scale_ : lowest_scale_);
        block.min_unit = unit_for(largest_offset_ * splat(growth), highest_scale_);
    }

    /// Chooses all the scales under such units. Returns the squared error.
    QL_LANE F try_units(float growth, BlockScales& block) const {
        set_units(growth, block);
        F error = splat(0);
        for (std::size_t g = 0; g < kGroups; ++g) error = error + choose_group(g, x_ + (g * N), estimates_[g], block);
        return error;
    }

    QL_LANE F choose_group(std::size_t g, const F* x, const GroupEstimate& estimate, BlockScales& block) const {
        const F wanted = estimate.step * inverse_or_zero(block.unit.value);
        const F start = round_within(wanted, lowest_scale_, highest_scale_);
        block.scales[g] = start;
        block.mins[g] = splat(0);
        if (effort_.reach == 0) return splat(0);

        const int min_reach = HasMin ? effort_.reach : 0;
        const F inverse_min_unit = inverse_or_zero(block.min_unit.value);

        F least_error = splat(0x1p127F);
        F best_scale = start;
        F best_min = splat(0);
        for (int change = -effort_.reach; change <= effort_.reach; ++change) {
            const F scale = clamp(start + splat_whole(change), lowest_scale_, highest_scale_);
            const F step = block.unit.value * scale;
            const F inverse = inverse_or_zero(step);
            const F offset = estimate.offset + ((step - estimate.step) * estimate.mean_level);
            const F first_min = round_within(offset * inverse_min_unit, splat(0), highest_scale_);
            for (int shift = -min_reach; shift <= min_reach; ++shift) {
                const F min = clamp(first_min + splat_whole(shift), splat(0), highest_scale_);
                const F error = group_error(x, costs_.from(g * N), step, inverse, block.min_unit.value * min);
                const auto better = error < least_error;
                least_error = pick(better, error, least_error);
                best_scale = pick(better, scale, best_scale);
                best_min = pick(better, min, best_min);
            }
        }
        block.scales[g] = best_scale;
        block.mins[g] = best_min;
        return least_error;
    }

    QL_LANE F group_error(const F* x, Costs costs, F step, F inverse, F offset) const {
        // Two sums, so that neither waits for the other.
        Block<2> sums{splat(0), splat(0)};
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

    /// With the levels settled the error is a parabola in the unit, so the f16 nearest to its bottom is then taken.
    QL_LANE void round_weights(BlockScales& block, F* __restrict levels) const {
        F pull = splat(0);
        F weight = pull;
        for (std::size_t g = 0; g < kGroups; ++g) {
            const F step = block.step(g);
            const F inverse = inverse_or_zero(step);
            const F offset = block.offset(g);
            F products = splat(0);
            F squares = products;
            QL_UNROLL
            for (std::size_t i = 0; i < N; ++i) {
                const F y = HasMin ? x_[(g * N) + i] + offset : x_[(g * N) + i];
                const F level = round_within(y * inverse, low_, high_);
                levels[(g * N) + i] = level;
                products = products + (level * y);
                squares = multiply_add(level, level, squares);
            }
            pull = pull + (block.scales[g] * (products - (step * squares)));
            weight = weight + (block.scales[g] * block.scales[g] * squares);
        }
        block.unit = to_minifloat<Half>(block.unit.value + (pull * inverse_or_zero(weight)));
    }

    const F* x_;
    Costs costs_;
    Effort effort_;
    F low_;  ///< Of the levels.
    F high_;
    F lowest_scale_;
    F highest_scale_;
    std::array<GroupEstimate, kMostGroups> estimates_;
    F largest_step_;
    F largest_offset_;
};

QL_LANE void fit_block_scales(const BlockLayout& layout, const Effort& effort, const F* x, BlockScales& scales,
                              F* levels) {
    if (!layout.has_min) BlockFitter<16, false>(layout, effort, x).fit(scales, levels);
    else if (layout.group == 16) BlockFitter<16, true>(layout, effort, x).fit(scales, levels);
    else BlockFitter<32, true>(layout, effort, x).fit(scales, levels);
}

QL_LANE F squared_error(const BlockLayout& layout, const BlockScales& scales, const F* x, const F* levels) {
    F sum = splat(0);
    for (std::size_t g = 0, i = 0; i < layout.weights; ++g) {
        for (const std::size_t end = i + layout.group; i < end; ++i) {
            const F error = ((scales.step(g) * levels[i]) - scales.offset(g)) - x[i];
            sum = sum + (error * error);
        }
    }
    return sum;
}

/// Room for the work on a block.
struct BlockChoice {
    BlockScales scales;
    std::array<F, kMostBlockWeights> levels;
};

/// A search starts from the standard choice, so that it never does worse.
QL_LANE void choose_block(const BlockLayout& layout, ScaleMode mode, const F* x, std::array<BlockChoice, 2>& choices) {
    if (layout.is_one_group()) return round_small_block(layout, x, choices[0].scales, choices[0].levels.data());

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
