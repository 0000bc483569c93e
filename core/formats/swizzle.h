#pragma once

#include "core/container/tensor.h"
#include "core/math/encoding.h"

#include <algorithm>

// nvfp4 and mxfp8 store their block scales in cuBLAS's tiles of 128 rows by 4 scales, padded with zeros.
namespace ql {

constexpr std::size_t kSwizzleRows = 128;
constexpr std::size_t kSwizzleBlocks = 4;
constexpr std::size_t kSwizzleTileBytes = kSwizzleRows * kSwizzleBlocks;

inline Shape swizzled_shape(std::uint64_t rows, std::uint64_t blocks) {
    return {round_up(rows, kSwizzleRows), round_up(blocks, kSwizzleBlocks)};
}

/// Within a tile, rows r, r + 32, r + 64 and r + 96 share one line of 16 bytes.
constexpr std::size_t swizzled_offset(std::size_t row, std::size_t block, std::size_t blocks) {
    const std::size_t tile = (row / kSwizzleRows * divide_up(blocks, kSwizzleBlocks)) + (block / kSwizzleBlocks);
    const std::size_t line = row % 32;
    const std::size_t quarter = row % kSwizzleRows / 32;
    return (tile * kSwizzleTileBytes) + (line * 16) + (quarter * kSwizzleBlocks) + (block % kSwizzleBlocks);
}

/// A row has four scales in each tile, and perhaps fewer in the last.
inline void swizzle_row(std::span<const std::uint8_t> scales, std::size_t row, std::uint8_t* tiles) {
    std::uint8_t* in_tile = tiles + swizzled_offset(row, 0, scales.size());
    for (; scales.size() > kSwizzleBlocks; scales = scales.subspan(kSwizzleBlocks), in_tile += kSwizzleTileBytes) {
        std::copy_n(scales.data(), kSwizzleBlocks, in_tile);
    }
    std::ranges::copy(scales, in_tile);
}

inline void unswizzle_row(const std::uint8_t* tiles, std::size_t row, std::span<std::uint8_t> scales) {
    const std::uint8_t* in_tile = tiles + swizzled_offset(row, 0, scales.size());
    for (; scales.size() > kSwizzleBlocks; scales = scales.subspan(kSwizzleBlocks), in_tile += kSwizzleTileBytes) {
        std::copy_n(in_tile, kSwizzleBlocks, scales.data());
    }
    std::copy_n(in_tile, scales.size(), scales.data());
}

}  // namespace ql
