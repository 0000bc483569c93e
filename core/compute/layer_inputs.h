// What a calibration knows of one layer's inputs, and the tables that the kernels take from it.
#pragma once

#include "core/math/feedback.h"

#include <cstdint>
#include <span>
#include <vector>

namespace ql {

/// Their second moment, in any unit: only ratios are ever taken of it.
class LayerInputs {
public:
    static constexpr std::size_t kMostSketchRows = 256;

    /// `sketch` has whole rows, each as long as `squares`.
    LayerInputs(std::span<const float> squares, std::span<const float> sketch);

    InputMoment moment() const { return {rank_, sketch_.data(), rest_.data(), serial_}; }
    std::size_t columns() const { return columns_; }
    /// The mean of the squares, without the largest few.
    double usual_square() const { return usual_square_; }

private:
    std::size_t columns_;
    std::size_t rank_;
    std::vector<float> sketch_;
    std::vector<float> rest_;
    double usual_square_ = 0;
    std::uint64_t serial_;
};

/// Owns the tables of a Feedback.
class FeedbackTables {
public:
    FeedbackTables(const LayerInputs& inputs, std::uint32_t rotation);
    FeedbackTables(const FeedbackTables&) = delete;
    FeedbackTables& operator=(const FeedbackTables&) = delete;
    ~FeedbackTables() = default;

    const Feedback& feedback() const { return feedback_; }

private:
    void solve(std::size_t rank, std::span<const double> diagonal);

    std::vector<float> sketch_;
    std::vector<float> gains_;
    std::vector<float> couplings_;
    std::vector<float> costs_;
    Feedback feedback_;
};

}  // namespace ql
