// The tables of calibrated rounding and of the output error. docs/calibration-method.md derives them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ql {

/// Rows are rounded in spans of this many columns. The tables are padded with zeros to whole spans.
constexpr std::size_t kSpan = 32;
/// Ranks are padded to a multiple of this.
constexpr std::size_t kRankStep = 8;
constexpr std::size_t kMostRank = 288;

/// The second moment of a layer's inputs, as S'S + diag(rest).
struct InputMoment {
    std::size_t rank = 0;
    const float* sketch = nullptr;  ///< [column][rank]: S, transposed.
    const float* rest = nullptr;    ///< [column]
    std::uint64_t serial = 0;       ///< No other tables have it, so a GPU can tell whether it holds these.
};

/// How the errors of a row's earlier columns move its later ones, in the basis in which the row is stored.
struct Feedback {
    std::size_t rank = 0;
    const float* sketch = nullptr;  ///< [column][rank]
    const float* gains = nullptr;   ///< [span][rank][kSpan]: for the errors before the span, projected on the sketch.
    const float* couplings = nullptr;  ///< [column][kSpan]: for that column's error, on those after it in its span.
    const float* costs = nullptr;      ///< [column]: what a squared error there counts for; 1 or more.
    std::uint64_t serial = 0;          ///< As above.
};

}  // namespace ql
