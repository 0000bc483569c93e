#pragma once

#include "core/jobs/convert.h"

#include <cstdint>
#include <string>

namespace ql {

/// The mean and the worst of some layers' errors.
struct ErrorTotals {
    std::uint64_t layers = 0;
    double sum = 0;
    double worst = -1;
    std::string worst_layer;

    void add(const std::string& layer, const ErrorSums& sums) {
        ++layers;
        sum += sums.rel_l2();
        if (sums.rel_l2() > worst) {
            worst = sums.rel_l2();
            worst_layer = layer;
        }
    }
    double mean() const { return sum / static_cast<double>(layers); }
};

/// Of the layers that were quantized.
ErrorTotals error_totals(const ConvertResult& result);

}  // namespace ql
