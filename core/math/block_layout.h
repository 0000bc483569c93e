// Where ggml's block types keep their bits. A block holds the codes and the scales of some consecutive weights, in
// groups, and a weight is
//
//     unit x scale[group] x level(code) - min_unit x min[group]
//
// with the two units in f16. A type of 32 weights is one group, whose scale is 1 and whose min is -1.
#pragma once

#include "core/math/scalar.h"

namespace ql {

constexpr std::size_t kMostBlockWeights = 256;
constexpr std::size_t kMostGroups = 16;
/// Of 32 bits: those of the largest block, rounded up to whole vectors.
constexpr std::size_t kMostBlockWords = 64;

/// Some bits of a block, which lie within one word.
struct BitField {
    std::uint16_t at = 0;  ///< In bits, from the block's start.
    std::uint16_t width = 0;

    constexpr int mask() const { return (1 << width) - 1; }
    /// For a field within one byte.
    constexpr int in(const std::uint8_t* block) const { return (block[at / 8] >> (at % 8)) & mask(); }
};

/// A number whose low and high bits lie apart.
struct SplitField {
    BitField low{};
    BitField high{};

    constexpr int in(const std::uint8_t* block) const { return low.in(block) | (high.in(block) << low.width); }
};

/// A stretch of bytes that holds `width` bits of each of many numbers. `run` numbers in a row take the same bits of as
/// many bytes, and the next run takes the bits above those, until the bytes are full.
struct Plane {
    unsigned start = 0;
    unsigned width = 0;
    unsigned run = 1;

    constexpr BitField field(unsigned index) const {
        if (width == 0) return {};
        const unsigned runs_per_byte = 8 / width;
        const unsigned byte = start + (index / (run * runs_per_byte) * run) + (index % run);
        return {static_cast<std::uint16_t>((8 * byte) + (index / run % runs_per_byte * width)),
                static_cast<std::uint16_t>(width)};
    }
};

/// How stored bits become a signed number.
enum class Signing : std::uint8_t {
    None,
    Offset,  ///< Half their range is taken off.
    TwosComplement,
};

struct NumberType {
    unsigned bits = 0;
    Signing signing = Signing::None;

    constexpr int lowest() const { return signing == Signing::None ? 0 : -(1 << (bits - 1)); }
    constexpr int highest() const { return lowest() + (1 << bits) - 1; }
    /// Flipping these bits turns two's complement into an offset from the lowest.
    constexpr int flipped() const { return signing == Signing::TwosComplement ? -lowest() : 0; }
    constexpr int value(int stored) const { return (stored ^ flipped()) + lowest(); }
};

/// The levels of IQ4_NL and IQ4_XS.
constexpr std::array<float, 16> kUnevenLevels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

struct BlockLayout {
    unsigned weights = 0;
    unsigned group = 0;  ///< Weights per group.
    NumberType code{};
    NumberType scale{};  ///< The mins have the same type. Without bits, the block is one group.
    bool has_min = false;
    bool has_uneven_levels = false;
    unsigned unit_at = 0;  ///< In bytes. The min unit follows it.

    Plane low_codes{};
    Plane high_codes{};
    /// Where every fourth weight has its bits, which spares the kernels the divisions.
    std::array<SplitField, kMostBlockWeights / 4> quads{};
    std::array<SplitField, kMostGroups> scales{};
    std::array<SplitField, kMostGroups> mins{};

    constexpr unsigned groups() const { return weights / group; }
    constexpr bool is_one_group() const { return scale.bits == 0; }

    constexpr BlockLayout with_codes(Plane low, Plane high = {}) const {
        BlockLayout layout = *this;
        layout.low_codes = low;
        layout.high_codes = high;
        for (unsigned i = 0; i < weights; i += 4) layout.quads[i / 4] = {low.field(i), high.field(i)};
        return layout;
    }
    constexpr BlockLayout with_scales(Plane low, Plane high = {}) const {
        BlockLayout layout = *this;
        for (unsigned g = 0; g < groups(); ++g) layout.scales[g] = {low.field(g), high.field(g)};
        return layout;
    }

    /// With this many bytes before a block, its planes of codes start on whole words.
    constexpr unsigned lead() const { return low_codes.start % 4; }

    /// As it is stored. The codes of a quad lie in four bytes in a row, or in one byte.
    QL_PORTABLE int code_in(const std::uint8_t* block, unsigned index) const {
        SplitField field = quads[index / 4];
        field.low.at += 8 * (index % 4);
        field.high.at += (high_codes.run == 1 ? 1 : 8) * (index % 4);
        return field.in(block);
    }
    QL_PORTABLE float unit_in(const std::uint8_t* block, unsigned which = 0) const {
        const std::uint8_t* bytes = block + unit_at + (std::size_t{2} * which);
        return scalar::from_minifloat<Half>(bytes[0] | (bytes[1] << 8));
    }
    /// What multiplies the levels of a group.
    QL_PORTABLE float step_in(const std::uint8_t* block, unsigned index) const {
        return unit_in(block) * (is_one_group() ? 1 : static_cast<float>(scale.value(scales[index].in(block))));
    }
    /// What is then taken off them.
    QL_PORTABLE float offset_in(const std::uint8_t* block, unsigned index) const {
        if (!has_min) return 0;
        return unit_in(block, 1) * (is_one_group() ? -1 : static_cast<float>(mins[index].in(block)));
    }
};

const BlockLayout& layout_of(BlockType type);

/// The codes of one row in any quantized encoding, a byte each.
void unpack_codes(const Rows& row, std::uint8_t* codes);

/// Calls `use(step, offset)` for each group of rows that are in blocks.
template <class Use>
void for_each_group(const Rows& rows, const Use& use) {
    const BlockLayout& layout = layout_of(rows.encoding.block_type);
    for (std::size_t at = 0; at < rows.code_bytes(); at += size_of(rows.encoding.block_type).bytes) {
        for (unsigned g = 0; g < layout.groups(); ++g)
            use(layout.step_in(rows.codes + at, g), layout.offset_in(rows.codes + at, g));
    }
}

}  // namespace ql
