#pragma once

#include "core/compute/backend.h"
#include "core/compute/layer_inputs.h"

#include <optional>

// Holding one backend against another on made-up rows: zeros, ties, outliers and a wide range of sizes.
namespace ql {

struct TestCase {
    Codec source = Codec::Bf16;
    Encoding encoding{};
    std::size_t rows = 0;
    std::size_t columns = 0;
    std::uint32_t seed = 1;
    std::size_t rank = 8;  ///< Of the made-up inputs.
    bool with_output_error = true;
};

Rows test_rows(const TestCase& test, RowBuffer& buffer);

/// Equal in every bit, except that any NaN equals any other.
bool same_values(std::span<const float> a, std::span<const float> b);
bool close_sums(const ErrorSums& a, const ErrorSums& b, double tolerance);

/// Equal in every bit, except that all sums that are not finite are equal.
bool same_errors(const LayerErrors& a, const LayerErrors& b);

/// Made-up inputs for rows of that length, with a sketch of that many rows.
LayerInputs test_inputs(std::size_t columns, std::size_t rank);

/// What `tested` does differently from `trusted`, if anything: encoding, decoding, errors or histograms. Calibrated
/// rounding without tables gets made-up ones.
std::optional<std::string> find_disagreement(Worker& tested, Worker& trusted, const TestCase& test);
/// The same for a product of that size, whose factors are made up.
std::optional<std::string> find_product_disagreement(Worker& tested, Worker& trusted, Product shape);

}  // namespace ql
