#include "core/base/escaping.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <algorithm>

namespace ql {

std::string printable(std::string_view text) {
    std::string result;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const auto byte_at = [&](std::size_t index) -> unsigned {
            return index < text.size() ? static_cast<unsigned char>(text[index]) : 0U;
        };
        const unsigned first = byte_at(i);
        const unsigned second = byte_at(i + 1);
        const unsigned third = byte_at(i + 2);

        const bool ascii_control = first < 0x20 || first == 0x7F;
        // U+0080 to U+009F, which some terminals obey like escape sequences.
        const bool c1_control = first == 0xC2 && second >= 0x80 && second < 0xA0;
        // U+202A to U+202E and U+2066 to U+2069, which reorder the text around them.
        const bool direction_override = first == 0xE2 && second == 0x80 && third >= 0xAA && third <= 0xAE;
        const bool direction_isolate = first == 0xE2 && second == 0x81 && third >= 0xA6 && third <= 0xA9;

        if (ascii_control) {
            result += fmt::format("\\x{:02x}", first);
        } else if (c1_control) {
            result += fmt::format("\\x{:02x}", second);
            i += 1;
        } else if (direction_override || direction_isolate) {
            result += fmt::format("\\u{:04x}", 0x2000U | ((second & 0x3FU) << 6U) | (third & 0x3FU));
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
