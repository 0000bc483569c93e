#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace ql {

inline bool all_zero(std::span<const std::uint8_t> bytes) {
    return bytes.empty() || (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

// The bits of a byte of codes that are not signs.
constexpr std::uint8_t kIntegerBits = 0xFF;
constexpr std::uint8_t kFp8MagnitudeBits = 0x7F;
constexpr std::uint8_t kFp4MagnitudeBits = 0x77;

/// Zero of either sign, in a format of sign and magnitude.
inline bool only_zeros(std::span<const std::uint8_t> codes, std::uint8_t magnitude_bits) {
    return std::ranges::none_of(codes, [=](std::uint8_t byte) { return (byte & magnitude_bits) != 0; });
}

}  // namespace ql
