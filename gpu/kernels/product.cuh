#pragma once

#include "gpu/kernels/units.cuh"

namespace ql::gpu {

/// A thread sums kProductRows rows of one column, term by term as the CPU does.
__device__ __forceinline__ void multiply_tile(const Arguments& arguments) {
    const Product& product = arguments.product;
    const std::size_t column = flat_index() % product.columns;
    const std::size_t first_row = flat_index() / product.columns * kProductRows;
    if (first_row >= product.rows) return;

    // A tile that reaches beyond the last row takes that row again.
    const auto row_at = [&](std::size_t i) { return std::min(first_row + i, product.rows - 1); };
    Block<kProductRows> sums{};
    QL_UNROLL
    for (std::size_t i = 0; i < kProductRows; ++i) {
        if (arguments.start == SumsStart::AsTheyAre) sums[i] = arguments.values[(row_at(i) * product.columns) + column];
    }
    const float* right = product.panels + product.place_of(0, column);
    for (std::size_t step = 0; step < product.depth; ++step) {
        const float factor = right[step * kPanelColumns];
        QL_UNROLL
        for (std::size_t i = 0; i < kProductRows; ++i)
            sums[i] += product.left[(row_at(i) * product.depth) + step] * factor;
    }
    QL_UNROLL
    for (std::size_t i = 0; i < kProductRows; ++i) arguments.values[(row_at(i) * product.columns) + column] = sums[i];
}

}  // namespace ql::gpu
