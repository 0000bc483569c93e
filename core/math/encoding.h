#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <type_traits>

// Everything in core/math is compiled for the CPU and, by nvcc, for the GPU.
#ifdef __CUDACC__
#define QL_PORTABLE __host__ __device__ __forceinline__
#define QL_UNROLL _Pragma("unroll")
// For loops over an array that a GPU must keep in registers, and that a CPU gains nothing by unrolling.
#define QL_UNROLL_ON_GPU QL_UNROLL
#else
#define QL_PORTABLE inline
#define QL_UNROLL _Pragma("GCC unroll 32")
#define QL_UNROLL_ON_GPU
#endif

namespace ql {

/// The arithmetic of a layout, without its tensor names and marker.
enum class Codec : std::uint8_t {
    Bf16,
    F16,
    F32,
    Int8,      ///< A scale per row.
    Int4,      ///< A scale per row.
    Fp8E4M3,   ///< A scale per tensor.
    Fp8E5M2,   ///< A scale per tensor.
    Mxfp8,     ///< A power of two per block.
    Nvfp4,     ///< An fp8 scale per block under a scale per tensor.
    Codebook,  ///< An fp8 scale per block takes levels from a table onto an int8 row with its own scale.
    Uniform,   ///< The same with evenly spaced levels.
    Blocks,    ///< One of ggml's block types, whose scales lie among its codes.
};

/// The last two are only read.
enum class BlockType : std::uint8_t { Q8_0, Q5_1, Q5_0, Q4_1, Q4_0, Q6K, Q5K, Q4K, Q3K, Q2K, Iq4Nl, Iq4Xs };

struct BlockSize {
    std::uint32_t weights = 0;
    std::uint32_t bytes = 0;
};

constexpr BlockSize size_of(BlockType type) {
    switch (type) {
        case BlockType::Q8_0: return {32, 34};
        case BlockType::Q5_1: return {32, 24};
        case BlockType::Q5_0: return {32, 22};
        case BlockType::Q4_1: return {32, 20};
        case BlockType::Q4_0:
        case BlockType::Iq4Nl: return {32, 18};
        case BlockType::Q6K: return {256, 210};
        case BlockType::Q5K: return {256, 176};
        case BlockType::Q4K: return {256, 144};
        case BlockType::Q3K: return {256, 110};
        case BlockType::Q2K: return {256, 84};
        case BlockType::Iq4Xs: return {256, 136};
    }
    return {1, 0};
}

enum class ScaleMode : std::uint8_t { Standard, MseClip, Search };
enum class Rounding : std::uint8_t { Nearest, Calibrated };

struct Feedback;

/// What a stored code is.
enum class CodeKind : std::uint8_t {
    Dense,    ///< The weight itself, in 16 or 32 bits.
    Integer,  ///< A signed multiple of its row's scale.
    Float,    ///< A small float, to be multiplied by its scales.
    Grouped,  ///< The index of a level, which its block's scale takes onto an int8 row.
    Blocks,   ///< The bytes of whole blocks; see block_layout.h.
};

struct CodecTraits {
    CodeKind kind = CodeKind::Dense;
    bool row_scales = false;
    bool block_scales = false;
    bool tensor_scale = false;
    /// Whether trying other scales can lower the error. In fp8 and mxfp8 it is the same at any scale.
    bool searchable = false;
    bool takes_feedback = false;  ///< Whether it has calibrated rounding.
};

/// No switch over Codec has a default, so a codec that one of them lacks does not compile.
constexpr CodecTraits traits_of(Codec codec) {
    switch (codec) {
        case Codec::Bf16:
        case Codec::F16:
        case Codec::F32: return {.kind = CodeKind::Dense};
        case Codec::Int8:
        case Codec::Int4:
            return {.kind = CodeKind::Integer, .row_scales = true, .searchable = true, .takes_feedback = true};
        case Codec::Fp8E4M3:
        case Codec::Fp8E5M2: return {.kind = CodeKind::Float, .tensor_scale = true};
        case Codec::Mxfp8: return {.kind = CodeKind::Float, .block_scales = true};
        case Codec::Nvfp4:
            return {.kind = CodeKind::Float,
                    .block_scales = true,
                    .tensor_scale = true,
                    .searchable = true,
                    .takes_feedback = true};
        case Codec::Codebook:
        case Codec::Uniform:
            return {.kind = CodeKind::Grouped,
                    .row_scales = true,
                    .block_scales = true,
                    .searchable = true,
                    .takes_feedback = true};
        case Codec::Blocks: return {.kind = CodeKind::Blocks, .takes_feedback = true};
    }
    return {};
}

constexpr bool is_dense(Codec codec) { return traits_of(codec).kind == CodeKind::Dense; }
constexpr bool is_integer(Codec codec) { return traits_of(codec).kind == CodeKind::Integer; }
constexpr bool is_grouped(Codec codec) { return traits_of(codec).kind == CodeKind::Grouped; }
constexpr bool is_in_blocks(Codec codec) { return traits_of(codec).kind == CodeKind::Blocks; }
constexpr bool has_row_scales(Codec codec) { return traits_of(codec).row_scales; }
constexpr bool has_block_scales(Codec codec) { return traits_of(codec).block_scales; }
constexpr bool has_tensor_scale(Codec codec) { return traits_of(codec).tensor_scale; }

/// All that a kernel needs to encode or decode rows.
struct Encoding {
    Codec codec = Codec::F32;
    ScaleMode scales = ScaleMode::Standard;
    Rounding rounding = Rounding::Nearest;
    bool is_bare_cast = false;   ///< The tensor scale stays 1, and is not stored.
    BlockType block_type{};      ///< For Codec::Blocks.
    std::uint32_t bits = 32;     ///< Of a weight's code.
    std::uint32_t rotation = 0;  ///< The ConvRot group, or 0 for none.
    std::uint32_t block = 0;     ///< Columns per block scale.
    float tensor_scale = 1;
    std::array<float, 16> levels{};      ///< Ascending. A table of 8 is padded with the largest float.
    const Feedback* feedback = nullptr;  ///< Calibrated rounding needs it, and a job fills it in.

    constexpr std::size_t code_bytes(std::size_t columns) const {
        if (codec == Codec::Blocks) return columns / size_of(block_type).weights * size_of(block_type).bytes;
        return columns * bits / 8;
    }
    /// The block types of 32 weights keep ggml's bytes.
    constexpr bool can_search() const {
        return is_in_blocks(codec) ? size_of(block_type).weights > 32 : traits_of(codec).searchable;
    }
    constexpr std::size_t blocks(std::size_t columns) const { return block == 0 ? 0 : columns / block; }
};

constexpr Encoding dense_encoding(Codec codec) { return {.codec = codec, .bits = codec == Codec::F32 ? 32U : 16U}; }

/// A run of rows in one encoding. Block scales are in plain row-major order here, never swizzled.
template <class Byte>
struct BasicRows {
    Encoding encoding{};
    std::size_t rows = 0;
    std::size_t columns = 0;
    Byte* codes = nullptr;
    std::conditional_t<std::is_const_v<Byte>, const float, float>* row_scales = nullptr;
    Byte* block_scales = nullptr;

    constexpr std::size_t count() const { return rows * columns; }
    constexpr std::size_t code_bytes() const { return rows * encoding.code_bytes(columns); }
    constexpr std::size_t row_scale_count() const { return has_row_scales(encoding.codec) ? rows : 0; }
    constexpr std::size_t block_scale_count() const { return rows * encoding.blocks(columns); }

    constexpr BasicRows slice(std::size_t first, std::size_t length) const {
        return {encoding,
                length,
                columns,
                codes + (first * encoding.code_bytes(columns)),
                row_scales + (has_row_scales(encoding.codec) ? first : 0),
                block_scales + (first * encoding.blocks(columns))};
    }
    constexpr BasicRows<const std::uint8_t> view() const {
        return {encoding, rows, columns, codes, row_scales, block_scales};
    }
};

using Rows = BasicRows<const std::uint8_t>;
using MutableRows = BasicRows<std::uint8_t>;

template <class T>
constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
    return (value + divisor - 1) / divisor;
}
template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
    return divide_up(value, multiple) * multiple;
}

/// Small float types. Codes above kLargestCode are infinity (the first, if the type has one) or NaN.
template <int ExponentBits, int MantissaBits, int LargestCode, int Largest, bool HasInfinity>
struct Minifloat {
    static constexpr int kMantissaBits = MantissaBits;
    static constexpr int kSignBit = ExponentBits + MantissaBits;
    static constexpr int kBias = (1 << (ExponentBits - 1)) - 1;
    static constexpr int kLargestCode = LargestCode;
    static constexpr float kLargest = Largest;
    static constexpr bool kHasInfinity = HasInfinity;
};
using E2M1 = Minifloat<2, 1, 0x7, 6, false>;
using E4M3 = Minifloat<4, 3, 0x7E, 448, false>;
using E5M2 = Minifloat<5, 2, 0x7B, 57344, true>;
using Half = Minifloat<5, 10, 0x7BFF, 65504, true>;

/// The small float that the codes of a CodeKind::Float codec are.
template <Codec C>
constexpr auto float_of() {
    if constexpr (C == Codec::Nvfp4) {
        return E2M1();
    } else if constexpr (C == Codec::Fp8E5M2) {
        return E5M2();
    } else {
        static_assert(C == Codec::Fp8E4M3 || C == Codec::Mxfp8, "name this codec's float type");
        return E4M3();
    }
}

template <Codec C>
using FloatOf = decltype(float_of<C>());

}  // namespace ql

/// Returns `CALL(codec)` with the codec as a constant; a dense codec or blocks are the caller's mistake. It is a macro,
/// because a generic lambda would lose Highway's target attributes.
#define QL_FOR_QUANTIZED_CODEC(codec, CALL)                 \
    switch (codec) {                                        \
        case Codec::Int8: return CALL(Codec::Int8);         \
        case Codec::Int4: return CALL(Codec::Int4);         \
        case Codec::Fp8E4M3: return CALL(Codec::Fp8E4M3);   \
        case Codec::Fp8E5M2: return CALL(Codec::Fp8E5M2);   \
        case Codec::Mxfp8: return CALL(Codec::Mxfp8);       \
        case Codec::Nvfp4: return CALL(Codec::Nvfp4);       \
        case Codec::Codebook: return CALL(Codec::Codebook); \
        case Codec::Uniform: return CALL(Codec::Uniform);   \
        case Codec::Blocks:                                 \
        case Codec::Bf16:                                   \
        case Codec::F16:                                    \
        case Codec::F32: break;                             \
    }                                                       \
    throw std::logic_error("this codec has no kernel for rows");
