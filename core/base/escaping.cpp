#include "core/base/escaping.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <algorithm>
#include <optional>

namespace ql {

namespace {

struct ControlCharacter {
    unsigned code_point;
    std::size_t bytes;
};

/// The one that `text` starts with, if any.
std::optional<ControlCharacter> leading_control(std::string_view text) {
    const auto byte_at = [&](std::size_t index) -> unsigned {
        return index < text.size() ? static_cast<unsigned char>(text[index]) : 0U;
    };
    const unsigned first = byte_at(0);
    const unsigned second = byte_at(1);
    const unsigned third = byte_at(2);

    if (first < 0x20 || first == 0x7F) return ControlCharacter{first, 1};
    // U+0080 to U+009F, which some terminals obey like escape sequences.
    if (first == 0xC2 && second >= 0x80 && second < 0xA0) return ControlCharacter{second, 2};

    // U+202A to U+202E and U+2066 to U+2069, which reorder the text around them.
    const bool direction_override = first == 0xE2 && second == 0x80 && third >= 0xAA && third <= 0xAE;
    const bool direction_isolate = first == 0xE2 && second == 0x81 && third >= 0xA6 && third <= 0xA9;
    if (!direction_override && !direction_isolate) return std::nullopt;
    return ControlCharacter{0x2000U | ((second & 0x3FU) << 6U) | (third & 0x3FU), 3};
}

/// `spell` is given each control character's code point and its bytes.
std::string with_controls_spelled(std::string_view text, std::string (*spell)(unsigned, std::string_view)) {
    std::string result;
    while (!text.empty()) {
        const auto control = leading_control(text);
        if (control) result += spell(control->code_point, text.substr(0, control->bytes));
        else result += text.front();
        text.remove_prefix(control ? control->bytes : 1);
    }
    return result;
}

bool has_controls(std::string_view text) { return printable(text) != text; }

/// Without an `escape`, each is doubled.
std::string with_escapes(std::string text, std::initializer_list<std::string> specials,
                         const std::string& escape = "") {
    for (const std::string& special : specials) {
        std::string escaped = escape.empty() ? special : escape;
        text = replace_all(text, special, escaped.append(special));
    }
    return text;
}

std::string for_posix(std::string text) {
    // Pasted raw, a control character would act on the terminal, whatever quotes are around it.
    if (!has_controls(text)) return "'" + replace_all(text, "'", R"('\'')") + "'";

    text = replace_all(text, R"(\)", R"(\\)");
    text = replace_all(text, "'", R"(\')");
    const auto spell = [](unsigned, std::string_view bytes) {
        std::string octal;
        for (const char byte : bytes) octal += fmt::format("\\{:03o}", static_cast<unsigned char>(byte));
        return octal;
    };
    return "$'" + with_controls_spelled(text, spell) + "'";
}

std::string for_powershell(const std::string& text) {
    // It takes the typographic quotes for quotes too.
    const std::string escaped = with_escapes(text, {"`", "\"", "\u201C", "\u201D", "\u201E"}, "`");
    if (has_controls(text)) {
        const auto spell = [](unsigned code_point, std::string_view) { return fmt::format("$([char]{})", code_point); };
        return '"' + with_controls_spelled(replace_all(escaped, "$", "`$"), spell) + '"';
    }

    // A dollar sign at the very end names no variable.
    const bool names_variable = text.find('$') != std::string::npos && text.find('$') + 1 < text.size();
    if (escaped == text && !names_variable) return '"' + text + '"';
    return "'" + with_escapes(text, {"'", "\u2018", "\u2019", "\u201A", "\u201B"}) + "'";
}

std::string for_command_prompt(std::string_view text) {
    // The program's own parser halves the backslashes before a quote.
    std::string quoted = "\"";
    std::size_t backslashes = 0;
    for (const char letter : with_controls_spelled(text, [](unsigned, std::string_view) { return std::string("?"); })) {
        if (letter == '"') quoted.append(backslashes + 1, '\\');
        backslashes = letter == '\\' ? backslashes + 1 : 0;
        quoted += letter;
    }
    quoted.append(backslashes, '\\') += '"';
    if (text.find_first_of("\"%") == std::string_view::npos) return quoted;

    // The shell expands variables within quotes, and knows no escaped quote. So it is shown no quote at all.
    return with_escapes(quoted, {"^", "\"", "%", "&", "|", "<", ">", "(", ")"}, "^");
}

}  // namespace

std::string printable(std::string_view text) {
    return with_controls_spelled(text, [](unsigned code_point, std::string_view) {
        return code_point < 0x100 ? fmt::format("\\x{:02x}", code_point) : fmt::format("\\u{:04x}", code_point);
    });
}

std::string html_escaped(std::string_view text) {
    std::string result = printable(text);
    for (const auto& [from, to] :
         {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}})
        result = replace_all(result, from, to);
    return result;
}

std::string markdown_code(std::string_view text) {
    // Parsers disagree on an escaped bar within a table, so none is left.
    const std::string inner = replace_all(printable(text), "|", "\\x7c");
    std::string fence = "`";
    while (inner.find(fence) != std::string::npos) fence += '`';
    const char* gap = fence.size() > 1 || inner.empty() ? " " : "";
    return fmt::format("{0}{1}{2}{1}{0}", fence, gap, inner);
}

std::string shell_quoted(std::string_view text, Shell shell) {
    const auto is_plain = [](char c) {
        return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' || c == '_' || c == '.' ||
               c == '/';
    };
    if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
    if (shell == Shell::CommandPrompt) return for_command_prompt(text);
    return shell == Shell::PowerShell ? for_powershell(std::string(text)) : for_posix(std::string(text));
}

std::string_view obstacle_in(std::string_view text, Shell shell) {
    if (text.find('\0') != std::string_view::npos) return "a NUL character";
    if (shell == Shell::CommandPrompt && has_controls(text)) return "a control character";
    if (shell != Shell::PowerShell) return "";

    // Versions 5 and 7 hand these to a program in different ways.
    if (text.find('"') != std::string_view::npos) return "a double quote";
    if (text.ends_with('\\') && text.find(' ') != std::string_view::npos) return "a space and a final backslash";
    return text.empty() ? "nothing" : "";
}

}  // namespace ql
