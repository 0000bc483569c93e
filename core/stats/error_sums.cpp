#include "core/stats/error_sums.h"

#include <algorithm>

namespace ql {

void ErrorSums::merge(const ErrorSums& other) {
    reference_squares += other.reference_squares;
    cross_products += other.cross_products;
    error_squares += other.error_squares;
    max_abs = std::isnan(error_squares) ? error_squares : std::max(max_abs, other.max_abs);
}

bool ErrorSums::trustworthy(std::size_t count) const {
    // Below this mean square, the squares of the errors fall among f32's subnormal numbers.
    const bool large_enough = reference_squares > static_cast<double>(count) * 1e-22;
    // A candidate far smaller than its reference is the difference of nearly equal sums.
    const bool cancels = candidate_squares() <= 1e-3 * reference_squares;
    return finite() && large_enough && !cancels;
}

double ErrorSums::rel_l2() const { return error_squares == 0 ? 0 : std::sqrt(error_squares / reference_squares); }

double ErrorSums::cosine() const {
    if (!finite()) return std::nan("");
    if (error_squares == 0) return 1;
    if (reference_squares == 0 || candidate_squares() <= 0) return 0;

    const double dot_product = reference_squares + cross_products;
    return std::clamp(dot_product / (std::sqrt(reference_squares) * std::sqrt(candidate_squares())), -1.0, 1.0);
}

void LayerErrors::merge(const LayerErrors& other) {
    sums.merge(other.sums);
    if (!other.output) return;
    if (output) output->merge(*other.output);
    else output = other.output;
}

double LayerErrors::felt_rel_l2() const {
    return output && std::isfinite(output->rel_l2()) ? output->rel_l2() : sums.rel_l2();
}

ErrorSums exact_sums(std::span<const float> reference, std::span<const float> candidate) {
    ErrorSums sums;
    for (std::size_t i = 0; i < reference.size(); ++i) {
        const double x = reference[i];
        const double e = candidate[i] - x;
        sums.merge({x * x, x * e, e * e, std::abs(e)});
    }
    return sums;
}

}  // namespace ql
