#include "core/source/patch.h"

#include "core/base/error.h"
#include "core/compute/multiplier.h"
#include "core/runtime/workspace.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ql {
namespace {

constexpr std::uint64_t kWeightsPerPass = std::uint64_t{1} << 17U;

/// What DoRA multiplies by.
float to_length(float length, double squares) {
    return length / (static_cast<float>(std::sqrt(squares)) + std::numeric_limits<float>::epsilon());
}

double sum_of_squares(std::span<const float> values) {
    double sum = 0;
    for (const double value : values) sum += value * value;
    return sum;
}

class PatchedWeights final : public ComputedWeights {
public:
    PatchedWeights(std::string what, const Tensor& tensor, const Layer& layer, std::vector<PatchPtr> patches)
        : ComputedWeights(std::move(what), tensor.dtype, tensor.count()),
          layer_(layer),
          columns_(row_length(tensor.shape)),
          patches_(std::move(patches)) {}

    void read_exact_values(std::uint64_t first, std::span<float> values) const override {
        if (first % columns_ == 0 && values.size() % columns_ == 0) return read_rows(first / columns_, values);

        std::vector<float> rows(round_up((first % columns_) + values.size(), columns_));
        read_rows(first / columns_, rows);
        std::ranges::copy(std::span(rows).subspan(first % columns_, values.size()), values.begin());
    }

private:
    void read_rows(std::uint64_t first_row, std::span<float> values) const {
        read_padded_rows(layer_, first_row, columns_, values);
        for (const PatchPtr& patch : patches_) patch->apply(layer_, first_row, values);
    }

    const Layer& layer_;
    std::uint64_t columns_;
    std::vector<PatchPtr> patches_;
};

}  // namespace

void read_padded_rows(const Layer& layer, std::uint64_t first_row, std::uint64_t columns, std::span<float> values) {
    const std::uint64_t own_rows = all_rows_of(layer).count;
    const std::uint64_t own_columns = row_length(layer.layout.shape);
    const std::uint64_t count = values.size() / columns;
    if (own_columns == columns && first_row + count <= own_rows)
        return read_layer_values(layer, first_row * columns, values);

    std::ranges::fill(values, 0.0F);
    for (std::uint64_t row = first_row; row < std::min(first_row + count, own_rows); ++row)
        read_layer_values(layer, row * own_columns, values.subspan((row - first_row) * columns, own_columns));
}

Patch::Patch(PatchTerms terms, std::vector<RowRange> rows) : terms_(std::move(terms)), rows_(std::move(rows)) {
    if (!terms_.larger_shape.empty()) {
        require_padding();
        rows_.front().count = terms_.larger_shape[0];
    }

    const Delta& delta = *terms_.delta;
    std::uint64_t total = 0;
    for (const RowRange& range : rows_) total += range.count;
    for (const RowRange& range : rows_) {
        const std::uint64_t columns = row_length(shape_of(*range.layer));
        if (columns > kMaxColumns) fail(ErrorCode::Unsupported, "its rows are longer than {} columns", kMaxColumns);
        if (delta.rows() == total && delta.columns() == columns) continue;
        fail(ErrorCode::Refused, "it is made for a weight of {}, and {} has {}",
             shape_text({delta.rows(), delta.columns()}), range.layer->key(), shape_text(range.layer->layout.shape));
    }
    if (terms_.magnitude != nullptr) require_magnitude();
}

void Patch::require_padding() const {
    const Shape& larger = terms_.larger_shape;
    const Shape& own = rows_.front().layer->layout.shape;
    bool fits = rows_.size() == 1 && !own.empty() && rows_.front().count == own[0] && larger.size() == own.size();
    for (std::size_t axis = 0; fits && axis < own.size(); ++axis)
        fits = axis < 2 ? larger[axis] >= own[axis] && larger[axis] <= kMaxColumns : larger[axis] == own[axis];
    if (!fits) fail(ErrorCode::Refused, "it cannot widen a weight of {} to {}", shape_text(own), shape_text(larger));
}

void Patch::require_magnitude() const {
    const Tensor& magnitude = *terms_.magnitude;
    const Shape shape = shape_of(*rows_.front().layer);
    if (shape.size() < 2 || magnitude.shape.size() != shape.size()) {
        fail(ErrorCode::Refused, "its DoRA magnitudes of {} would be spread wrongly over a weight of {} in ComfyUI",
             shape_text(magnitude.shape), shape_text(shape));
    }
    const std::uint64_t wanted = norms_rows() ? terms_.delta->rows() : shape[1];
    if (magnitude.count() != wanted || magnitude.shape[norms_rows() ? 0 : 1] != wanted)
        fail(ErrorCode::Refused, "its DoRA magnitudes of {} fit neither rows nor columns", shape_text(magnitude.shape));
}

Shape Patch::shape_of(const Layer& layer) const {
    return terms_.larger_shape.empty() ? layer.layout.shape : terms_.larger_shape;
}

void Patch::apply(const Layer& layer, std::uint64_t first_row, std::span<float> values) const {
    const std::uint64_t columns = terms_.delta->columns();
    // ComfyUI swaps the halves of a delta, and not those of its magnitudes.
    const bool is_swapped = rows_.size() == 2 && rows_[0].layer == rows_[1].layer;
    std::uint64_t rows_before = 0;
    for (const RowRange& range : rows_) {
        const std::uint64_t start = std::max(range.first, first_row);
        const std::uint64_t end = std::min(range.first + range.count, first_row + (values.size() / columns));
        if (range.layer == &layer && start < end) {
            const std::uint64_t delta_row = rows_before + (start - range.first);
            change_rows(delta_row, is_swapped ? start : delta_row,
                        values.subspan((start - first_row) * columns, (end - start) * columns));
        }
        rows_before += range.count;
    }
}

void Patch::change_rows(std::uint64_t delta_row, std::uint64_t magnitude_row, std::span<float> values) const {
    if (terms_.replaces) return terms_.delta->compute(delta_row, values);

    const auto delta = std::make_unique_for_overwrite<float[]>(values.size());  // NOLINT(*-avoid-c-arrays)
    terms_.delta->compute(delta_row, {delta.get(), values.size()});
    if (terms_.magnitude == nullptr) {
        const auto scale = static_cast<float>(terms_.strength * terms_.alpha);
        for (std::size_t i = 0; i < values.size(); ++i) values[i] += scale * delta[i];
        return;
    }

    const std::size_t columns = terms_.delta->columns();
    const auto alpha = static_cast<float>(terms_.alpha);
    const auto strength = static_cast<float>(terms_.strength);
    std::vector<float> factors = norms_rows() ? std::vector<float>(columns) : column_factors();
    std::vector<float> lengths(norms_rows() ? values.size() / columns : 0);
    read_finite(*terms_.magnitude, norms_rows() ? magnitude_row : 0, lengths);
    for (std::size_t row = 0; row < values.size() / columns; ++row) {
        const std::span weights = values.subspan(row * columns, columns);
        // ComfyUI takes the length of a row before the change, and that of a column after it.
        if (norms_rows()) std::ranges::fill(factors, to_length(lengths[row], sum_of_squares(weights)));
        for (std::size_t i = 0; i < columns; ++i) {
            const float full = (weights[i] + (alpha * delta[(row * columns) + i])) * factors[i];
            weights[i] += strength * (full - weights[i]);
        }
    }
}

const std::vector<float>& Patch::column_factors() const {
    const std::scoped_lock lock(mutex_);
    if (!column_factors_.empty()) return column_factors_;

    // They outlive the job, so they must not come from a GPU that may yet prove wrong.
    const auto cpu = cpu_backend()->make_worker();
    const Multiplier on_cpu(*cpu);

    const std::size_t columns = terms_.delta->columns();
    const auto alpha = static_cast<float>(terms_.alpha);
    std::vector<double> squares(columns);
    std::vector<float> weights;
    std::vector<float> delta;
    std::uint64_t delta_row = 0;
    for (const RowRange& range : rows_) {
        for (const Slice run : slices_of({range.first, range.count}, divide_up(kWeightsPerPass, columns))) {
            weights.resize(run.count * columns);
            delta.resize(weights.size());
            read_padded_rows(*range.layer, run.first, columns, weights);
            terms_.delta->compute(delta_row, delta);
            delta_row += run.count;
            for (std::size_t start = 0; start < weights.size(); start += columns) {
                for (std::size_t i = 0; i < columns; ++i) {
                    const double changed = weights[start + i] + (alpha * delta[start + i]);
                    squares[i] += changed * changed;
                }
            }
        }
    }

    // In a convolution, the columns of one input channel share a length.
    std::vector<float> lengths(terms_.magnitude->count());
    read_finite(*terms_.magnitude, 0, lengths);
    const std::size_t kernel = columns / lengths.size();
    for (std::size_t channel = 0; channel < lengths.size(); ++channel) {
        double sum = 0;
        for (const double part : std::span(squares).subspan(channel * kernel, kernel)) sum += part;
        column_factors_.insert(column_factors_.end(), kernel, to_length(lengths[channel], sum));
    }
    return column_factors_;
}

Tensor patched_tensor(const Layer& layer, std::vector<PatchPtr> patches, std::string what) {
    const Layer* const only = &layer;
    Tensor tensor{layer.key(), computed_dtype({&only, 1}), patches.front()->shape_of(layer)};
    for (const PatchPtr& patch : patches) {
        if (patch->shape_of(layer) != tensor.shape)
            fail(ErrorCode::Refused, "{} would get two different shapes from one adapter; get another copy", what);
    }
    tensor.source = std::make_shared<const PatchedWeights>(std::move(what), tensor, layer, std::move(patches));
    return tensor;
}

}  // namespace ql
