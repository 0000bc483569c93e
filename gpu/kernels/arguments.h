#pragma once

#include "core/math/block_layout.h"
#include "core/math/feedback.h"
#include "core/math/product.h"
#include "core/math/sums.h"

// What the host and the kernels agree on. Every kernel takes one Arguments by value.
namespace ql::gpu {

/// A thread works on units of this many consecutive columns.
constexpr std::size_t kUnit = 16;
constexpr unsigned kWarp = 32;
constexpr unsigned kMaxThreads = 256;
/// The largest rotation whose units all lie in one warp's half.
constexpr std::uint32_t kMaxWarpRotation = 256;
/// Threads per segment in the `difference` kernel.
constexpr unsigned kThreadsPerSegment = 16;
/// The rows that a thread of the `multiply` kernel sums, in one column.
constexpr std::size_t kProductRows = 8;

/// Pointers are device addresses, aligned to 256 bytes.
struct Arguments {
    Rows source{};
    MutableRows target{};
    float* values =
        nullptr;  ///< What `decode`, `rotate_rows` and `multiply` write, and comparisons take as the candidate.
    float* spill = nullptr;       ///< staged_floats() per row, if rows do not fit shared memory.
    PartialSums* sums = nullptr;  ///< One per thread block, or per segment for `difference`.
    unsigned* bins = nullptr;     ///< May be null.
    float* outputs = nullptr;     ///< For each row, the mean squared output and that of its error.
    Feedback feedback{};
    InputMoment moment{};
    Product product{};
    SumsStart start{};
    BlockLayout layout{};  ///< Of whichever rows are in blocks.
};

// nvcc and the host's compiler, which may be another platform's, must each find this layout.
static_assert(sizeof(Encoding) == 96 && offsetof(Encoding, tensor_scale) == 20 && offsetof(Rows, codes) == 112);
static_assert(offsetof(Arguments, target) == 136 && offsetof(Arguments, values) == 272);
static_assert(offsetof(Arguments, layout) == 436 && sizeof(Arguments) == 1264);

/// Shared memory starts with these; a staged row may follow.
struct SharedHead {
    std::array<float, 16> levels;
    std::array<float, kMaxThreads / kWarp> peaks;
    std::array<PartialSums, kMaxThreads / kWarp> sums;
    std::array<float, kMaxThreads> lanes;
};
static_assert(sizeof(SharedHead) % 16 == 0);

/// What follows the head in the kernels that give a row to a warp.
struct SharedWarp {
    std::array<unsigned, kMostBlockWords> words;
    std::array<std::uint64_t, kSpan / 8> codes;
    std::array<std::array<float, kSpan>, 2> spans;
    std::array<std::array<float, kMostRank>, 2> projections;
    std::array<float, kMostBlockWeights> levels;
};

/// In `difference`, two counts of 16 bits to a word. A thread block sees fewer values than one of them can hold.
using SharedBins = std::array<unsigned, kBinCount / 2>;
static_assert(kMaxThreads / kThreadsPerSegment * kSumSegment <= 0xFFFF);

/// A staged row is four planes of one float4 per unit, plus one against bank conflicts, then a float per unit.
constexpr std::size_t staged_floats(std::size_t columns) { return columns + kUnit + round_up(columns / kUnit, 4); }

}  // namespace ql::gpu

/// X(name, template arguments...) for each kernel. The host finds them by these names.
#define QL_ROW_ENCODERS(X)                  \
    X(encode_int8, Codec::Int8, 16)         \
    X(encode_int4, Codec::Int4, 16)         \
    X(encode_codebook, Codec::Codebook, 16) \
    X(encode_uniform16, Codec::Uniform, 16) \
    X(encode_uniform32, Codec::Uniform, 32)
#define QL_FLAT_ENCODERS(X)        \
    X(encode_e4m3, Codec::Fp8E4M3) \
    X(encode_e5m2, Codec::Fp8E5M2) \
    X(encode_mxfp8, Codec::Mxfp8)  \
    X(encode_nvfp4, Codec::Nvfp4)
/// By the weights of a group and whether it has a min. The types of one group have a kernel of their own.
#define QL_K_ENCODERS(X) X(encode_k16, 16, false) X(encode_k16_min, 16, true) X(encode_k32_min, 32, true)
/// For calibrated rounding, with the columns that share a scale.
#define QL_ROW_FEEDERS(X)           \
    X(feed_int8, Codec::Int8, 32)   \
    X(feed_int4, Codec::Int4, 32)   \
    X(feed_nvfp4, Codec::Nvfp4, 16) \
    X(feed_codebook, Codec::Codebook, 16) X(feed_uniform16, Codec::Uniform, 16) X(feed_uniform32, Codec::Uniform, 32)
#define QL_K_FEEDERS(X) X(feed_k16, 16, false) X(feed_k16_min, 16, true) X(feed_k32_min, 32, true)
/// With the function that each runs.
#define QL_SINGLE_KERNELS(X)             \
    X(encode_small, encode_small_blocks) \
    X(feed_small, feed_small_blocks)     \
    X(rotate_rows, rotate_for_feeding) X(difference, compare_segments) X(weigh, weigh_row) X(multiply, multiply_tile)
#define QL_DECODERS(X)                  \
    X(decode_bf16, Codec::Bf16)         \
    X(decode_f16, Codec::F16)           \
    X(decode_f32, Codec::F32)           \
    X(decode_int8, Codec::Int8)         \
    X(decode_int4, Codec::Int4)         \
    X(decode_e4m3, Codec::Fp8E4M3)      \
    X(decode_e5m2, Codec::Fp8E5M2)      \
    X(decode_mxfp8, Codec::Mxfp8)       \
    X(decode_nvfp4, Codec::Nvfp4)       \
    X(decode_codebook, Codec::Codebook) \
    X(decode_uniform, Codec::Uniform) X(decode_blocks, Codec::Blocks)
#define QL_KERNELS(X)   \
    QL_ROW_ENCODERS(X)  \
    QL_FLAT_ENCODERS(X) \
    QL_DECODERS(X)      \
    QL_K_ENCODERS(X) QL_ROW_FEEDERS(X) QL_K_FEEDERS(X) QL_SINGLE_KERNELS(X)

namespace ql::gpu {

constexpr bool has_encoder(Codec wanted) {
#define QL_FIND(name, codec, ...) \
    if (wanted == (codec)) return true;
    QL_ROW_ENCODERS(QL_FIND)
    QL_FLAT_ENCODERS(QL_FIND)
#undef QL_FIND
    return false;
}

// The switch in decoder_name makes QL_DECODERS list every codec, so this covers them all.
#define QL_REQUIRE_ENCODER(name, codec) \
    static_assert(is_dense(codec) || is_in_blocks(codec) || has_encoder(codec), "this codec has no encoder");
QL_DECODERS(QL_REQUIRE_ENCODER)
#undef QL_REQUIRE_ENCODER

}  // namespace ql::gpu
