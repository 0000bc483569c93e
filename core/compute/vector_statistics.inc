// Ranges, error sums and histograms. Included once per instruction set by vector_kernels.cpp.

Range range(const Rows& source, bool with_blocks, Scratch& scratch) {
    stage_row(source, 0, scratch);
    Range result{.peak = padded_peak(scratch.values, source.columns)};
    if (!with_blocks) return result;
    F least = splat(result.least_block_peak);
    for (std::size_t i = 0; i < source.columns; i += 16 * kLanes) {
        const F peaks = block_peaks<16>(scratch.values + i);
        least = pick(peaks > splat(0), lesser(peaks, least), least);
    }
    result.least_block_peak = hn::GetLane(hn::MinOfLanes(Floats(), least));
    return result;
}

/// No fused operations: --target-size chooses formats by these sums, so they decide bytes.
ErrorSums difference(std::span<const float> reference, const float* candidate) {
    ErrorSums sums;
    for (std::size_t start = 0; start < reference.size(); start += kSumSegment) {
        const std::size_t end = std::min(start + kSumSegment, reference.size());
        Unit reference_squares = zero_unit();
        Unit cross_products = reference_squares;
        Unit error_squares = reference_squares;
        F peak = splat(0);
        const auto add_unit = [&](std::size_t i, std::size_t count) HWY_ATTR {
            const Unit x = load_unit<Codec::F32>(reference.data() + i, count);
            const Unit y = load_unit<Codec::F32>(candidate + i, count);
            QL_UNROLL
            for (std::size_t p = 0; p < kParts; ++p) {
                const F e = y[p] - x[p];
                reference_squares[p] = reference_squares[p] + (x[p] * x[p]);
                cross_products[p] = cross_products[p] + (x[p] * e);
                error_squares[p] = error_squares[p] + (e * e);
                peak = greater(magnitude(e), peak);
            }
        };
        // The padding of a last, short unit takes a call, which in the loop would push the sums out of their registers.
        std::size_t i = start;
        for (; i + 16 <= end; i += 16) add_unit(i, 16);
        if (i < end) add_unit(i, end - i);
        sums.add({ordered_total(reference_squares), ordered_total(cross_products), ordered_total(error_squares),
                  largest_lane(peak)});
    }
    return sums;
}

void count(std::span<const float> values, const float* minus, std::uint64_t* bins) {
    // Indices go through memory in batches, which is quicker than taking lanes out one by one.
    std::array<std::int32_t, 256> indices;
    const std::size_t whole = values.size() / indices.size() * indices.size();
    for (std::size_t start = 0; start < whole; start += indices.size()) {
        for (std::size_t i = 0; i < indices.size(); i += kLanes) {
            F value = load(values.data() + start + i);
            if (minus != nullptr) value = value - load(minus + start + i);
            hn::StoreU(shift_right<kBinShift>(bits_of(value)), Ints(), indices.data() + i);
        }
        QL_UNROLL
        for (const std::int32_t index : indices) ++bins[index];
    }
    scalar_kernels().count(values.subspan(whole), minus != nullptr ? minus + whole : nullptr, bins);
}
