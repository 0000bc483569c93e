#pragma once

#include "core/family/alignment.h"
#include "core/runtime/job.h"

namespace ql {

/// A rectangle of a weight matrix.
struct Region {
    std::uint64_t row = 0;
    std::uint64_t column = 0;
    std::uint64_t rows = 0;
    std::uint64_t columns = 0;
    bool operator==(const Region&) const = default;
};

/// What stands for all the weights under one cell of a picture.
struct HeatCell {
    float reference = 0;  ///< Each of these three is the value of the largest magnitude,
    float candidate = 0;  ///< so that a single bad weight shows at any zoom. NaN beats them all.
    float difference = 0;
    std::uint64_t row = 0;  ///< Where the difference is.
    std::uint64_t column = 0;
};

struct HeatMap {
    Region region;
    std::size_t width = 0;
    std::size_t height = 0;
    std::vector<HeatCell> cells;  ///< Row by row.
    float value_peak = 0;         ///< Of the finite cells.
    float difference_peak = 0;

    const HeatCell& cell_at(std::uint64_t row, std::uint64_t column) const;
    const HeatCell& worst() const;
};

/// Reads only the region's rows. The map has at most one cell per weight.
HeatMap heat_map(const LayerPair& pair, Region region, std::size_t width, std::size_t height,
                 const JobContext& context);

struct WeightProbe {
    float value = 0;
    std::string code;  ///< Empty for a dense or foreign layer.
};
WeightProbe probe_weight(const LayerView& view, std::uint64_t row, std::uint64_t column);

struct PairHistograms {
    Histogram reference;
    Histogram candidate;
    Histogram difference;
};
PairHistograms pair_histograms(const LayerPair& pair, const JobContext& context);

}  // namespace ql
