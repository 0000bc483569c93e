// Calibrated rounding and the output error, written once for every kind of lane (see lane_floats.inc). Here each lane
// is another row, so the tables of feedback.h are the same for all of them.

using Projection = std::array<F, kMostRank>;

/// sums[o] += values[i] x matrix[i][o], term by term. No fused operations, since these sums decide bytes.
QL_LANE void add_products(const F* values, std::size_t count, const float* matrix, std::size_t sum_count, F* sums) {
    for (std::size_t first = 0; first < sum_count; first += kRankStep) {
        Block<kRankStep> tile;
        QL_UNROLL
        for (std::size_t o = 0; o < kRankStep; ++o) tile[o] = sums[first + o];
        for (std::size_t i = 0; i < count; ++i) {
            const float* factors = matrix + (i * sum_count) + first;
            QL_UNROLL
            for (std::size_t o = 0; o < kRankStep; ++o) tile[o] = tile[o] + (values[i] * splat(factors[o]));
        }
        QL_UNROLL
        for (std::size_t o = 0; o < kRankStep; ++o) sums[first + o] = tile[o];
    }
}

/// What a span adds to a row's mean squared output by the inputs that the sketch does not explain.
QL_LANE F unsketched_squares(const InputMoment& moment, const F* x, std::size_t column) {
    F sum = splat(0);
    QL_UNROLL_ON_GPU
    for (std::size_t i = 0; i < kSpan; ++i) sum = sum + (splat(moment.rest[column + i]) * (x[i] * x[i]));
    return sum;
}

/// The mean squared output of a row, gathered span by span.
class OutputSquares {
public:
    QL_LANE explicit OutputSquares(const InputMoment& moment) : moment_(moment), unsketched_(splat(0)) {
        for (std::size_t j = 0; j < moment.rank; ++j) projection_[j] = splat(0);
    }

    QL_LANE void add_span(const F* x, std::size_t column) {
        add_products(x, kSpan, moment_.sketch + (column * moment_.rank), moment_.rank, projection_.data());
        unsketched_ = unsketched_ + unsketched_squares(moment_, x, column);
    }

    QL_LANE F total() const {
        F sum = unsketched_;
        for (std::size_t j = 0; j < moment_.rank; ++j) sum = sum + (projection_[j] * projection_[j]);
        return sum;
    }

private:
    InputMoment moment_;
    F unsketched_;
    Projection projection_;
};

/// Takes a row from its first column to its last, and says for each what value would best make up for the errors so
/// far. Within a span every column must be settled, in order.
class Feeder {
public:
    QL_LANE explicit Feeder(const Feedback& feedback) : feedback_(feedback) {
        for (std::size_t j = 0; j < feedback.rank; ++j) owed_[j] = splat(0);
    }

    QL_LANE void start_span(const F* x) {
        x_ = x;
        for (std::size_t i = 0; i < kSpan; ++i) wanted_[i] = x[i];
        add_products(owed_.data(), feedback_.rank, feedback_.gains + (column_ * feedback_.rank), kSpan, wanted_.data());
    }

    /// From the span's first column on.
    QL_LANE const F* wanted() const { return wanted_.data(); }
    QL_LANE Weighted costs() const { return {feedback_.costs + column_}; }

    QL_LANE void settle(std::size_t i, F stored) {
        const F residue = wanted_[i] - stored;
        const float* couplings = feedback_.couplings + ((column_ + i) * kSpan);
        for (std::size_t k = i + 1; k < kSpan; ++k) wanted_[k] = wanted_[k] + (residue * splat(couplings[k]));
        errors_[i] = x_[i] - stored;
    }

    QL_LANE void finish_span() {
        add_products(errors_.data(), kSpan, feedback_.sketch + (column_ * feedback_.rank), feedback_.rank,
                     owed_.data());
        column_ += kSpan;
    }

private:
    Feedback feedback_;
    std::size_t column_ = 0;
    const F* x_ = nullptr;
    Block<kSpan> wanted_;
    Block<kSpan> errors_;
    Projection owed_;
};

/// The scale of a block, for the values that are wanted when its turn comes.
template <Codec C, std::size_t N>
QL_LANE I fed_scale_code(const Grid& grid, const Block<N>& wanted, F row_scale, ScaleMode mode, Weighted costs) {
    if constexpr (C == Codec::Nvfp4) return nvfp4_scale_code(grid, wanted, mode, costs);
    else return grouped_scale_code<C>(grid, wanted, fit_block<C>(grid, wanted).scale, row_scale, mode, costs);
}

template <Codec C, std::size_t N>
QL_LANE void round_span(const Grid& grid, ScaleMode mode, F row_scale, const F* x, Feeder& feeder, I* codes,
                        I* scale_codes, LaneErrors& sums) {
    feeder.start_span(x);
    for (std::size_t first = 0; first < kSpan; first += N) {
        I scale_code = splat_int(0);
        if constexpr (has_block_scales(C)) {
            Block<N> block;
            for (std::size_t i = 0; i < N; ++i) block[i] = feeder.wanted()[first + i];
            scale_code = fed_scale_code<C>(grid, block, row_scale, mode, feeder.costs().from(first));
            scale_codes[first / N] = scale_code;
        }

        const F step = block_step<C>(grid, scale_code);
        for (std::size_t i = first; i < first + N; ++i) {
            const Code code = quantize<C>(grid, feeder.wanted()[i], row_scale, step);
            codes[i] = code.code;
            feeder.settle(i, code.value);
            sums.add(x[i], code.value);
        }
    }
    feeder.finish_span();
}

// ggml's block types

/// The levels of a group whose scales are settled.
class GroupGrid {
public:
    QL_LANE GroupGrid(const BlockLayout& layout, const GroupScales& scales)
        : step_(scales.step()),
          inverse_(inverse_or_zero(step_)),
          offset_(scales.offset()),
          lowest_(splat_whole(layout.code.lowest())),
          highest_(splat_whole(layout.code.highest())) {}

    QL_LANE F level_for(F wanted) const { return round_within((wanted + offset_) * inverse_, lowest_, highest_); }
    QL_LANE F value_of(F level) const { return (step_ * level) - offset_; }

private:
    F step_;
    F inverse_;
    F offset_;
    F lowest_;
    F highest_;
};

/// The scales of a type that has one group.
QL_LANE GroupScales fed_small_scales(const BlockLayout& layout, const F* wanted, Weighted costs) {
    static_assert(kSmallBlock == kSpan);
    const F lowest = splat_whole(layout.code.lowest());
    const F highest = splat_whole(layout.code.highest());
    const Effort effort = standard_effort(layout);
    const GroupEstimate estimate = layout.has_min ? estimate_with_min<kSpan>(wanted, highest, effort, costs)
                                                  : estimate_without_min<kSpan>(wanted, lowest, highest, effort, costs);
    // Q8_0 keeps the positive scale of its peak, as in all its files.
    const bool is_8_bits = layout.code.bits == 8;
    const F step = is_8_bits ? magnitude(signed_peak(wanted, kSpan)) / highest : estimate.step;
    return lone_scales(step, splat(0) - estimate.offset);
}

/// Those of a group of a K type, under units that were chosen for the block's own weights.
template <std::size_t N, bool HasMin>
QL_LANE GroupScales fed_group_scales(const BlockLayout& layout, ScaleMode mode, const BlockUnits& units,
                                     const F* wanted, Weighted costs) {
    const GroupFitter<N, HasMin> fitter(layout,
                                        mode == ScaleMode::Search ? search_effort(layout) : standard_effort(layout));
    return fitter.choose(wanted, fitter.estimate(wanted, costs), units, costs).scales;
}

/// Rounds the group that starts at the column `first` of the span.
QL_LANE void round_group(const BlockLayout& layout, const GroupScales& scales, std::size_t first, Feeder& feeder,
                         F* levels) {
    const GroupGrid grid(layout, scales);
    for (std::size_t i = 0; i < layout.group; ++i) {
        levels[i] = grid.level_for(feeder.wanted()[first + i]);
        feeder.settle(first + i, grid.value_of(levels[i]));
    }
}

QL_LANE void feed_small_block(const BlockLayout& layout, const F* x, Feeder& feeder, BlockChoice& choice) {
    feeder.start_span(x);
    const GroupScales scales = fed_small_scales(layout, feeder.wanted(), feeder.costs());
    choice.scales.set_group(0, scales);
    round_group(layout, scales, 0, feeder, choice.levels.data());
    feeder.finish_span();
}

template <std::size_t N, bool HasMin>
QL_LANE void feed_groups(const BlockLayout& layout, ScaleMode mode, const F* x, Feeder& feeder, BlockChoice& choice) {
    const GroupFitter<N, HasMin> fitter(layout, standard_effort(layout));
    BlockExtremes extremes{splat(0), splat(0), splat(0)};
    for (std::size_t first = 0; first < layout.weights; first += N) {
        const GroupEstimate estimate = fitter.estimate(x + first, feeder.costs().from(first));
        extremes.add(estimate.step, estimate.offset);
    }
    const BlockUnits units = fitter.units(extremes, 0);

    for (std::size_t span = 0; span < layout.weights; span += kSpan) {
        feeder.start_span(x + span);
        for (std::size_t first = 0; first < kSpan; first += N) {
            const GroupScales scales =
                fed_group_scales<N, HasMin>(layout, mode, units, feeder.wanted() + first, feeder.costs().from(first));
            choice.scales.set_group((span + first) / N, scales);
            round_group(layout, scales, first, feeder, &choice.levels[span + first]);
        }
        feeder.finish_span();
    }
}

/// As encode_block, for the next block of a row.
QL_LANE void feed_block(const BlockLayout& layout, ScaleMode mode, const F* x, Feeder& feeder, BlockWords& words,
                        LaneErrors& sums) {
    BlockChoice choice;
    if (layout.is_one_group()) feed_small_block(layout, x, feeder, choice);
    else if (!layout.has_min) feed_groups<16, false>(layout, mode, x, feeder, choice);
    else if (layout.group == 16) feed_groups<16, true>(layout, mode, x, feeder, choice);
    else feed_groups<32, true>(layout, mode, x, feeder, choice);
    pack_block(layout, choice.scales, x, choice.levels.data(), words, sums);
}
