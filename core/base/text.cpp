#include "core/base/text.h"

#include "core/base/error.h"

#include <algorithm>

namespace ql {
namespace {

/// Removes the leading digits from `text` and returns them without leading zeros.
std::string_view take_number(std::string_view& text) {
    const auto length = static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
    const auto digits = text.substr(0, length);
    text.remove_prefix(length);
    return digits.substr(std::min(digits.find_first_not_of('0'), length));
}

bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U; }

}  // namespace

bool natural_less(std::string_view a, std::string_view b) {
    const auto whole_a = a;
    const auto whole_b = b;

    // Names mostly share a long start, which decides nothing up to the number that it may end in.
    auto shared = static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
    while (shared > 0 && is_digit(a[shared - 1])) --shared;
    a.remove_prefix(shared);
    b.remove_prefix(shared);

    while (!a.empty() && !b.empty()) {
        if (is_digit(a[0]) && is_digit(b[0])) {
            const std::string_view number_a = take_number(a);
            const std::string_view number_b = take_number(b);
            // Without leading zeros, the longer number is the greater.
            if (number_a.size() != number_b.size()) return number_a.size() < number_b.size();
            if (number_a != number_b) return number_a < number_b;
        } else if (a[0] != b[0]) {
            return static_cast<unsigned char>(a[0]) < static_cast<unsigned char>(b[0]);
        } else {
            a.remove_prefix(1);
            b.remove_prefix(1);
        }
    }

    // "01" and "1" are equal by value, and still need an order.
    if (a.empty() && b.empty()) return whole_a < whole_b;
    return a.empty();
}

std::string lower_case(std::string_view text) {
    std::string result(text);
    for (char& c : result) {
        if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    }
    return result;
}

std::string capitalised(std::string_view text) {
    std::string result(text);
    if (!text.empty() && text[0] >= 'a' && text[0] <= 'z') result[0] = static_cast<char>(text[0] - 'a' + 'A');
    return result;
}

std::size_t characters(std::string_view text) {
    return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, is_continuation));
}

bool is_number(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
        parts.push_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    parts.push_back(text);
    return parts;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
    std::string result;
    for (const auto& part : parts) {
        if (&part != parts.data()) result += separator;
        result += part;
    }
    return result;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (auto at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
        result.append(text.substr(0, at)).append(to);
        text.remove_prefix(at + from.size());
    }
    return result.append(text);
}

std::string list_some(std::span<const std::string> names, std::size_t most) {
    if (names.size() <= most) return join(names, ", ");
    return fmt::format("{} and {} more", join(names.first(most), ", "), names.size() - most);
}

std::string counted(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shortened(std::string_view text, std::size_t most) {
    if (text.size() <= most) return std::string(text);
    while (most > 0 && is_continuation(text[most])) --most;
    return std::string(text.substr(0, most)) + "...";
}

std::string shortened_at_start(std::string_view text, std::size_t most) {
    if (text.size() <= most) return std::string(text);
    text.remove_prefix(text.size() - most);
    while (!text.empty() && is_continuation(text.front())) text.remove_prefix(1);
    return fmt::format("...{}", text);
}

}  // namespace ql
