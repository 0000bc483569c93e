#include "core/base/escaping.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <algorithm>

namespace ql {

std::string printable(std::string_view text) {
    std::string result;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const auto byte = [&](std::size_t ahead) -> unsigned {
            return i + ahead < text.size() ? static_cast<unsigned char>(text[i + ahead]) : 0U;
        };
        const bool c1_control = byte(0) == 0xC2 && byte(1) >= 0x80 && byte(1) < 0xA0;
        const bool direction_override = byte(0) == 0xE2 && ((byte(1) == 0x80 && byte(2) >= 0xAA && byte(2) <= 0xAE) ||
                                                            (byte(1) == 0x81 && byte(2) >= 0xA6 && byte(2) <= 0xA9));
        if (byte(0) < 0x20 || byte(0) == 0x7F) {
            result += fmt::format("\\x{:02x}", byte(0));
        } else if (c1_control) {
            result += fmt::format("\\x{:02x}", byte(1));
            i += 1;
        } else if (direction_override) {
            result += fmt::format("\\u{:04x}", 0x2000U | ((byte(1) & 0x3FU) << 6U) | (byte(2) & 0x3FU));
            i += 2;
        } else {
            result += text[i];
        }
    }
    return result;
}

std::string shell_quoted(std::string_view text) {
    const auto is_plain = [](char c) {
        return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' || c == '_' || c == '.' ||
               c == '/';
    };
    if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
#ifdef _WIN32
    std::string escaped(text);
    // PowerShell takes the typographic single quotes for quotes too.
    for (const std::string quote : {"'", "\u2018", "\u2019", "\u201A", "\u201B"}) {
        escaped = replace_all(escaped, quote, quote + quote);
    }
    return "'" + escaped + "'";
#else
    return "'" + replace_all(std::string(text), "'", "'\\''") + "'";
#endif
}

}  // namespace ql
