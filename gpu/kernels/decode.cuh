#pragma once

#include "gpu/kernels/units.cuh"

namespace ql::gpu {

template <Codec C>
__device__ __forceinline__ Unit dequantize_unit(const Grid& grid, const Rows& rows, std::size_t unit) {
    // A run has far fewer than 2^32 weights, and 32-bit division is much the cheaper.
    const auto units = static_cast<unsigned>(rows.columns / kUnit);
    const unsigned row = static_cast<unsigned>(unit) / units;
    const UnitCodes codes = load_codes<C>(rows.encoding, rows.codes + (row * rows.encoding.code_bytes(rows.columns)),
                                          rows.columns, unit - (std::size_t{row} * units));
    const float row_scale = has_row_scales(C) ? rows.row_scales[row] : 1;
    I scale_code = 0;
    if constexpr (has_block_scales(C))
        scale_code = rows.block_scales[static_cast<unsigned>(unit * kUnit) / rows.encoding.block];
    const float step = block_step<C>(grid, scale_code);
    Unit x;
    QL_UNROLL
    for (std::size_t i = 0; i < kUnit; ++i)
        x[i] = dequantize<C>(grid, static_cast<I>((codes[i / 8] >> (8 * (i % 8))) & 0xFFU), row_scale, step);
    return x;
}

/// The encoding's levels are those of the types that have uneven ones.
__device__ __forceinline__ Unit decode_unit_of_block(const Grid& grid, const BlockLayout& layout, const Rows& rows,
                                                     unsigned unit) {
    const unsigned first = unit * kUnit % layout.weights;
    const std::uint8_t* block = rows.codes + (unit * kUnit / layout.weights * size_of(rows.encoding.block_type).bytes);
    const float step = layout.step_in(block, first / layout.group);
    const float offset = layout.offset_in(block, first / layout.group);
    Unit x;
    QL_UNROLL
    for (unsigned i = 0; i < kUnit; ++i) {
        const int code = layout.code_in(block, first + i);
        const float level = layout.has_uneven_levels ? look_up(grid.levels, code) : to_float(layout.code.value(code));
        x[i] = (step * level) - offset;
    }
    return x;
}

/// A thread per unit.
template <Codec C>
__device__ __forceinline__ void decode(const Arguments& arguments) {
    const Rows& rows = arguments.source;
    std::size_t unit = flat_index();
    const bool inside = unit < rows.count() / kUnit;
    Unit x{};
    if constexpr (is_dense(C)) {
        if (inside) x = load_dense<C>(rows.codes, unit);
    } else if constexpr (is_in_blocks(C)) {
        const Grid grid = grid_for<C>(rows.encoding);
        if (inside) x = decode_unit_of_block(grid, arguments.layout, rows, static_cast<unsigned>(unit));
    } else {
        const Grid grid = grid_for<C>(rows.encoding);
        if (inside) x = dequantize_unit<C>(grid, rows, unit);
        if constexpr (has_row_scales(C)) unit = rotate(x, unit, rows.encoding.rotation);
    }
    if (inside) store_unit(x, arguments.values, unit);
}

}  // namespace ql::gpu
