#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Sizes, times and shares as people read and type them.
namespace ql {

constexpr std::uint64_t kGigabyte = 1'000'000'000;

/// Decimal units, as download pages show them.
std::string size_text(std::uint64_t bytes);
std::string duration_text(double seconds);
std::string percent_text(double share);
/// Reads "11GB" or "11,5g" (decimal), "10.5 GiB" (binary) or a plain count of bytes.
std::uint64_t parse_size(std::string_view text);
/// The same for a card's memory or a whole model, where a bare "12" cannot mean bytes, and gets that unit.
std::uint64_t parse_large_size(std::string_view text, std::string_view usual_unit = "GB");
/// Reads "0.03" or "3%".
double parse_share(std::string_view text);

}  // namespace ql
