#pragma once

#include "core/compute/backend.h"

#include <optional>

// Holding one backend against another on made-up rows: zeros, ties, outliers and a wide range of sizes.
namespace ql {

struct TestCase {
    Codec source = Codec::Bf16;
    Encoding encoding{};
    std::size_t rows = 0;
    std::size_t columns = 0;
    std::uint32_t seed = 1;
};

Rows test_rows(const TestCase& test, RowBuffer& buffer);

/// Equal in every bit, except that any NaN equals any other.
bool same_values(std::span<const float> a, std::span<const float> b);
bool close_sums(const ErrorSums& a, const ErrorSums& b, double tolerance);

/// What `tested` does differently from `trusted`, if anything: encoding, decoding, errors or histograms.
std::optional<std::string> find_disagreement(Worker& tested, Worker& trusted, const TestCase& test);

}  // namespace ql
