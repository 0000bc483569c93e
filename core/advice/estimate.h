#pragma once

#include "core/advice/survey.h"

#include <map>
#include <utility>

namespace ql {

/// The relative L2 that each layer of a survey would have in each of its formats. Without a sample, that is the
/// format's usual error.
class ErrorEstimates {
public:
    ErrorEstimates() = default;
    /// Measures some four million weights from all over the model, however large that is.
    ErrorEstimates(const Survey& surveyed, const JobContext& context);

    bool are_sampled() const { return are_sampled_; }
    /// A layer that the sample missed gets the mean of the others.
    double of(const Layer& layer, const Format& format) const;

private:
    bool are_sampled_ = false;
    std::map<std::pair<const Layer*, const Format*>, double> by_layer_;
    std::map<const Format*, double> by_format_;
};

}  // namespace ql
