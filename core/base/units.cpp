#include "core/base/units.h"

#include "core/base/error.h"
#include "core/base/regex.h"
#include "core/base/text.h"

#include <array>
#include <charconv>
#include <cmath>
#include <optional>

namespace ql {
namespace {

struct Quantity {
    double value = 0;
    std::string unit;  ///< In lower case.
};

/// A number with a decimal point or comma, and whatever follows it.
std::optional<Quantity> read_quantity(std::string_view typed) {
    static const Regex thousands(R"(^\s*[1-9]\d{0,2},\d{3}(?!\d))");
    if (thousands.found_in(typed))
        fail(ErrorCode::Usage, "the comma in '{}' may mark thousands or a fraction; leave it out, or write a point",
             typed);

    std::string text = replace_all(lower_case(typed), ",", ".");
    text.erase(0, text.find_first_not_of(" +"));
    Quantity quantity;
    const char* const last = std::to_address(text.cend());
    const auto [end, problem] = std::from_chars(text.c_str(), last, quantity.value);
    if (problem != std::errc()) return std::nullopt;
    quantity.unit = replace_all({end, last}, " ", "");
    return quantity;
}

}  // namespace

std::string size_text(std::uint64_t bytes) {
    if (bytes < 1000) return fmt::format("{} B", bytes);
    auto value = static_cast<double>(bytes);
    for (const char* unit : {"kB", "MB", "GB"}) {
        value /= 1000;
        if (value < 999.95) return fmt::format("{:.{}f} {}", value, value < 10 ? 2 : 1, unit);
    }
    return fmt::format("{:.2f} TB", value / 1000);
}

std::string duration_text(double seconds) {
    if (seconds < 10) return fmt::format("{:.1f} s", seconds);
    if (seconds < 100) return fmt::format("{:.0f} s", seconds);
    if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
    return fmt::format("{:.1f} h", seconds / 3600);
}

std::string percent_text(double share) {
    if (!std::isfinite(share)) return "not finite";
    if (share == 0) return "0%";
    if (share == 1) return "100%";

    // A share just short of whole must not print as 100%.
    if (share > 0.99 && share < 1) return fmt::format("{:.4f}%", std::floor(share * 1e6) / 1e4);
    if (share < 1e-4) return fmt::format("{:.2g}%", share * 100);
    return fmt::format("{:.{}f}%", share * 100, share < 0.01 ? 3 : 2);
}

std::uint64_t parse_size(std::string_view text) {
    static constexpr std::array<std::pair<std::string_view, double>, 9> kPrefixes{{
        {"", 1},
        {"k", 1e3},
        {"m", 1e6},
        {"g", 1e9},
        {"t", 1e12},
        {"ki", 0x1p10},
        {"mi", 0x1p20},
        {"gi", 0x1p30},
        {"ti", 0x1p40},
    }};
    if (auto quantity = read_quantity(text)) {
        if (quantity->unit.ends_with('b')) quantity->unit.pop_back();
        for (const auto& [prefix, factor] : kPrefixes) {
            const double bytes = quantity->value * factor;
            if (quantity->unit == prefix && bytes >= 1 && bytes < 0x1p62)
                return static_cast<std::uint64_t>(std::llround(bytes));
        }
    }
    fail(ErrorCode::Usage, "'{}' is not a size; write it like 11GB, 10.5GiB or 800MB", text);
}

std::uint64_t parse_large_size(std::string_view text, std::string_view usual_unit) {
    const auto quantity = read_quantity(text);
    const bool is_bare = quantity && quantity->unit.empty() && quantity->value > 0 && quantity->value < 1000;
    const std::uint64_t size = parse_size(is_bare ? fmt::format("{} {}", text, usual_unit) : std::string(text));
    if (size < 100'000) fail(ErrorCode::Usage, "'{}' is too small a size; give it a unit, as in 12GB or 800MB", text);
    return size;
}

double parse_share(std::string_view text) {
    const auto quantity = read_quantity(text);
    if (quantity && quantity->value >= 0 && quantity->unit.empty()) return quantity->value;
    if (quantity && quantity->value >= 0 && quantity->unit == "%") return quantity->value / 100;
    fail(ErrorCode::Usage, "'{}' is not a relative L2; write it like 0.02 or 2%", text);
}

}  // namespace ql
