#pragma once

#include "core/math/scalar.h"

namespace ql {

/// A comparison sums this many columns in f32 lanes before it adds them to the f64 total.
constexpr std::size_t kSumSegment = 1024;

/// Sums over reference values x and errors e, for a short run.
struct PartialSums {
    float reference_squares = 0;
    float cross_products = 0;
    float error_squares = 0;
    float peak = 0;  ///< The largest |e|.

    QL_PORTABLE void add(float x, float y) {
        const float e = y - x;
        reference_squares += x * x;
        cross_products += x * e;
        error_squares += e * e;
        peak = scalar::greater(scalar::magnitude(e), peak);
    }
};

/// The largest magnitude of some weights, and the least peak among their blocks of 16 that are not all zero.
struct Range {
    float peak = 0;
    float least_block_peak = 0x1p127F;

    QL_PORTABLE void add_block(float block_peak) {
        peak = scalar::greater(block_peak, peak);
        if (block_peak > 0) least_block_peak = scalar::lesser(block_peak, least_block_peak);
    }
    QL_PORTABLE void merge(const Range& other) {
        peak = scalar::greater(other.peak, peak);
        least_block_peak = scalar::lesser(other.least_block_peak, least_block_peak);
    }
};

/// Histograms count by a float's sign, exponent and top five mantissa bits. That needs no range in
/// advance, merges exactly, and resolves any magnitude to 3%.
constexpr int kBinShift = 18;
constexpr std::size_t kBinCount = std::size_t{1} << (32 - kBinShift);

QL_PORTABLE std::uint32_t bin_of(float value) {
    return static_cast<std::uint32_t>(scalar::bits_of(value)) >> kBinShift;
}

}  // namespace ql
