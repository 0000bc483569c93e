#pragma once

#include "core/container/tensor.h"
#include "core/formats/role.h"
#include "core/stats/error_sums.h"

#include <optional>
#include <span>

namespace ql {

/// Rows are worked on whole, so this bounds a thread's memory.
constexpr std::uint64_t kMaxColumns = std::uint64_t{1} << 20U;
constexpr std::uint32_t kDefaultRotation = 256;
constexpr std::uint32_t kMaxRotation = 4096;

/// Whether a ConvRot group of this size exists: a power of 4 from 4 to kMaxRotation.
bool is_rotation_group(std::uint64_t size);

/// A ComfyUI release 0.minor.patch.
struct ComfyVersion {
    int minor = 0;
    int patch = 0;
    auto operator<=>(const ComfyVersion&) const = default;
    std::string text() const;
    /// "0.3.72", or as people shorten it: "0.33", "v0.33".
    static ComfyVersion parse(std::string_view typed);
};
constexpr ComfyVersion kUnreleased{999, 0};

/// What a card must be able to multiply in, to run a format without decoding it first.
enum class Arithmetic : std::uint8_t { None, Int8, Fp8, BlockFloats };

/// What an encoded layer consists of. A target decides which tensors hold these.
enum class Part : std::uint8_t { Codes, RowScales, BlockScales, TensorScale, Codebook };

/// How ComfyUI stores a format in a safetensors file.
struct ComfyStorage {
    std::string_view marker_name{};     ///< The marker's `format`; empty for a dense format.
    std::string_view marker_fields{};   ///< Constant members of the marker besides that, as a JSON object.
    bool records_source_dtype = false;  ///< The VibeVoice loader needs `orig_dtype` on unrotated 8-bit layers.

    DType weight_dtype = DType::I8;
    std::optional<Role> row_scales{};  ///< The tensors that hold the scales which the codec has.
    std::optional<Role> block_scales{};
    std::optional<Role> tensor_scale{};
    bool row_scales_as_column = false;  ///< Shape [N,1] rather than [N].
    bool swizzled = false;              ///< Block scales lie in the tiles of swizzle.h.
    DType block_scale_dtype = DType::F8E4M3;

    bool holds_embeddings = false;
    ComfyVersion since{};
};

/// The types that a mix gives to some layers instead of its own. Empty for its own.
struct GgufMix {
    std::string_view first_values{};  ///< The first few projections of attention's values,
    std::size_t first_count = 0;
    std::string_view values{};  ///< and the others.
    std::string_view fused_attention{};
    std::string_view down{};  ///< The second matrix of an MLP.
};

/// How a GGUF file stores a format.
struct GgufStorage {
    DType dtype = DType::U8;
    std::uint32_t file_type = 0;  ///< llama.cpp's number for a file that is mostly of it.
    std::string_view fallback{};  ///< For a width that is no multiple of its block.
    std::optional<GgufMix> mix{};
};

/// A format that Quantlens writes: one row of the table in format_table.cpp.
struct Format {
    std::string_view name;
    std::string_view summary;

    Encoding encoding{};
    bool rotated = false;
    std::uint32_t only_rotation = 0;  ///< Set if no other group size runs everywhere.
    std::uint32_t row_multiple = 1;
    std::uint32_t column_multiple = 1;
    bool has_4_bit_inputs = false;  ///< On the cards that run it natively.

    double usual_error = 0;   ///< Relative L2 on Gaussian weights.
    double least_cosine = 0;  ///< At or under this a layer is broken, and the job stops.
    Arithmetic arithmetic = Arithmetic::None;
    std::string_view native_gpus{};  ///< The cards that have it, in words.
    std::string_view warning{};

    ComfyStorage comfy{};
    GgufStorage gguf{};

    bool dense() const { return is_dense(encoding.codec); }
    /// Whether it has scales, which a loader must be told of.
    bool marked() const { return !comfy.marker_name.empty(); }
    /// Whether the stored width differs from the logical one.
    bool packed() const { return encoding.bits < 8 && !is_gguf(); }
    bool is_gguf() const { return is_in_blocks(encoding.codec); }

    /// Why the format cannot hold this shape, rotation aside.
    std::optional<std::string> misfit(const Shape& shape) const;
    /// Whether a layer with these errors passes the gate.
    bool is_survived(const LayerErrors& errors, Rounding rounding) const;
    Encoding encoding_with(std::uint32_t rotation, ScaleMode scales) const;
};

/// The formats that a layer can be recognised as.
std::span<const Format> all_formats();
/// E4M3 without a scale or a marker, which any loader reads.
const Format& fp8_cast_format();
/// It counts as dense, and leaves each layer in the format that it has.
const Format& keep_format();
/// All that a user can choose: the first, the mixes of GGUF types, and then those two.
const std::vector<const Format*>& offered_formats();
std::vector<std::string> names_of(const std::vector<const Format*>& formats);
const Format* find_format(std::string_view name);
/// Also takes the other ways in which people spell the name. Null if it is none of them.
const Format* format_meant_by(std::string_view typed);
/// The first format whose marker has this name, or null.
const Format* format_marked(std::string_view marker_name);
/// As format_meant_by, but throws with the list of names.
const Format& format_named(std::string_view name);
const Format& dense_format_named(std::string_view name);
/// Null unless the dtype is BF16, F16 or F32.
const Format* dense_format_of(DType dtype);

/// Null unless Quantlens writes that block type.
const Format* gguf_format_of(DType dtype);

std::string_view scale_mode_name(ScaleMode mode);
ScaleMode scale_mode_named(std::string_view name);
std::string_view rounding_name(Rounding rounding);
Rounding rounding_named(std::string_view name);

/// The metadata entry that has the name of a file's rounding, unless that is the nearest.
constexpr const char* kRoundingKey = "quantlens_rounding";
/// Calibrated rounding may raise the error of the weights by this factor, to lower that of the output.
constexpr double kCalibratedAllowance = 2;

}  // namespace ql
