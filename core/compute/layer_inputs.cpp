// All of this decides bytes, so it is plain arithmetic in one order, and no library's linear algebra.

#include "core/compute/layer_inputs.h"

#include "core/compute/kernels.h"

#include <algorithm>
#include <atomic>
#include <numeric>

namespace ql {
namespace {

constexpr std::size_t kMostOutliers = 16;
static_assert(LayerInputs::kMostSketchRows + kMostOutliers <= kMostRank);
/// Wider costs would cancel in the sums of the searches.
constexpr double kMostCost = 1024;

std::uint64_t next_serial() {
    static std::atomic<std::uint64_t> last = 0;
    return ++last;
}

double mean_of(std::span<const double> values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// The median would not do, since most inputs of an MLP's second layer may be silent.
double mean_without_outliers(std::vector<double> squares) {
    std::ranges::sort(squares);
    return mean_of(std::span(squares).first(squares.size() - std::min(kMostOutliers, squares.size() / 16)));
}

/// A second moment as S'S + diag(rest), with S row by row, while it is made ready for rounding.
struct Moment {
    std::vector<std::vector<float>> sketch;
    std::vector<double> rest;

    explicit Moment(const LayerInputs& inputs) {
        const InputMoment given = inputs.moment();
        rest.assign(given.rest, given.rest + inputs.columns());
        sketch.assign(given.rank, std::vector<float>(rest.size()));
        for (std::size_t k = 0; k < rest.size(); ++k) {
            for (std::size_t j = 0; j < given.rank; ++j) sketch[j][k] = given.sketch[(k * given.rank) + j];
        }
    }

    /// Rotation spreads a channel over its group, where only a row of the sketch can follow it.
    void sketch_outliers() {
        const double mean = mean_of(rest);
        for (std::size_t count = 0; count < kMostOutliers; ++count) {
            const auto largest = std::ranges::max_element(rest);
            if (*largest <= 8 * mean) return;
            sketch.emplace_back(rest.size())[static_cast<std::size_t>(largest - rest.begin())] =
                static_cast<float>(std::sqrt(*largest - mean));
            *largest = mean;
        }
    }

    void rotate(std::uint32_t group) {
        for (std::vector<float>& row : sketch) cpu::best_kernels().rotate(row, group);
        for (std::size_t first = 0; first < rest.size(); first += group) {
            const auto members = std::span(rest).subspan(first, group);
            std::ranges::fill(members, mean_of(members));
        }
    }

    /// Other inputs will differ from the calibration's. The second term guards against a narrow one, whose sketch
    /// explains nearly all and so makes every other direction look free.
    void damp(double usual_square) {
        // Without a sketch no error is passed on, and the squares only steer the scales.
        const double wanted = sketch.empty() ? usual_square / 16 : mean_of(rest) + usual_square;
        const double damping = std::max(wanted, 1e-9);
        for (double& value : rest) value += damping;
    }
};

/// A symmetric matrix that starts as the identity.
class Symmetric {
public:
    explicit Symmetric(std::size_t size) : size_(size), values_(size * size) {
        for (std::size_t i = 0; i < size; ++i) values_[(i * size) + i] = 1;
    }

    void multiply(const float* vector, std::span<double> product) const {
        std::ranges::fill(product, 0);
        for (std::size_t i = 0; i < size_; ++i) {
            const double factor = vector[i];
            for (std::size_t j = 0; j < size_; ++j) product[j] += values_[(i * size_) + j] * factor;
        }
    }

    /// Takes off vv' / divisor.
    void subtract_square(std::span<const double> v, double divisor) {
        for (std::size_t i = 0; i < size_; ++i) {
            const double factor = v[i] / divisor;
            for (std::size_t j = 0; j < size_; ++j) values_[(i * size_) + j] -= v[j] * factor;
        }
    }

private:
    std::size_t size_;
    std::vector<double> values_;
};

double dot(std::span<const double> a, const float* b) { return std::inner_product(a.begin(), a.end(), b, 0.0); }

}  // namespace

LayerInputs::LayerInputs(std::span<const float> squares, std::span<const float> sketch)
    : columns_(squares.size()),
      rank_(round_up(sketch.size() / columns_, kRankStep)),
      sketch_(round_up(columns_, kSpan) * rank_),
      rest_(round_up(columns_, kSpan)),
      serial_(next_serial()) {
    // Another program's sketch may exceed its squares, and the damping must then follow the sketch.
    std::vector<double> sketched(columns_);
    for (std::size_t first = 0; first < sketch.size(); first += columns_) {
        for (std::size_t k = 0; k < columns_; ++k)
            sketched[k] += static_cast<double>(sketch[first + k]) * sketch[first + k];
    }
    std::vector<double> whole(columns_);
    for (std::size_t k = 0; k < columns_; ++k) whole[k] = std::max<double>(squares[k], sketched[k]);

    // With a mean of 1, no sum over them leaves the range of f32 sooner than the weights' own.
    const double mean = mean_of(whole);
    if (mean == 0) return;
    const double root = std::sqrt(mean);
    for (std::size_t k = 0; k < columns_; ++k) {
        for (std::size_t j = 0; j < sketch.size() / columns_; ++j)
            sketch_[(k * rank_) + j] = static_cast<float>(sketch[(j * columns_) + k] / root);
        rest_[k] = static_cast<float>((whole[k] - sketched[k]) / mean);
    }
    usual_square_ = mean_without_outliers(std::move(whole)) / mean;
}

FeedbackTables::FeedbackTables(const LayerInputs& inputs, std::uint32_t rotation) {
    Moment moment(inputs);
    if (rotation != 0) {
        moment.sketch_outliers();
        moment.rotate(rotation);
    }
    moment.damp(inputs.usual_square());

    const std::size_t rank = round_up(moment.sketch.size(), kRankStep);
    const std::size_t padded = round_up(inputs.columns(), kSpan);
    sketch_.resize(padded * rank);
    for (std::size_t k = 0; k < inputs.columns(); ++k) {
        for (std::size_t j = 0; j < moment.sketch.size(); ++j) sketch_[(k * rank) + j] = moment.sketch[j][k];
    }
    moment.rest.resize(padded, moment.rest.back());
    solve(rank, moment.rest);
    feedback_ = {rank, sketch_.data(), gains_.data(), couplings_.data(), costs_.data(), next_serial()};
}

/// From the last column to the first. `inverse` is that of I plus the sum of pp' / d over the columns passed, where p
/// is a column of the sketch and d its diagonal; those are the columns that are still free to make up for an error.
void FeedbackTables::solve(std::size_t rank, std::span<const double> diagonal) {
    gains_.resize(sketch_.size());
    couplings_.resize(diagonal.size() * kSpan);
    std::vector<double> pivots(diagonal.size());
    const auto sketch_at = [&](std::size_t column) { return sketch_.data() + (column * rank); };

    Symmetric inverse(rank);
    std::vector<double> pull(rank);
    for (std::size_t end = diagonal.size(); end > 0; end -= kSpan) {
        const std::size_t first = end - kSpan;
        for (std::size_t k = end; k-- > first;) {
            inverse.multiply(sketch_at(k), pull);
            pivots[k] = diagonal[k] + std::max(dot(pull, sketch_at(k)), 0.0);
            for (std::size_t later = k + 1; later < end; ++later)
                couplings_[(k * kSpan) + later - first] =
                    static_cast<float>(dot(pull, sketch_at(later)) / diagonal[later]);
            inverse.subtract_square(pull, pivots[k]);
        }
        for (std::size_t k = first; k < end; ++k) {
            inverse.multiply(sketch_at(k), pull);
            for (std::size_t j = 0; j < rank; ++j)
                gains_[(first * rank) + (j * kSpan) + k - first] = static_cast<float>(pull[j] / diagonal[k]);
        }
    }

    const double least = std::ranges::min(pivots);
    for (const double pivot : pivots) costs_.push_back(static_cast<float>(std::min(pivot / least, kMostCost)));
}

}  // namespace ql
