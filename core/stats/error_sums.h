#pragma once

#include "core/math/sums.h"

#include <optional>
#include <span>

namespace ql {

/// How far candidate values are from reference values. Mergeable, so that runs can be summed apart.
struct ErrorSums {
    // With x a reference value and e its error, the candidate less x:
    double reference_squares = 0;  ///< The sum of x * x.
    double cross_products = 0;     ///< The sum of x * e.
    double error_squares = 0;      ///< The sum of e * e.
    double max_abs = 0;            ///< The largest |e|.

    /// The sum of (x + e) squared. It is derived, because summing e rather than the candidate keeps small errors exact.
    double candidate_squares() const { return reference_squares + (2 * cross_products) + error_squares; }

    void add(const PartialSums& part) {
        merge({part.reference_squares, part.cross_products, part.error_squares, part.peak});
    }
    void merge(const ErrorSums& other);
    bool operator==(const ErrorSums&) const = default;

    bool finite() const {
        return std::isfinite(reference_squares) && std::isfinite(cross_products) && std::isfinite(error_squares);
    }
    /// False where f32 squares may have overflowed, underflowed or cancelled: use exact_sums then.
    bool trustworthy(std::size_t count) const;

    /// Zero against zero has error 0 and cosine 1.
    double rel_l2() const;
    double cosine() const;
};

/// The mean squared output of a layer under a calibration's inputs, and that of its error.
struct OutputSums {
    double reference_squares = 0;
    double error_squares = 0;

    void merge(const OutputSums& other) {
        *this = {reference_squares + other.reference_squares, error_squares + other.error_squares};
    }
    double rel_l2() const {
        return ErrorSums{.reference_squares = reference_squares, .error_squares = error_squares}.rel_l2();
    }
};

/// All that is measured of a layer in one encoding.
struct LayerErrors {
    ErrorSums sums{};
    std::optional<OutputSums> output{};  ///< If a calibration has the layer.

    void merge(const LayerErrors& other);
    /// The error of its output. Where that is not known, inputs without any structure would give that of the weights.
    double felt_rel_l2() const;
};

/// Slow, and right for values of any size.
ErrorSums exact_sums(std::span<const float> reference, std::span<const float> candidate);

}  // namespace ql
