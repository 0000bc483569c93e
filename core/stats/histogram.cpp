#include "core/stats/histogram.h"

#include <algorithm>
#include <limits>

namespace ql {
namespace {

/// The sign is the top bit of a bin's number, so a negative value's bin is this far from its positive twin.
constexpr std::size_t kNegative = kBinCount / 2;
/// The bins of one sign before that of infinity.
constexpr std::size_t kFiniteBins = 0x7F800000U >> kBinShift;

double lower_edge(std::size_t bin) {
    if (bin == kFiniteBins) return std::numeric_limits<float>::max();
    return scalar::from_bits(static_cast<std::int32_t>(bin << kBinShift));
}

/// Shares a bin's count among the steps that it overlaps. `from` and `to` are its edges, measured in steps.
void spread(double weight, double from, double to, std::vector<double>& steps) {
    const auto count = static_cast<double>(steps.size());
    if (weight == 0 || to < 0 || from >= count) return;
    const auto first = static_cast<std::size_t>(std::max(from, 0.0));
    if (to - from < 1e-9) {
        steps[first] += weight;
        return;
    }
    for (auto i = first; i < steps.size() && static_cast<double>(i) < to; ++i) {
        const auto edge = static_cast<double>(i);
        steps[i] += weight * (std::min(to, edge + 1) - std::max(from, edge)) / (to - from);
    }
}

}  // namespace

void Histogram::merge(const Histogram& other) {
    for (std::size_t bin = 0; bin < kBinCount; ++bin) bins_[bin] += other.bins_[bin];
}

std::uint64_t Histogram::total() const {
    std::uint64_t sum = 0;
    for (std::size_t bin = 0; bin < kFiniteBins; ++bin) sum += bins_[bin] + bins_[bin + kNegative];
    return sum;
}

double Histogram::percentile(double share) const {
    double remaining = share * static_cast<double>(total());
    for (std::size_t bin = 0; bin < kFiniteBins; ++bin) {
        const auto here = static_cast<double>(bins_[bin] + bins_[bin + kNegative]);
        if (here > 0 && remaining <= here) {
            // The first bin holds exact zeros, which are common and must not come out as a tiny number.
            if (bin == 0) return 0;
            const double width = lower_edge(bin + 1) - lower_edge(bin);
            return lower_edge(bin) + (width * remaining / here);
        }
        remaining -= here;
    }
    return 0;
}

std::vector<double> Histogram::resampled(double low, double high, std::size_t count) const {
    std::vector<double> steps(count);
    if (!(high > low)) return steps;
    const auto position = [&](double value) { return (value - low) / (high - low) * static_cast<double>(count); };
    for (std::size_t bin = 0; bin < kFiniteBins; ++bin) {
        const double near = lower_edge(bin);
        const double far = lower_edge(bin + 1);
        spread(static_cast<double>(bins_[bin]), position(near), position(far), steps);
        spread(static_cast<double>(bins_[bin + kNegative]), position(-far), position(-near), steps);
    }
    return steps;
}

}  // namespace ql
