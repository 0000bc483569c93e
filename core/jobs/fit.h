#pragma once

#include "core/jobs/knapsack.h"
#include "core/jobs/measure.h"

namespace ql {

/// Each selected layer measured once in each allowed format, from which any size is planned at once.
/// With a calibration the total error is the predicted one. Without, it is the root of the mean squared relative L2,
/// each layer weighted by its weights.
class FitTable {
public:
    FitTable(PlanSources sources, Selection selection, std::span<const Format* const> formats,
             const JobContext& context);

    struct Point {
        std::uint64_t bytes;  ///< Of the whole file, to within its header's padding and digits.
        double error;
    };
    /// From the smallest file to the most exact.
    std::vector<Point> curve() const;

    /// The selection with a pin for every open layer, so that it saves as an ordinary recipe.
    /// Throws with the smallest possible size if the target cannot be reached.
    Selection for_size(std::uint64_t target, const std::stop_token& stop = {}) const;
    /// Per layer the smallest format within the error, else dense. With a calibration, that is the error of its output.
    Selection for_error(double max_rel_l2) const;
    double total_error(const Selection& fitted) const;
    /// The layers that the fit chooses for, and that its errors are about. Pins and rules have settled the others.
    std::size_t open_layer_count() const { return layers_.size(); }
    /// Whether any of those can take the format.
    bool offers(const Format& format) const;
    const PlanSources& sources() const { return sources_; }
    const DeviceUse& device() const { return device_; }

private:
    struct Candidate {
        Pin pin;
        double rel_l2;
    };
    struct OpenLayer {
        const Layer* layer;
        std::vector<Candidate> candidates;
    };

    /// Also takes the format and the cast that the plans settle on into the selection.
    std::vector<Trial> open_trials(std::span<const Format* const> formats, const std::stop_token& stop);
    void add_layer(const Layer& layer, std::span<const Trial> trials);
    Selection selection_for(const std::vector<std::size_t>& choice) const;
    std::uint64_t exact_size(const std::vector<std::size_t>& choice, const std::stop_token& stop) const;
    double error_of_cost(double cost) const;

    PlanSources sources_;
    Selection selection_;
    std::vector<OpenLayer> layers_;
    std::vector<knapsack::Item> items_;  ///< One per open layer, with an option for each of its candidates.
    double weights_ = 0;
    std::uint64_t smallest_size_ = 0;   ///< Of the whole file.
    std::uint64_t smallest_items_ = 0;  ///< The open layers' part of that.
    DeviceUse device_;
};

/// One plan per format, each of which could run.
std::vector<PlanPtr> plans_for(const PlanSources& sources, Selection selection, std::span<const Format* const> formats,
                               const std::stop_token& stop = {});

}  // namespace ql
