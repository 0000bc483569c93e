#include "core/source/delta.h"

#include "core/base/error.h"
#include "core/compute/multiplier.h"
#include "core/container/strided.h"
#include "core/source/factor_cache.h"

#include <algorithm>
#include <cmath>

namespace ql {
namespace {

/// The right factor of a product is loaded in pieces of about this size.
constexpr std::uint64_t kFloatsPerPiece = std::uint64_t{1} << 19U;
/// The factor that follows a convolution's core is needed whole.
constexpr std::uint64_t kMostBehindCore = std::uint64_t{1} << 22U;

std::uint64_t first_side(const Tensor& tensor) { return tensor.shape.empty() ? 1 : tensor.shape[0]; }
std::uint64_t other_sides(const Tensor& tensor) { return row_length(tensor.shape); }

std::vector<float> finite_values(const Tensor& tensor, std::uint64_t first, std::size_t count) {
    std::vector<float> values(count);
    read_finite(tensor, first, values);
    return values;
}

[[noreturn]] void refuse_shapes(const Tensor& first, const Tensor& second) {
    fail(ErrorCode::InvalidFile, "its tensors of the shapes {} and {} do not fit together", shape_text(first.shape),
         shape_text(second.shape));
}

class WholeDelta final : public Delta {
public:
    explicit WholeDelta(const Tensor& tensor) : Delta(first_side(tensor), other_sides(tensor)), tensor_(tensor) {}

    void compute(std::uint64_t first_row, std::span<float> values) const override {
        read_finite(tensor_, first_row * columns(), values);
    }

private:
    const Tensor& tensor_;
};

/// Any of its rows takes a pass over the whole original, which suits the small matrices that need this.
class TransposedDelta final : public Delta {
public:
    explicit TransposedDelta(DeltaPtr original)
        : Delta(original->columns(), original->rows()), original_(std::move(original)) {}

    void compute(std::uint64_t first_row, std::span<float> values) const override {
        std::vector<float> own_column(rows());
        for (std::uint64_t column = 0; column < columns(); ++column) {
            original_->compute(column, own_column);
            for (std::size_t row = 0; row < values.size() / columns(); ++row)
                values[(row * columns()) + column] = own_column[first_row + row];
        }
    }

private:
    DeltaPtr original_;
};

/// left x right, or with a core: the sum over p and q of left[o, p] core[p, q, k] right[q, i], at [o, (i, k)].
class LowRankDelta final : public Delta {
public:
    LowRankDelta(const Tensor& left, const Tensor* core, const Tensor& right)
        : Delta(first_side(left), other_sides(right) * kernel_size(core)), left_(left), core_(core), right_(right) {
        if (other_sides(left) != first_side(core != nullptr ? *core : right)) refuse_shapes(left, right);
        if (core != nullptr && (core->shape.size() < 2 || core->shape[1] != first_side(right)))
            refuse_shapes(*core, right);
        if (core != nullptr && right.count() > kMostBehindCore)
            fail(ErrorCode::Unsupported, "the factor behind its core has more than {} values", kMostBehindCore);
    }

    void compute(std::uint64_t first_row, std::span<float> values) const override {
        // A few rows at a time, since a narrow layer may have a rank far above its width.
        const std::uint64_t rank = other_sides(left_);
        const std::size_t most = std::max<std::uint64_t>(1, kFloatsPerPiece / rank) * columns();
        for (std::size_t done = 0; done < values.size(); done += most)
            compute_rows(first_row + (done / columns()), values.subspan(done, std::min(most, values.size() - done)));
    }

private:
    static std::uint64_t kernel_size(const Tensor* core) {
        return core != nullptr && core->shape.size() >= 2 ? other_sides(*core) / core->shape[1] : 1;
    }

    void compute_rows(std::uint64_t first_row, std::span<float> sums) const {
        const std::size_t count = sums.size() / columns();
        const std::uint64_t rank = other_sides(left_);
        const std::vector<float> left = finite_values(left_, first_row * rank, count * rank);
        const std::uint64_t steps_per_piece =
            std::max<std::uint64_t>(1, kFloatsPerPiece / round_up(columns(), kPanelColumns));

        std::vector<float> left_part;
        for (std::uint64_t step = 0; step < rank; step += steps_per_piece) {
            Product product{.rows = count, .depth = std::min(steps_per_piece, rank - step), .columns = columns()};
            left_part.resize(count * product.depth);
            for (std::size_t row = 0; row < count; ++row)
                std::copy_n(&left[(row * rank) + step], product.depth, &left_part[row * product.depth]);

            const Factor panels = cache_.get(step, [&] { return load_panels(step, product); });
            product.left = left_part.data();
            product.panels = panels->data();
            multiply(product, step == 0 ? SumsStart::AtZero : SumsStart::AsTheyAre, sums);
        }
    }

    std::vector<float> load_panels(std::uint64_t first_step, const Product& product) const {
        const std::vector<float> rows = core_ != nullptr
                                            ? through_core(first_step, product.depth)
                                            : finite_values(right_, first_step * columns(), product.depth * columns());
        std::vector<float> panels(product.depth * round_up(columns(), kPanelColumns));
        for (std::size_t step = 0; step < product.depth; ++step) {
            for (std::size_t column = 0; column < columns(); column += kPanelColumns) {
                std::copy_n(&rows[(step * columns()) + column], std::min(kPanelColumns, columns() - column),
                            &panels[product.place_of(step, column)]);
            }
        }
        return panels;
    }

    std::vector<float> through_core(std::uint64_t first_step, std::size_t steps) const {
        const std::size_t kernel = kernel_size(core_);
        const std::size_t inputs = other_sides(right_);
        const std::vector<float> right = finite_values(right_, 0, right_.count());
        std::vector<float> rows(steps * columns());
        for (std::size_t p = 0; p < steps; ++p) {
            const auto core = finite_values(*core_, (first_step + p) * other_sides(*core_), other_sides(*core_));
            for (std::size_t q = 0; q < first_side(right_); ++q) {
                for (std::size_t column = 0; column < columns(); ++column)
                    rows[(p * columns()) + column] +=
                        core[(q * kernel) + (column % kernel)] * right[(q * inputs) + (column / kernel)];
            }
        }
        return rows;
    }

    Tensor left_;
    const Tensor* core_;
    const Tensor& right_;
    FactorCache cache_;
};

class HadamardDelta final : public Delta {
public:
    HadamardDelta(DeltaPtr first, DeltaPtr second)
        : Delta(first->rows(), first->columns()), first_(std::move(first)), second_(std::move(second)) {
        if (second_->rows() != rows() || second_->columns() != columns())
            fail(ErrorCode::InvalidFile, "its two halves have different shapes");
    }

    void compute(std::uint64_t first_row, std::span<float> values) const override {
        std::vector<float> others(values.size());
        first_->compute(first_row, values);
        second_->compute(first_row, others);
        for (std::size_t i = 0; i < values.size(); ++i) values[i] *= others[i];
    }

private:
    DeltaPtr first_;
    DeltaPtr second_;
};

/// Each element of `outer` stands for a block, which is that element times `inner`.
class KroneckerDelta final : public Delta {
public:
    KroneckerDelta(DeltaPtr outer, DeltaPtr inner)
        : Delta(outer->rows() * inner->rows(), outer->columns() * inner->columns()),
          outer_(std::move(outer)),
          inner_(std::move(inner)) {
        if (rows() / inner_->rows() != outer_->rows() || columns() / inner_->columns() != outer_->columns())
            fail(ErrorCode::InvalidFile, "its two halves are too large for any layer");
    }

    void compute(std::uint64_t first_row, std::span<float> values) const override {
        const std::size_t width = inner_->columns();
        std::vector<float> outer(outer_->columns());
        std::vector<float> inner;
        while (!values.empty()) {
            const std::uint64_t inner_row = first_row % inner_->rows();
            const std::size_t count = std::min(inner_->rows() - inner_row, values.size() / columns());
            inner.resize(count * width);
            outer_->compute(first_row / inner_->rows(), outer);
            inner_->compute(inner_row, inner);

            for (std::size_t row = 0; row < count; ++row) {
                for (const float factor : outer) {
                    for (std::size_t i = 0; i < width; ++i) values[i] = factor * inner[(row * width) + i];
                    values = values.subspan(width);
                }
            }
            first_row += count;
        }
    }

private:
    DeltaPtr outer_;
    DeltaPtr inner_;
};

/// With a core between them, LyCORIS stores the first factor turned.
DeltaPtr lycoris_pair(const Tensor& left, const Tensor* core, const Tensor& right) {
    if (left.shape.size() != 2) refuse_shapes(left, right);
    return std::make_shared<const LowRankDelta>(core != nullptr ? transposed(left) : left, core, right);
}

}  // namespace

void read_finite(const Tensor& tensor, std::uint64_t first, std::span<float> values) {
    tensor.read_floats(first, values);
    if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
    fail(ErrorCode::BadValues,
         "{}: {} holds NaN or infinity; the adapter is damaged or its training failed, so get "
         "another copy",
         tensor.source->name(), tensor.name);
}

DeltaPtr delta_of(const Tensor& whole) { return std::make_shared<const WholeDelta>(whole); }

DeltaPtr transposed(DeltaPtr delta) { return std::make_shared<const TransposedDelta>(std::move(delta)); }

DeltaPtr delta_of_factors(const AdapterModule& module) {
    const auto pair = [&](Slot left, const Tensor* core, Slot right) {
        return lycoris_pair(*module.at(left), core, *module.at(right));
    };
    // Of several kinds for one layer, ComfyUI keeps the one that comes first here.
    if (module.has(Slot::Kron1) || module.has(Slot::Kron1A)) {
        if (module.has(Slot::Kron1) && module.at(Slot::Kron1)->shape.size() != 2)
            fail(ErrorCode::InvalidFile, "its first half is no matrix");
        return std::make_shared<const KroneckerDelta>(
            module.has(Slot::Kron1) ? delta_of(*module.at(Slot::Kron1)) : pair(Slot::Kron1A, nullptr, Slot::Kron1B),
            module.has(Slot::Kron2) ? delta_of(*module.at(Slot::Kron2))
                                    : pair(Slot::Kron2A, module.at(Slot::Kron2Core), Slot::Kron2B));
    }
    if (module.has(Slot::Hada1A)) {
        return std::make_shared<const HadamardDelta>(pair(Slot::Hada1A, module.at(Slot::Hada1Core), Slot::Hada1B),
                                                     pair(Slot::Hada2A, module.at(Slot::Hada2Core), Slot::Hada2B));
    }
    return std::make_shared<const LowRankDelta>(*module.at(Slot::Up), module.at(Slot::Mid), *module.at(Slot::Down));
}

}  // namespace ql
