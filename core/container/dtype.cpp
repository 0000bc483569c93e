#include "core/container/dtype.h"

#include "core/math/scalar.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace ql {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors data is read in place");

template <class T>
T load(const std::uint8_t* element) {
    T value{};
    std::memcpy(&value, element, sizeof value);
    return value;
}

template <class T>
float cast(const std::uint8_t* element) {
    return static_cast<float>(load<T>(element));
}

template <class Type, class Storage>
float minifloat(const std::uint8_t* element) {
    return scalar::from_minifloat<Type>(load<Storage>(element));
}

float bf16(const std::uint8_t* element) { return scalar::from_bf16(load<std::uint16_t>(element)); }
float e8m0(const std::uint8_t* element) { return scalar::from_e8m0(*element); }

/// AMD's variants: a bias one higher, no infinity, and the code of -0 as the only NaN.
template <int MantissaBits, int Bias>
float fnuz(const std::uint8_t* element) {
    if (*element == 0x80) return std::nanf("");
    const int exponent = (*element & 0x7F) >> MantissaBits;
    const int mantissa = (*element & ((1 << MantissaBits) - 1)) | (exponent > 0 ? 1 << MantissaBits : 0);
    const float magnitude = std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - Bias - MantissaBits);
    return (*element & 0x80) != 0 ? -magnitude : magnitude;
}

constexpr std::array<DTypeInfo, 22> kTypes{{
    {DType::Bool, "BOOL", "bool", 8, false, cast<std::uint8_t>},
    {DType::F4, "F4", "f4", 4, true, nullptr},
    {DType::F6E2M3, "F6_E2M3", "f6-e2m3", 6, true, nullptr},
    {DType::F6E3M2, "F6_E3M2", "f6-e3m2", 6, true, nullptr},
    {DType::U8, "U8", "u8", 8, false, cast<std::uint8_t>},
    {DType::I8, "I8", "i8", 8, false, cast<std::int8_t>},
    {DType::F8E5M2, "F8_E5M2", "fp8-e5m2-cast", 8, true, minifloat<E5M2, std::uint8_t>},
    {DType::F8E4M3, "F8_E4M3", "fp8-cast", 8, true, minifloat<E4M3, std::uint8_t>},
    {DType::F8E8M0, "F8_E8M0", "e8m0", 8, true, e8m0},
    {DType::F8E4M3Fnuz, "F8_E4M3FNUZ", "fp8-fnuz-cast", 8, true, fnuz<3, 8>},
    {DType::F8E5M2Fnuz, "F8_E5M2FNUZ", "fp8-e5m2-fnuz-cast", 8, true, fnuz<2, 16>},
    {DType::I16, "I16", "i16", 16, false, cast<std::int16_t>},
    {DType::U16, "U16", "u16", 16, false, cast<std::uint16_t>},
    {DType::F16, "F16", "fp16", 16, true, minifloat<Half, std::uint16_t>},
    {DType::BF16, "BF16", "bf16", 16, true, bf16},
    {DType::I32, "I32", "i32", 32, false, cast<std::int32_t>},
    {DType::U32, "U32", "u32", 32, false, cast<std::uint32_t>},
    {DType::F32, "F32", "fp32", 32, true, cast<float>},
    {DType::C64, "C64", "c64", 64, false, nullptr},
    {DType::F64, "F64", "fp64", 64, true, cast<double>},
    {DType::I64, "I64", "i64", 64, false, cast<std::int64_t>},
    {DType::U64, "U64", "u64", 64, false, cast<std::uint64_t>},
}};

}  // namespace

const DTypeInfo& info(DType dtype) { return kTypes[static_cast<std::size_t>(dtype)]; }

std::optional<DType> dtype_named(std::string_view name) {
    for (const auto& type : kTypes) {
        if (type.name == name) return type.dtype;
    }
    return std::nullopt;
}

void to_floats(DType dtype, const std::uint8_t* elements, std::span<float> values) {
    const DTypeInfo& type = info(dtype);

    // Beyond 256 one-byte elements, a table of all codes is quicker than decoding each.
    std::array<float, 256> table{};
    if (type.bits == 8 && values.size() > table.size()) {
        for (std::size_t code = 0; code < table.size(); ++code) {
            const auto byte = static_cast<std::uint8_t>(code);
            table[code] = type.to_float(&byte);
        }
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = table[elements[i]];
        return;
    }
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = type.to_float(elements + (i * (type.bits / 8)));
}

}  // namespace ql
