// Reading the formats of the table, with the variations that other writers use.

#include "core/compute/kernels.h"
#include "core/formats/comfy_storage.h"
#include "core/formats/readers.h"
#include "core/formats/swizzle.h"
#include "core/math/packing.h"

#include <nlohmann/json.hpp>

#include <bit>

namespace ql::readers {
namespace {

struct NativeTensors {
    Encoding encoding;
    std::uint64_t columns = 0;
    bool swizzled = false;
    const Tensor* codes = nullptr;
    const Tensor* row_scales = nullptr;
    const Tensor* block_scales = nullptr;
    const Tensor* tensor_scale = nullptr;
    const Tensor* codebook = nullptr;
};

void read_swizzled(const Tensor& tensor, std::uint64_t first, const MutableRows& rows, ReadBuffer& buffer) {
    const std::size_t blocks = rows.encoding.blocks(rows.columns);
    for (std::size_t i = 0; i < rows.rows; ++i) {
        const std::uint64_t band = (first + i) / kSwizzleRows;
        if (buffer.cached_tensor != &tensor || buffer.cached_band != band) {
            buffer.cached_bytes.resize(kSwizzleRows * tensor.shape[1]);
            tensor.read(band * buffer.cached_bytes.size(), buffer.cached_bytes);
            buffer.cached_tensor = &tensor;
            buffer.cached_band = band;
        }
        unswizzle_row(buffer.cached_bytes.data(), (first + i) % kSwizzleRows,
                      {rows.block_scales + (i * blocks), blocks});
    }
}

/// Leaves block scales that are not bytes to the caller.
Rows read_stored(const NativeTensors& tensors, std::uint64_t first, std::size_t count, ReadBuffer& buffer) {
    Encoding encoding = tensors.encoding;
    if (tensors.tensor_scale != nullptr) encoding.tensor_scale = tensors.tensor_scale->read_float();
    if (tensors.codebook != nullptr)
        tensors.codebook->read_floats(0, std::span(encoding.levels).first(tensors.codebook->count()));
    const MutableRows rows = buffer.rows.shaped(encoding, count, tensors.columns);
    tensors.codes->read(first * encoding.code_bytes(tensors.columns), {rows.codes, rows.code_bytes()});
    if (tensors.row_scales != nullptr) {
        if (tensors.row_scales->count() == 1) std::fill_n(rows.row_scales, count, tensors.row_scales->read_float());
        else tensors.row_scales->read_floats(first, {rows.row_scales, count});
    }
    if (tensors.swizzled) {
        read_swizzled(*tensors.block_scales, first, rows, buffer);
    } else if (tensors.block_scales != nullptr && info(tensors.block_scales->dtype).bits == 8) {
        tensors.block_scales->read(first * encoding.blocks(tensors.columns),
                                   {rows.block_scales, rows.block_scale_count()});
    }
    return rows.view();
}

void bind(NativeTensors& tensors, const StoredLayer& layer, const PartSpec& spec) {
    const bool has_aliases = spec.role == Role::Scale && layer.scale() != nullptr;
    const Tensor& tensor = has_aliases ? *layer.scale() : required(layer, {*spec.role});
    if (spec.part == Part::BlockScales) {
        const bool bytes = tensor.dtype == DType::U8 ||
                           tensor.dtype == (tensors.encoding.codec == Codec::Mxfp8 ? DType::F8E8M0 : DType::F8E4M3);
        if (tensor.shape != spec.shape || !(bytes || (!tensors.swizzled && is_wide_float(tensor.dtype)))) {
            wrong_shape(tensor, fmt::format("{} {}", info(spec.dtype).name, shape_text(spec.shape)));
        }
        tensors.block_scales = &tensor;
        return;
    }
    const bool per_row = spec.part == Part::RowScales;
    const bool one = tensor.count() == 1 && (spec.part == Part::TensorScale || tensors.encoding.codec == Codec::Int8);
    const bool other_spelling =
        per_row && (tensor.shape == Shape{spec.shape[0]} || tensor.shape == Shape{spec.shape[0], 1});
    require_floats(tensor, one || other_spelling ? tensor.shape : spec.shape);
    if (per_row) tensors.row_scales = &tensor;
    else if (spec.part == Part::TensorScale) tensors.tensor_scale = &tensor;
    else tensors.codebook = &tensor;
}

void describe_groups(Encoding& encoding, const StoredLayer& layer, const Marker& marker, std::uint64_t columns) {
    const std::uint64_t size = marker.number("group_size").value_or(16);
    const bool fine_allowed = encoding.bits == 4 && (size == 4 || size == 8);
    if (size == 0 || (size % 16 != 0 && !fine_allowed) || columns % size != 0 ||
        columns % (encoding.bits == 4 ? 16 : 32) != 0) {
        reject(Defect::WrongShape, "its group_size {} does not suit {} bits and a width of {}", size, encoding.bits,
               columns);
    }
    encoding.block = static_cast<std::uint32_t>(size);
    const bool has_codebook = layer.has(Role::Codebook);
    if (encoding.bits == 4 && !has_codebook) encoding.codec = Codec::Uniform;
    if (encoding.bits > 4 && has_codebook)
        reject(Defect::WrongShape, "it has a codebook, which {}-bit layers never do", encoding.bits);
}

/// The grouped variants that the kernels leave out: other group sizes, float scales, a correction.
void decode_grouped(const NativeTensors& tensors, const Tensor* correction, std::uint64_t first, std::size_t count,
                    std::span<float> values, ReadBuffer& buffer) {
    const Rows rows = read_stored(tensors, first, count, buffer);
    const std::size_t blocks = rows.encoding.blocks(rows.columns);
    buffer.scales.assign(2 * count * blocks, 0);
    const auto steps = std::span(buffer.scales).first(count * blocks);
    const auto offsets = std::span(buffer.scales).last(count * blocks);
    if (is_wide_float(tensors.block_scales->dtype)) tensors.block_scales->read_floats(first * blocks, steps);
    else to_floats(DType::F8E4M3, rows.block_scales, steps);
    if (correction != nullptr) read_transposed(*correction, first, count, offsets);
    const scalar::Grid grid = scalar::make_grid(rows.encoding, rows.encoding.levels.data());
    const auto dequantize = rows.encoding.codec == Codec::Codebook ? scalar::dequantize<Codec::Codebook>
                                                                   : scalar::dequantize<Codec::Uniform>;
    buffer.bytes.resize(rows.columns);
    for (std::size_t r = 0; r < count; ++r) {
        unpack_row(rows.encoding, rows.slice(r, 1).codes, rows.columns, buffer.bytes.data());
        for (std::size_t c = 0; c < rows.columns; ++c) {
            const std::size_t block = c / rows.encoding.block;
            values[(r * rows.columns) + c] =
                dequantize(grid, buffer.bytes[c], rows.row_scales[r], steps[(r * blocks) + block]) +
                offsets[(block * count) + r];
        }
    }
    cpu::best_kernels().rotate(values, rows.encoding.rotation);
}

/// Other writers pad nvfp4 and mxfp8 weights. Only the marker, a bias or an input scale shows the true size.
void crop_padding(Layout& layout, const StoredLayer& layer, const Marker& marker, const Tensor* input_factors) {
    const auto crop = [&](std::uint64_t& side, std::uint64_t true_side) {
        if (true_side <= side && round_up(true_side, layout.encoding.block) == side) side = true_side;
    };
    const Json original = marker.json().value("orig_shape", Json());
    if (original.is_array() && original.size() == 2 && original[0].is_number_unsigned() &&
        original[1].is_number_unsigned()) {
        crop(layout.rows, original[0].get<std::uint64_t>());
        crop(layout.columns, original[1].get<std::uint64_t>());
    }
    if (layer.bias != nullptr && layer.bias->shape.size() == 1) crop(layout.rows, layer.bias->count());
    if (input_factors != nullptr) crop(layout.columns, input_factors->count());
    layout.shape = {layout.rows, layout.columns};
}

/// `pre_quant_scale` multiplies the layer's input, so the dense equivalent has it in its columns.
void decode_adjusted(const NativeTensors& tensors, const Tensor* input_factors, std::uint64_t first, std::size_t count,
                     std::span<float> values, ReadBuffer& buffer) {
    const Rows rows = read_stored(tensors, first, count, buffer);
    const std::size_t columns = values.size() / count;
    buffer.scales.assign(columns, 1);
    if (input_factors != nullptr) input_factors->read_floats(0, buffer.scales);
    cpu::Scratch scratch;
    scratch.reserve(rows.columns);
    for (std::size_t r = 0; r < count; ++r) {
        cpu::best_kernels().decode(rows.slice(r, 1), scratch.values, scratch);
        for (std::size_t c = 0; c < columns; ++c) values[(r * columns) + c] = scratch.values[c] * buffer.scales[c];
    }
}

}  // namespace

Layout native(const StoredLayer& layer, const Marker& marker, const Format& format) {
    const Tensor& weight = *layer.weight;
    require_byte_matrix(weight);
    const bool bit_container =
        weight.dtype == DType::U8 || (weight.dtype == DType::I8 && format.comfy.weight_dtype == DType::U8);
    if (weight.dtype != format.comfy.weight_dtype && !bit_container)
        wrong_shape(weight, info(format.comfy.weight_dtype).name);
    const std::uint64_t columns = weight.shape[1] * 8 / format.encoding.bits;
    NativeTensors tensors{
        .encoding = format.encoding, .columns = columns, .swizzled = format.comfy.swizzled, .codes = &weight};
    Encoding& encoding = tensors.encoding;
    if (is_grouped(encoding.codec)) describe_groups(encoding, layer, marker, columns);
    const std::uint64_t multiple = is_grouped(encoding.codec) ? 16 : format.column_multiple;
    if (encoding.code_bytes(columns) != weight.shape[1] || columns % multiple != 0) {
        wrong_shape(weight, fmt::format("a width that unpacks to a multiple of {}", multiple));
    }
    if (format.rotated) encoding.rotation = rotation_of(marker, columns);

    Layout layout =
        matrix_layout(std::string(format.name), Scheme::Table, format.encoding.bits, weight.shape[0], columns);
    for (const PartSpec& spec : comfy_parts(format, layout.shape, encoding)) {
        if (spec.part != Part::Codes) bind(tensors, layer, spec);
    }
    layout.format = &format;
    layout.encoding = encoding;

    const Tensor* input_factors = layer.companion(Role::InputFactors);
    const Tensor* correction = layer.companion(Role::Correction);
    if (format.comfy.swizzled) crop_padding(layout, layer, marker, input_factors);
    if (input_factors != nullptr) require_floats(*input_factors, {layout.columns});
    const bool odd_groups =
        is_grouped(encoding.codec) &&
        (encoding.block < 16 || !std::has_single_bit(encoding.block) || is_wide_float(tensors.block_scales->dtype));
    if (odd_groups || correction != nullptr) {
        if (!is_grouped(encoding.codec) || input_factors != nullptr)
            reject(Defect::Unsupported, "it has extra tensors that no known writer combines with {}", format.name);
        if (correction != nullptr) require_floats(*correction, {encoding.blocks(columns), layout.rows});
        read_values_with(layout, std::bind_front(decode_grouped, tensors, correction));
    } else if (input_factors != nullptr || layout.columns != columns) {
        read_values_with(layout, std::bind_front(decode_adjusted, tensors, input_factors));
    } else {
        layout.reads_as_stored = true;
        layout.read = std::bind_front(read_stored, tensors);
    }
    return layout;
}

}  // namespace ql::readers
