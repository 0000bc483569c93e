#pragma once

#include <string_view>

namespace ql {

/// The little-endian number at that place. Bytes beyond the end count as zeros.
template <class Number>
Number number_at(std::string_view bytes, std::size_t place = 0) {
    Number number{};
    if (place < bytes.size()) bytes.copy(reinterpret_cast<char*>(&number), sizeof number, place);
    return number;
}

}  // namespace ql
