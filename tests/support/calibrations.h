#pragma once

#include "core/checkpoint/names.h"
#include "tests/support/files.h"

namespace ql::test {

/// Inputs as real layers have them: a few strong directions, and two channels far larger than the rest.
struct MadeInputs {
    explicit MadeInputs(std::size_t columns, std::uint32_t seed = 1);

    /// The relative output error by its definition, in f64.
    double output_error(std::span<const float> reference, std::span<const float> candidate) const;

    std::vector<float> sketch;
    std::vector<float> rest;
    std::vector<float> squares;
};

/// With MadeInputs for each matrix of the model.
Model calibration_for(const Checkpoint& model);
Tensor number_tensor(std::string name, float value);
/// The bytes of a `.dat` with one entry.
std::string old_importance_matrix(const std::string& key, const Tensor& sums);

}  // namespace ql::test
