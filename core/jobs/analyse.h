#pragma once

#include "core/jobs/measure.h"

namespace ql {

/// Root mean squares along the rows or columns. Long sides are cut into at most kProfilePoints
/// stretches, each standing as its largest.
using Profile = std::vector<float>;
constexpr std::size_t kProfilePoints = 4096;

struct FormatAnalysis {
    const Format* format = nullptr;
    std::uint64_t bytes = 0;
    ErrorSums sums{};
    Histogram errors{};
    double clipped_share = 0;  ///< Weights beyond the largest value that their scale can give.
    Profile by_row{};
    Profile by_column{};
};

/// A close look at one layer.
struct LayerAnalysis {
    bool sampled = false;
    std::uint64_t rows = 0;
    std::uint64_t columns = 0;
    Histogram values;
    std::uint32_t rotation = 0;  ///< The group of `rotated`, or 0 if none fits.
    Histogram rotated;
    std::uint64_t not_finite = 0;
    double rms = 0;
    double kurtosis = 0;  ///< Excess: 0 for a Gaussian.
    double rotated_kurtosis = 0;
    Profile by_row;
    Profile by_column;
    /// Columns whose RMS is over four times the median column's, the largest first.
    std::vector<std::uint64_t> outlier_columns;
    std::vector<FormatAnalysis> formats;

    /// For a layer stored in a format of the table: how often each code occurs, and its scales.
    std::vector<std::uint64_t> code_use;
    bool signed_codes = false;
    Histogram scales;
};

struct AnalysisRequest {
    const Layer* layer = nullptr;
    /// Those that cannot hold the layer are left out.
    std::vector<const Format*> formats{};
    ScaleMode scales = ScaleMode::Standard;
    std::uint32_t rotation = 0;  ///< A plan's group, for the first format; 0 for the default.
    bool sample = false;

    bool operator==(const AnalysisRequest&) const = default;
};

/// Whether a sample would be much quicker than the whole layer.
bool worth_sampling(const Layer& layer);
LayerAnalysis analyse(const Checkpoint& source, const AnalysisRequest& request, const JobContext& context);

}  // namespace ql
