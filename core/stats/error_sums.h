#pragma once

#include "core/math/sums.h"

#include <span>

namespace ql {

/// How far candidate values are from reference values. Mergeable, so that runs can be summed apart.
struct ErrorSums {
    double reference_squares = 0;
    double cross_products = 0;
    double error_squares = 0;
    double max_abs = 0;

    void add(const PartialSums& part) {
        merge({part.reference_squares, part.cross_products, part.error_squares, part.peak});
    }
    void merge(const ErrorSums& other);

    bool finite() const {
        return std::isfinite(reference_squares) && std::isfinite(cross_products) && std::isfinite(error_squares);
    }
    /// False where f32 squares may have overflowed, underflowed or cancelled: use exact_sums then.
    bool trustworthy(std::size_t count) const;

    /// Zero against zero has error 0 and cosine 1.
    double rel_l2() const;
    double cosine() const;
};

/// Slow, and right for values of any size.
ErrorSums exact_sums(std::span<const float> reference, std::span<const float> candidate);

}  // namespace ql
