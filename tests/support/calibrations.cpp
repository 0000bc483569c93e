#include "tests/support/calibrations.h"

namespace ql::test {

MadeInputs::MadeInputs(std::size_t columns, std::uint32_t seed) : rest(columns, 1) {
    constexpr std::size_t kDirections = 11;
    sketch = gaussian(kDirections * columns, seed);
    for (float& value : sketch) value *= 64;
    rest[3] = rest[columns - 2] = 256;
    squares = rest;
    for (std::size_t i = 0; i < sketch.size(); ++i) squares[i % columns] += sketch[i] * sketch[i];
}

double MadeInputs::output_error(std::span<const float> reference, std::span<const float> candidate) const {
    const std::size_t columns = rest.size();
    const auto output_squares = [&](const std::vector<double>& matrix) {
        double sum = 0;
        for (std::size_t row = 0; row < matrix.size(); row += columns) {
            for (std::size_t k = 0; k < columns; ++k) sum += rest[k] * matrix[row + k] * matrix[row + k];
            for (std::size_t direction = 0; direction < sketch.size(); direction += columns) {
                double along = 0;
                for (std::size_t k = 0; k < columns; ++k) along += sketch[direction + k] * matrix[row + k];
                sum += along * along;
            }
        }
        return sum;
    };
    const std::vector<double> weights(reference.begin(), reference.end());
    std::vector<double> errors = weights;
    for (std::size_t i = 0; i < errors.size(); ++i) errors[i] -= candidate[i];
    return std::sqrt(output_squares(errors) / output_squares(weights));
}

Model calibration_for(const Checkpoint& model) {
    Model calibration{{}, {{kCalibrationKey, "1"}}};
    for (const Layer& layer : model.layers()) {
        if (!layer.is_weight() || layer.layout.shape.size() != 2) continue;
        const std::uint64_t columns = layer.layout.columns;
        const MadeInputs inputs(columns);
        calibration.add(float_tensor(layer.name + ".squares", {columns}, inputs.squares))
            .add(float_tensor(layer.name + ".sketch", {inputs.sketch.size() / columns, columns}, inputs.sketch));
    }
    return calibration;
}

Tensor number_tensor(std::string name, float value) { return float_tensor(std::move(name), {}, {&value, 1}); }

std::string old_importance_matrix(const std::string& key, const Tensor& sums) {
    const auto word = [](std::uint64_t value) {
        return std::string{static_cast<char>(value), static_cast<char>(value >> 8U), 0, 0};
    };
    return word(1) + word(key.size()) + key + word(3) + word(sums.count()) + sums.read_text() + word(3);
}

}  // namespace ql::test
