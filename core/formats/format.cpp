#include "core/formats/format.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/formats/swizzle.h"

#include <nlohmann/json.hpp>

#include <bit>

namespace ql {
namespace {

constexpr std::array<std::string_view, 3> kScaleModes{"standard", "mseclip", "search"};

std::string_view torch_name(DType dtype) {
    if (dtype == DType::F16) return "torch.float16";
    return dtype == DType::F32 || dtype == DType::F64 ? "torch.float32" : "torch.bfloat16";
}

}  // namespace

bool is_rotation_group(std::uint64_t size) {
    return size >= 4 && size <= kMaxRotation && std::has_single_bit(size) && std::countr_zero(size) % 2 == 0;
}

std::string ComfyVersion::text() const {
    return *this == kUnreleased ? "a development build" : fmt::format("0.{}.{}", minor, patch);
}

std::optional<std::string> Format::misfit(const Shape& shape) const {
    if (dense()) return std::nullopt;
    if (shape.size() != 2 || element_count(shape) == 0) return fmt::format("{} holds only matrices", name);
    if (shape[1] > kMaxColumns) return fmt::format("rows are longer than {} columns", kMaxColumns);
    if (shape[1] % column_multiple != 0)
        return fmt::format("{} needs a width divisible by {}, not {}", name, column_multiple, shape[1]);
    if (shape[0] % row_multiple != 0)
        return fmt::format("{} needs rows divisible by {}, not {}", name, row_multiple, shape[0]);
    return std::nullopt;
}

Encoding Format::encoding_with(std::uint32_t rotation, ScaleMode scales) const {
    Encoding result = encoding;
    result.rotation = rotated ? rotation : 0;
    const bool applies = scales == ScaleMode::MseClip ? is_integer(encoding.codec) : can_search(encoding.codec);
    result.scales = applies ? scales : ScaleMode::Standard;
    return result;
}

std::vector<PartSpec> Format::parts(const Shape& shape, const Encoding& layer_encoding) const {
    if (dense()) return {{Part::Codes, std::nullopt, weight_dtype, shape}};
    const std::uint64_t rows = shape[0];
    const std::uint64_t blocks = layer_encoding.blocks(shape[1]);
    std::vector<PartSpec> list{{Part::Codes, std::nullopt, weight_dtype, {rows, layer_encoding.code_bytes(shape[1])}}};
    if (row_scales)
        list.push_back({Part::RowScales, row_scales, DType::F32, row_scales_as_column ? Shape{rows, 1} : Shape{rows}});
    if (block_scales) {
        list.push_back({Part::BlockScales, block_scales, block_scale_dtype,
                        swizzled ? swizzled_shape(rows, blocks) : Shape{rows, blocks}});
    }
    if (tensor_scale) list.push_back({Part::TensorScale, tensor_scale, DType::F32, {}});
    if (layer_encoding.codec == Codec::Codebook)
        list.push_back({Part::Codebook, Role::Codebook, DType::F32, {std::uint64_t{1} << encoding.bits}});
    return list;
}

std::string Format::marker(const Encoding& layer_encoding, DType source) const {
    Json fields = marker_fields.empty() ? Json::object() : Json::parse(marker_fields);
    fields["format"] = marker_name;
    if (rotated) fields["convrot_groupsize"] = layer_encoding.rotation;
    if (is_grouped(encoding.codec)) fields["group_size"] = layer_encoding.block;
    if (records_source_dtype) fields["orig_dtype"] = torch_name(source);
    return python_dumps(fields);
}

std::string_view scale_mode_name(ScaleMode mode) { return kScaleModes[static_cast<std::size_t>(mode)]; }

ScaleMode scale_mode_named(std::string_view name) {
    for (std::size_t i = 0; i < kScaleModes.size(); ++i) {
        if (kScaleModes[i] == name) return static_cast<ScaleMode>(i);
    }
    fail(ErrorCode::Usage, "'{}' is not a way to choose scales; use standard, mseclip or search", name);
}

}  // namespace ql
