#pragma once

#include "core/math/feedback.h"
#include "core/math/product.h"
#include "core/stats/error_sums.h"

#include <span>
#include <string>
#include <vector>

namespace ql::cpu {

/// Working memory for one row. Vector code pads rows with zeros to whole batches of blocks.
struct Scratch {
    static constexpr std::size_t kPadding = 512;

    void reserve(std::size_t columns);
    /// For each level of a codebook but the first, the largest value that is not yet nearest to it.
    const std::array<float, 16>& borders_of(const Encoding& encoding);

    float* values = nullptr;
    float* per_block = nullptr;
    std::uint8_t* codes = nullptr;
    std::uint8_t* scale_codes = nullptr;
    // For the kernels that have a row in each lane, which size these themselves.
    std::array<std::vector<float>, 2> tiles;
    std::vector<std::uint8_t> tile_codes;

private:
    std::vector<float> floats_;
    std::vector<std::uint8_t> bytes_;
    std::array<float, 16> levels_{};  ///< Those that the borders are for.
    std::array<float, 16> borders_{};
};

/// Fewer rows than this leave lanes idle in encode_calibrated and weigh.
constexpr std::size_t kRowsTogether = 16;

/// The operations on one row, for one instruction set. Every set stores the same bytes.
struct Kernels {
    std::string name;
    /// Dense to quantized. The sums are in the rotated basis.
    ErrorSums (*encode)(const Rows& source, const MutableRows& target, Scratch& scratch);
    /// Any encoding but blocks to f32, in the original basis.
    void (*decode)(const Rows& row, float* values, Scratch& scratch);
    /// The same for ggml's block types. These take any number of rows, since short rows alone would leave lanes idle.
    ErrorSums (*encode_blocks)(const Rows& source, const MutableRows& target);
    void (*decode_blocks)(const Rows& rows, float* values);
    /// f32 to a dense encoding. Returns whether a finite value became infinite.
    bool (*narrow)(std::span<const float> values, Codec codec, std::uint8_t* out);
    void (*rotate)(std::span<float> values, std::uint32_t group);
    /// Only `with_blocks` gives least_block_peak.
    Range (*range)(const Rows& source, bool with_blocks, Scratch& scratch);
    ErrorSums (*difference)(std::span<const float> reference, const float* candidate);
    /// Adds to kBinCount bins the values, less `minus` unless that is null.
    void (*count)(std::span<const float> values, const float* minus, std::uint64_t* bins);
    /// Adds to each sum its terms one by one, in order and each rounded.
    void (*add_product)(const Product& product, float* sums);
    /// Dense to any encoding with calibrated rounding, for any number of rows. The sums are in the rotated basis.
    ErrorSums (*encode_calibrated)(const Rows& source, const MutableRows& target, Scratch& scratch);
    /// Sets the `output` of each of any number of rows, in any encodings.
    void (*weigh)(const Rows& reference, const Rows& candidate, const InputMoment& moment, LayerErrors* by_row,
                  Scratch& scratch);
};

/// The specification.
const Kernels& scalar_kernels();
/// Every vector instruction set that this processor has, the best first.
const std::vector<Kernels>& vector_kernels();
const Kernels& best_kernels();

}  // namespace ql::cpu
