// Takes rows through lane_feedback.inc, kLanes of them at a time. Included by scalar_kernels.cpp, and once per
// instruction set by vector_kernels.cpp, after their own ways to move records in and out of lanes.

/// Up to kLanes rows as f32, padded with zeros in both directions.
class RowTile {
public:
    RowTile(std::vector<float>& memory, std::size_t columns) : stride_(round_up(columns, Scratch::kPadding)) {
        memory.resize(kLanes * stride_);
        values_ = memory.data();
    }

    std::size_t stride() const { return stride_; }
    float* row(std::size_t lane) const { return values_ + (lane * stride_); }

    /// Once the rows have been written.
    void pad(std::size_t rows, std::size_t columns) const {
        for (std::size_t lane = 0; lane < kLanes; ++lane)
            std::fill(row(lane) + (lane < rows ? columns : 0), row(lane) + stride_, 0.0F);
    }

    template <std::size_t N>
    void load(std::size_t column, std::size_t count, Block<N>& lanes) const {
        load_records(values_ + column, stride_ * sizeof(float), count, lanes.data());
    }

private:
    std::size_t stride_;
    float* values_;
};

/// Writes the low bytes of `count` words to each of kLanes rows.
void store_low_bytes(const std::array<I, kSpan>& lanes, std::size_t count, std::uint8_t* rows, std::size_t stride) {
    std::array<std::int32_t, kLanes * kSpan> words;
    store_records(lanes.data(), count, words.data(), kSpan * sizeof(std::int32_t));
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
        for (std::size_t i = 0; i < count; ++i)
            rows[(lane * stride) + i] = static_cast<std::uint8_t>(words[(lane * kSpan) + i]);
    }
}

void add_lane_errors(LaneErrors& errors, ErrorSums& sums) {
    sums.add({sum_of_lanes(errors.reference_squares), sum_of_lanes(errors.cross_products),
              sum_of_lanes(errors.error_squares)});
    errors = {splat(0), splat(0), splat(0)};
}

template <Codec C, std::size_t N>
ErrorSums feed_codes(const RowTile& tile, const MutableRows& target, Scratch& scratch) {
    const Encoding& encoding = target.encoding;
    const Grid grid = make_grid(encoding, encoding.levels.data());
    std::array<float, kLanes> row_scales;
    row_scales.fill(1);
    for (std::size_t lane = 0; lane < target.row_scale_count(); ++lane) {
        const float* x = tile.row(lane);
        row_scales[lane] = target.row_scales[lane] = is_integer(C)
                                                         ? integer_row_scale(encoding, x, target.columns)
                                                         : scalar::grouped_row_scale(padded_peak(x, target.columns));
    }

    const std::size_t stride = tile.stride();
    scratch.tile_codes.resize(2 * kLanes * stride);
    std::uint8_t* codes = scratch.tile_codes.data();
    std::uint8_t* scale_codes = codes + (kLanes * stride);

    Feeder feeder(*encoding.feedback);
    ErrorSums sums;
    LaneErrors errors{splat(0), splat(0), splat(0)};
    // Scales are few, so they leave the lanes together.
    for (std::size_t start = 0; start < target.columns; start += kSpan * N) {
        std::array<I, kSpan> block_scales;
        block_scales.fill(splat_int(0));
        for (std::size_t column = start; column < std::min(target.columns, start + (kSpan * N)); column += kSpan) {
            Block<kSpan> x;
            std::array<I, kSpan> span_codes;
            tile.load(column, kSpan, x);
            round_span<C, N>(grid, encoding.scales, load(row_scales.data()), x.data(), feeder, span_codes.data(),
                             &block_scales[(column - start) / N], errors);
            store_low_bytes(span_codes, kSpan, codes + column, stride);
        }
        store_low_bytes(block_scales, kSpan, scale_codes + (start / N), stride);
        add_lane_errors(errors, sums);
    }

    for (std::size_t lane = 0; lane < target.rows; ++lane) {
        const MutableRows row = target.slice(lane, 1);
        pack_row(encoding, codes + (lane * stride), row.columns, row.codes);
        std::copy_n(scale_codes + (lane * stride), row.block_scale_count(), row.block_scales);
    }
    return sums;
}

ErrorSums feed_blocks(const RowTile& tile, const MutableRows& target) {
    const BlockLayout& layout = layout_of(target.encoding.block_type);
    const std::size_t block_bytes = size_of(target.encoding.block_type).bytes;
    constexpr std::size_t kStride = sizeof(std::int32_t) * kMostBlockWords;

    Feeder feeder(*target.encoding.feedback);
    ErrorSums sums;
    LaneErrors errors{splat(0), splat(0), splat(0)};
    for (std::size_t column = 0; column < target.columns; column += layout.weights) {
        Block<kMostBlockWeights> x;
        tile.load(column, layout.weights, x);
        BlockWords words;
        words.fill(splat_int(0));
        feed_block(layout, target.encoding.scales, x.data(), feeder, words, errors);
        add_lane_errors(errors, sums);

        std::array<std::uint8_t, kLanes * kStride> bytes;
        store_records(words.data(), divide_up<std::size_t>(layout.lead() + block_bytes, 4), bytes.data(), kStride);
        for (std::size_t lane = 0; lane < target.rows; ++lane)
            std::memcpy(target.slice(lane, 1).codes + target.encoding.code_bytes(column),
                        &bytes[(lane * kStride) + layout.lead()], block_bytes);
    }
    return sums;
}

ErrorSums feed_tile(const RowTile& tile, const MutableRows& target, Scratch& scratch) {
    switch (target.encoding.codec) {
        case Codec::Int8: return feed_codes<Codec::Int8, kSpan>(tile, target, scratch);
        case Codec::Int4: return feed_codes<Codec::Int4, kSpan>(tile, target, scratch);
        case Codec::Nvfp4: return feed_codes<Codec::Nvfp4, 16>(tile, target, scratch);
        case Codec::Codebook: return feed_codes<Codec::Codebook, 16>(tile, target, scratch);
        case Codec::Uniform:
            if (target.encoding.block == 16) return feed_codes<Codec::Uniform, 16>(tile, target, scratch);
            return feed_codes<Codec::Uniform, 32>(tile, target, scratch);
        case Codec::Blocks: return feed_blocks(tile, target);
        case Codec::Fp8E4M3:
        case Codec::Fp8E5M2:
        case Codec::Mxfp8:
        case Codec::Bf16:
        case Codec::F16:
        case Codec::F32: break;
    }
    throw std::logic_error("this codec has no calibrated rounding");
}

ErrorSums encode_calibrated(const Rows& source, const MutableRows& target, Scratch& scratch) {
    if (target.encoding.feedback == nullptr) throw std::logic_error("calibrated rounding was given no tables");
    const RowTile tile(scratch.tiles[0], source.columns);
    ErrorSums sums;
    for (std::size_t first = 0; first < source.rows; first += kLanes) {
        const std::size_t count = std::min(kLanes, source.rows - first);
        for (std::size_t lane = 0; lane < count; ++lane)
            widen(source.slice(first + lane, 1), target.encoding.rotation, tile.row(lane));
        tile.pad(count, source.columns);
        sums.merge(feed_tile(tile, target.slice(first, count), scratch));
    }
    return sums;
}

void decode_into(const RowTile& tile, const Rows& rows, Scratch& scratch) {
    for (std::size_t lane = 0; lane < rows.rows; ++lane) {
        if (is_in_blocks(rows.encoding.codec)) decode_blocks(rows.slice(lane, 1), tile.row(lane));
        else decode(rows.slice(lane, 1), tile.row(lane), scratch);
    }
    tile.pad(rows.rows, rows.columns);
}

void weigh(const Rows& reference, const Rows& candidate, const InputMoment& moment, LayerErrors* by_row,
           Scratch& scratch) {
    scratch.reserve(reference.columns);
    const RowTile originals(scratch.tiles[0], reference.columns);
    const RowTile stored(scratch.tiles[1], reference.columns);
    for (std::size_t first = 0; first < reference.rows; first += kLanes) {
        const std::size_t count = std::min(kLanes, reference.rows - first);
        decode_into(originals, reference.slice(first, count), scratch);
        decode_into(stored, candidate.slice(first, count), scratch);

        OutputSquares output(moment);
        OutputSquares error(moment);
        for (std::size_t column = 0; column < reference.columns; column += kSpan) {
            Block<kSpan> x;
            Block<kSpan> y;
            originals.load(column, kSpan, x);
            stored.load(column, kSpan, y);
            for (std::size_t i = 0; i < kSpan; ++i) y[i] = y[i] - x[i];
            output.add_span(x.data(), column);
            error.add_span(y.data(), column);
        }

        std::array<float, kLanes> outputs;
        std::array<float, kLanes> errors;
        store(output.total(), outputs.data());
        store(error.total(), errors.data());
        for (std::size_t lane = 0; lane < count; ++lane) by_row[first + lane].output = {outputs[lane], errors[lane]};
    }
}
