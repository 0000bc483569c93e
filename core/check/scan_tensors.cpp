#include "core/check/scan_tensors.h"

#include "core/base/units.h"
#include "core/check/zeros.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace ql {
namespace {

/// A disk block: what a lost write leaves.
constexpr std::size_t kZeroRun = 4096;

/// Whether any element has all the bits of the mask. It has no early exit, so that compilers vectorise it.
template <class T>
bool any_with_bits(std::span<const std::uint8_t> bytes, T mask) {
    T found = 0;
    for (std::size_t i = 0; i + sizeof(T) <= bytes.size(); i += sizeof(T)) {
        T element = 0;
        std::memcpy(&element, bytes.data() + i, sizeof element);
        found |= static_cast<T>((element & mask) == mask);
    }
    return found != 0;
}

/// A quick test that spares sound data the conversion to floats: NaN and infinity have every exponent bit set.
bool may_be_not_finite(DType dtype, std::span<const std::uint8_t> bytes) {
    if (dtype == DType::BF16) return any_with_bits<std::uint16_t>(bytes, 0x7F80);
    if (dtype == DType::F16) return any_with_bits<std::uint16_t>(bytes, 0x7C00);
    if (dtype == DType::F32) return any_with_bits<std::uint32_t>(bytes, 0x7F800000);
    if (dtype == DType::F8E4M3) return any_with_bits<std::uint8_t>(bytes, 0x7F);
    return true;
}

/// What the bytes of a tensor mean, where the file keeps them in U8.
DType element_type(const Layer& layer, const Tensor& tensor) {
    const Format* format = layer.layout.format;
    if (tensor.dtype != DType::U8 || format == nullptr) return tensor.dtype;
    if (&tensor == layer.stored.weight) return format->comfy.weight_dtype;
    if (!format->comfy.block_scales || layer.stored.role_of(tensor) != format->comfy.block_scales) return tensor.dtype;
    return format->encoding.codec == Codec::Mxfp8 ? DType::F8E8M0 : DType::F8E4M3;
}

bool is_scale(const Layer& layer, const Tensor& tensor) {
    const auto role = layer.stored.role_of(tensor);
    if (!role) return false;

    const RoleTraits traits = traits_of(*role);
    // Of two names for the weight's scale, only the one in force is ever read.
    if (traits.known_to_comfyui_as == Role::Scale) return &tensor == layer.stored.scale();
    return traits.scales_weights || traits.scales_activations;
}

/// Some writers give a weight of zeros the scale zero.
bool has_no_codes(const Layer& layer, Workspace& space) {
    const Tensor* weight = layer.stored.weight;
    if (weight == nullptr) return false;
    std::uint8_t magnitude_bits = is_fp8(weight->dtype) ? kFp8MagnitudeBits : kIntegerBits;
    if (layer.layout.encoding.codec == Codec::Nvfp4) magnitude_bits = kFp4MagnitudeBits;
    for (std::uint64_t offset = 0; offset < weight->bytes(); offset += kPiece) {
        space.check_stop();
        space.other.bytes.resize(std::min(kPiece, weight->bytes() - offset));
        weight->read(offset, space.other.bytes);
        if (!only_zeros(space.other.bytes, magnitude_bits)) return false;
    }
    return true;
}

}  // namespace

void scan_values(const Layer& layer, const Tensor& tensor, std::uint64_t offset, Workspace& space, FaultLog& log) {
    const DTypeInfo& type = info(element_type(layer, tensor));
    if (!type.is_float || type.to_float == nullptr) return;
    const bool holds_scales = is_scale(layer, tensor);
    if (!holds_scales && !may_be_not_finite(type.dtype, space.bytes)) return;

    const std::size_t width = type.bits / 8;
    const auto values = space.first_values.floats(space.bytes.size() / width);
    to_floats(type.dtype, space.bytes.data(), values);
    const auto report = [&](Fault fault, std::size_t i) {
        const std::uint64_t index = (offset / width) + i;
        const std::string value = std::isnan(values[i]) ? "NaN" : fmt::format("{}", values[i]);
        log.add(holds_scales ? kBadScale : fault, layer, index,
                fmt::format("element {} of {} is {}", index, tensor.name, value));
    };

    // Single blocks and rows may have a zero scale if they are all zero; scan_rows judges those with their codes.
    const bool zero_for_whole_tensor = holds_scales && tensor.count() == 1 && values[0] == 0;
    if (zero_for_whole_tensor && !has_no_codes(layer, space)) report(kBadScale, 0);

    // AWQ's codes have an offset of their own, so its scales may take either sign.
    const bool must_be_positive = holds_scales && layer.layout.scheme != Scheme::Awq;
    const bool may_be_mask = !layer.is_weight() && !layer.name.ends_with("bias");
    bool infinity_noted = false;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const float value = values[i];
        if (std::isinf(value) && may_be_mask) {
            // That is only a note, so the search goes on for a NaN.
            if (!infinity_noted) report(kInfiniteBuffer, i);
            infinity_noted = true;
        } else if (!std::isfinite(value) || (must_be_positive && value < 0)) {
            report(kNotFinite, i);
            return;
        }
    }
}

void scan_zeros(const Layer& layer, const Tensor& tensor, std::uint64_t offset, std::span<const std::uint8_t> bytes,
                FaultLog& log) {
    const bool is_matrix = &tensor == layer.stored.weight && layer.is_weight() && tensor.shape.size() >= 2;
    if (is_scale(layer, tensor) && bytes.size() == tensor.bytes() && tensor.count() > 1 && all_zero(bytes)) {
        log.add(kZeroedRegion, layer, 0, fmt::format("{} is all zeros", tensor.name));
    }
    if (!is_matrix) return;

    // Any run of kZeroRun bytes covers a whole half-size step, from which it is then measured.
    constexpr std::size_t kStep = kZeroRun / 2;
    for (std::size_t at = 0; at < bytes.size(); at += kStep) {
        if (!all_zero(bytes.subspan(at, std::min(kStep, bytes.size() - at)))) continue;
        std::size_t begin = at;
        std::size_t end = at;
        while (begin > 0 && bytes[begin - 1] == 0) --begin;
        while (end < bytes.size() && bytes[end] == 0) ++end;
        if (end - begin < std::min<std::uint64_t>(kZeroRun, tensor.bytes())) continue;
        log.add(kZeroedRegion, layer, offset + begin,
                fmt::format("at least {} of {} are zeros, from byte {}", size_text(end - begin), tensor.name,
                            offset + begin));
        return;
    }
}

}  // namespace ql
