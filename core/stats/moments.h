#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <span>

namespace ql {

/// Sums of the powers 0 to 4 of some values, from which their variance and kurtosis follow.
/// Weights have a mean near zero, so little cancels.
struct Moments {
    std::array<double, 5> powers{};

    void add(std::span<const float> values) {
        // Separate sums per lane let the compiler use vector instructions.
        constexpr std::size_t kLanes = 8;
        std::array<std::array<double, kLanes>, 4> sums{};
        const auto take = [&](std::size_t lane, double x) {
            sums[0][lane] += x;
            sums[1][lane] += x * x;
            sums[2][lane] += x * x * x;
            sums[3][lane] += (x * x) * (x * x);
        };
        std::size_t i = 0;
        for (; i + kLanes <= values.size(); i += kLanes) {
            for (std::size_t lane = 0; lane < kLanes; ++lane) take(lane, values[i + lane]);
        }
        for (; i < values.size(); ++i) take(0, values[i]);
        powers[0] += static_cast<double>(values.size());
        for (std::size_t p = 0; p < 4; ++p) powers[p + 1] += std::reduce(sums[p].begin(), sums[p].end());
    }

    void merge(const Moments& other) { std::ranges::transform(powers, other.powers, powers.begin(), std::plus()); }
    double count() const { return powers[0]; }
    double mean(std::size_t power) const { return powers[power] / std::max(powers[0], 1.0); }

    /// The excess: 0 for a Gaussian, and large where a few outliers dominate.
    double kurtosis() const {
        const double m = mean(1);
        const double variance = mean(2) - (m * m);
        const double fourth = mean(4) - (4 * m * mean(3)) + (6 * m * m * mean(2)) - (3 * m * m * m * m);
        return variance > 0 ? (fourth / (variance * variance)) - 3 : 0;
    }
};

}  // namespace ql
