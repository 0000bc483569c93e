#include "core/report/prediction.h"

#include "core/base/units.h"
#include "core/report/error_columns.h"

#include <algorithm>

namespace ql {

void Prediction::add(double harm, const Format* format) {
    squares_ += harm * harm;
    if (format == nullptr || !format->has_4_bit_inputs || std::ranges::count(rough_formats_, format->name) > 0) return;
    rough_formats_.emplace_back(format->name);
}

std::optional<Prediction> prediction_of(const ConvertResult& result) {
    const Plan& plan = *result.plan;
    if (!plan.calibration) return std::nullopt;
    Prediction prediction(*plan.calibration);
    for (std::size_t i = 0; i < result.layers.size(); ++i) {
        const PlannedLayer& layer = plan.layers[i];
        if (layer.choice.action == Action::Quantize)
            prediction.add(plan.calibration->harm(*layer.source, result.layers[i].errors), layer.choice.format);
    }
    return prediction;
}

std::optional<Prediction> prediction_of(const Plan& plan, std::span<const Trial> trials) {
    if (!plan.calibration) return std::nullopt;
    Prediction prediction(*plan.calibration);
    for (const Trial& trial : trials) {
        if (plan.layers[plan.source->index_of(*trial.layer)].choice.format == trial.format)
            prediction.add(plan.calibration->harm(*trial.layer, trial.errors), trial.format);
    }
    return prediction;
}

std::optional<Prediction> prediction_of(const Comparison& comparison) {
    if (!comparison.calibration) return std::nullopt;
    Prediction prediction(*comparison.calibration);
    for (std::size_t i = 0; i < comparison.results.size(); ++i) {
        const LayerPair& pair = comparison.alignment->pairs[i];
        if (const auto harm = harm_of(pair, comparison.results[i], *comparison.calibration)) {
            prediction.add(*harm, pair.candidate.first_layer().layout.format);
        } else if (!pair.reference.empty() && comparison.calibration->find(pair.reference.first_layer()) != nullptr) {
            // The candidate lacks the layer, or it cannot be read, and then no figure would be true.
            prediction.add(std::nan(""), nullptr);
        }
    }
    return prediction;
}

std::string prediction_text(const Prediction& prediction) {
    if (!std::isfinite(prediction.error()))
        return "No error can be predicted, since some layers are missing or damaged.";
    std::string text =
        prediction.has_sensitivities()
            ? fmt::format("Predicted error of the model's output: {}.", percent_text(prediction.error()))
            : fmt::format(
                  "Predicted error: {}, counting each layer by its size, since the calibration has no sensitivities.",
                  percent_text(prediction.error()));
    if (!prediction.rough_formats().empty()) {
        text += fmt::format(" It leaves out the 4-bit activations of {}, which add an error of their own.",
                            join(prediction.rough_formats(), " and "));
    }
    return text;
}

std::optional<double> harm_of(const LayerPair& pair, const PairResult& result, const Calibration& calibration) {
    if (!result.sums) return std::nullopt;
    const Layer& layer = pair.reference.first_layer();
    const bool is_quantized = layer.layout.quantized || pair.candidate.first_layer().layout.quantized;
    if (!result.output && !is_quantized) return std::nullopt;
    return calibration.harm(layer, {*result.sums, result.output});
}

void add_output_columns(Table& table) {
    table.columns.insert(table.columns.end(), {{"output_rel_l2", "Output error", CellKind::Error, true},
                                               {"harm", "Harm", CellKind::Error, true}});
}

void add_outputs(Row& row, const std::optional<OutputSums>& output, std::optional<double> harm) {
    row.insert(row.end(), {output ? Cell(output->rel_l2()) : Cell(), number_or_empty(harm)});
}

}  // namespace ql
