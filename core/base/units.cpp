#include "core/base/units.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <array>
#include <charconv>
#include <cmath>

namespace ql {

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
    static constexpr std::array<std::pair<std::string_view, double>, 10> kUnits{{
        {"", 1},
        {"b", 1},
        {"kb", 1e3},
        {"mb", 1e6},
        {"gb", 1e9},
        {"tb", 1e12},
        {"kib", 0x1p10},
        {"mib", 0x1p20},
        {"gib", 0x1p30},
        {"tib", 0x1p40},
    }};
    double value = 0;
    const char* const last = std::to_address(text.end());
    const auto [end, problem] = std::from_chars(std::to_address(text.begin()), last, value);
    const auto unit = replace_all(lower_case({end, last}), " ", "");
    for (const auto& [name, factor] : kUnits) {
        const double bytes = value * factor;
        if (problem == std::errc() && unit == name && bytes >= 1 && bytes < 0x1p62) {
            return static_cast<std::uint64_t>(std::llround(bytes));
        }
    }
    fail(ErrorCode::Usage, "'{}' is not a size; write it like 11GB, 10.5GiB or 800MB", text);
}

}  // namespace ql
