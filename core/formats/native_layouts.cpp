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

/// The tensors of a layer, each in its part. Those that the format lacks stay null.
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

/// One row's scales lie all over its band of tiles, so a whole band is read and kept for the next rows.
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

void require_block_scales(const Tensor& tensor, const PartSpec& spec, const NativeTensors& tensors) {
    const DType own_dtype = tensors.encoding.codec == Codec::Mxfp8 ? DType::F8E8M0 : DType::F8E4M3;
    const bool as_bytes = tensor.dtype == DType::U8 || tensor.dtype == own_dtype;
    // Some writers keep the block scales of the grouped formats in 16 or 32 bits.
    const bool as_floats = !tensors.swizzled && is_wide_float(tensor.dtype);
    if (tensor.shape == spec.shape && (as_bytes || as_floats)) return;
    wrong_shape(tensor, fmt::format("{} {}", info(spec.dtype).name, shape_text(spec.shape)));
}

/// Writers disagree about [N] and [N,1], and int8 may have one scale for all rows.
void require_row_scales(const Tensor& tensor, const PartSpec& spec, Codec codec) {
    const std::uint64_t rows = spec.shape[0];
    const bool one_for_all = codec == Codec::Int8 && tensor.count() == 1;
    const bool one_each = tensor.shape == Shape{rows} || tensor.shape == Shape{rows, 1};
    require_floats(tensor, one_for_all || one_each ? tensor.shape : spec.shape);
}

/// Finds the tensor for one part of the format, and checks its shape and dtype.
void bind(NativeTensors& tensors, const StoredLayer& layer, const PartSpec& spec) {
    const bool has_aliases = spec.role == Role::Scale && layer.scale() != nullptr;
    const Tensor& tensor = has_aliases ? *layer.scale() : required(layer, {*spec.role});
    switch (spec.part) {
        case Part::RowScales:
            require_row_scales(tensor, spec, tensors.encoding.codec);
            tensors.row_scales = &tensor;
            break;
        case Part::BlockScales:
            require_block_scales(tensor, spec, tensors);
            tensors.block_scales = &tensor;
            break;
        case Part::TensorScale:
            require_floats(tensor, tensor.count() == 1 ? tensor.shape : spec.shape);
            tensors.tensor_scale = &tensor;
            break;
        case Part::Codebook:
            require_floats(tensor, spec.shape);
            tensors.codebook = &tensor;
            break;
        case Part::Codes: break;
    }
}

/// Sets the block size and the codec of w3a8 to w6a8 as this layer has them.
void describe_groups(Encoding& encoding, const StoredLayer& layer, const Marker& marker, std::uint64_t columns) {
    const std::uint64_t size = marker.number("group_size").value_or(16);
    const bool four_bits = encoding.bits == 4;
    const bool size_allowed = (size != 0 && size % 16 == 0) || (four_bits && (size == 4 || size == 8));
    const std::uint64_t packing_width = four_bits ? 16 : 32;
    if (!size_allowed || columns % size != 0 || columns % packing_width != 0) {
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

/// The weight's codes, with the encoding that the marker gives them.
NativeTensors describe_codes(const StoredLayer& layer, const Marker& marker, const Format& format) {
    const Tensor& weight = *layer.weight;
    require_byte_matrix(weight);
    // U8 holds any bits, and I8 stands in for U8 with some writers.
    const DType wanted = format.comfy.weight_dtype;
    const bool holds_bits = weight.dtype == DType::U8 || (weight.dtype == DType::I8 && wanted == DType::U8);
    if (weight.dtype != wanted && !holds_bits) wrong_shape(weight, info(wanted).name);

    const std::uint64_t columns = weight.shape[1] * 8 / format.encoding.bits;
    Encoding encoding = format.encoding;
    if (is_grouped(encoding.codec)) describe_groups(encoding, layer, marker, columns);

    // The grouped formats are read at more widths than we write them.
    const std::uint64_t multiple = is_grouped(encoding.codec) ? 16 : format.column_multiple;
    if (encoding.code_bytes(columns) != weight.shape[1] || columns % multiple != 0) {
        wrong_shape(weight, fmt::format("a width that unpacks to a multiple of {}", multiple));
    }
    if (format.rotated) encoding.rotation = rotation_of(marker, columns);
    return {.encoding = encoding, .columns = columns, .swizzled = format.comfy.swizzled, .codes = &weight};
}

/// Whether the layer has groups that the kernels leave out, so that decode_grouped must read it.
bool has_odd_groups(const NativeTensors& tensors) {
    const Encoding& encoding = tensors.encoding;
    if (!is_grouped(encoding.codec)) return false;
    return encoding.block < 16 || !std::has_single_bit(encoding.block) || is_wide_float(tensors.block_scales->dtype);
}

}  // namespace

Layout native(const StoredLayer& layer, const Marker& marker, const Format& format) {
    NativeTensors tensors = describe_codes(layer, marker, format);
    const Encoding& encoding = tensors.encoding;
    Layout layout =
        matrix_layout(std::string(format.name), Scheme::Table, encoding.bits, layer.weight->shape[0], tensors.columns);
    layout.format = &format;
    layout.encoding = encoding;
    for (const PartSpec& spec : comfy_parts(format, layout.shape, encoding)) {
        if (spec.part != Part::Codes) bind(tensors, layer, spec);
    }

    const Tensor* input_factors = layer.companion(Role::InputFactors);
    const Tensor* correction = layer.companion(Role::Correction);
    if (format.comfy.swizzled) crop_padding(layout, layer, marker, input_factors);
    if (input_factors != nullptr) require_floats(*input_factors, {layout.columns});

    // The usual layer is handed to the kernels as it is stored. Any other is decoded here, more slowly.
    if (has_odd_groups(tensors) || correction != nullptr) {
        if (!is_grouped(encoding.codec) || input_factors != nullptr) {
            reject(Defect::Unsupported, "it has extra tensors that no known writer combines with {}", format.name);
        }
        if (correction != nullptr) require_floats(*correction, {encoding.blocks(tensors.columns), layout.rows});
        read_values_with(layout, std::bind_front(decode_grouped, tensors, correction));
    } else if (input_factors != nullptr || layout.columns != tensors.columns) {
        read_values_with(layout, std::bind_front(decode_adjusted, tensors, input_factors));
    } else {
        layout.reads_as_stored = true;
        layout.read = std::bind_front(read_stored, tensors);
    }
    return layout;
}

}  // namespace ql::readers
