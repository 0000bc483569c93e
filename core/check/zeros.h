#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace ql {

inline bool all_zero(std::span<const std::uint8_t> bytes) {
    return bytes.empty() || (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

/// Zero of either sign, in a format of sign and magnitude.
inline bool only_zeros(std::span<const std::uint8_t> codes, std::uint8_t magnitude_bits) {
    return std::ranges::none_of(codes, [=](std::uint8_t byte) { return (byte & magnitude_bits) != 0; });
}

}  // namespace ql
