// The product of an adapter's factors.
#pragma once

#include <cstddef>

namespace ql {

constexpr std::size_t kPanelColumns = 64;

/// Two matrices to multiply. The right one lies in panels of kPanelColumns, each row by row, so that a panel stays in
/// the first cache. The last panel is padded.
struct Product {
    const float* left = nullptr;
    const float* panels = nullptr;
    std::size_t rows = 0;
    std::size_t depth = 0;
    std::size_t columns = 0;

    /// Where the right matrix has that element.
    constexpr std::size_t place_of(std::size_t step, std::size_t column) const {
        return (((column / kPanelColumns * depth) + step) * kPanelColumns) + (column % kPanelColumns);
    }
};

/// What the sums of a product start from.
enum class SumsStart : bool { AtZero, AsTheyAre };

}  // namespace ql
