#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ql {

/// Orders runs of digits by value, so that layers.2 comes before layers.10.
bool natural_less(std::string_view a, std::string_view b);

std::string lower_case(std::string_view text);
/// With its first letter in upper case, if that is in ASCII.
std::string capitalised(std::string_view text);
/// How many code points it has.
std::size_t characters(std::string_view text);
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_number(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> parts, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// "a, b, c and 4 more".
std::string list_some(std::span<const std::string> names, std::size_t most = 3);
/// "1 layer", "3 layers".
std::string counted(std::uint64_t count, std::string_view noun);
/// At most `most` bytes and an ellipsis, cut between characters.
std::string shortened(std::string_view text, std::size_t most);
/// The same, for a text whose end tells the most.
std::string shortened_at_start(std::string_view text, std::size_t most);

}  // namespace ql
