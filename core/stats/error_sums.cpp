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
    return finite() && reference_squares > static_cast<double>(count) * 1e-22 &&
           reference_squares + (2 * cross_products) + error_squares > 1e-3 * reference_squares;
}

double ErrorSums::rel_l2() const { return error_squares == 0 ? 0 : std::sqrt(error_squares / reference_squares); }

double ErrorSums::cosine() const {
    if (!finite()) return std::nan("");
    if (error_squares == 0) return 1;
    const double candidate_squares = reference_squares + (2 * cross_products) + error_squares;
    if (reference_squares == 0 || candidate_squares <= 0) return 0;
    return std::clamp(
        (reference_squares + cross_products) / (std::sqrt(reference_squares) * std::sqrt(candidate_squares)), -1.0,
        1.0);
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
