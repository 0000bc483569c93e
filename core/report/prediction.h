// What a calibration adds to the reports: each layer's output error and harm, and the model's predicted error.
#pragma once

#include "core/compare/compare.h"
#include "core/jobs/convert.h"
#include "core/jobs/measure.h"
#include "core/report/table.h"

namespace ql {

class Prediction {
public:
    explicit Prediction(const Calibration& calibration) : has_sensitivities_(calibration.has_sensitivities()) {}

    /// `format` may be null.
    void add(double harm, const Format* format);

    double error() const { return std::sqrt(squares_); }
    bool has_sensitivities() const { return has_sensitivities_; }
    /// The formats among its layers whose inputs get only 4 bits, of which the sum knows nothing.
    const std::vector<std::string>& rough_formats() const { return rough_formats_; }

private:
    bool has_sensitivities_;
    double squares_ = 0;
    std::vector<std::string> rough_formats_;
};

// Each is nothing without a calibration.
std::optional<Prediction> prediction_of(const ConvertResult& result);
/// Of a plan whose layers are among the trials.
std::optional<Prediction> prediction_of(const Plan& plan, std::span<const Trial> trials);
std::optional<Prediction> prediction_of(const Comparison& comparison);

/// The figure in a sentence, with what it leaves out.
std::string prediction_text(const Prediction& prediction);
/// For wherever weight errors are listed without a calibration.
constexpr std::string_view kWeightErrorCaveat =
    "Weight error does not rank the harm that layers do; a calibration does.";

/// Nothing for a layer that has no part in the prediction.
std::optional<double> harm_of(const LayerPair& pair, const PairResult& result, const Calibration& calibration);

void add_output_columns(Table& table);
void add_outputs(Row& row, const std::optional<OutputSums>& output, std::optional<double> harm);

}  // namespace ql
