#include "core/base/escaping.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/batch/model_card.h"

#include <algorithm>

namespace ql {
namespace {

constexpr int kPlotWidth = 900;
constexpr int kLineHeight = 24;
constexpr int kHeadHeight = 36;
constexpr int kSizeStart = 400;
constexpr int kErrorStart = 650;
constexpr double kLongestBar = 165;
constexpr std::size_t kLongestLabel = 54;

std::string svg_text(double x, int y, std::string_view text, std::string_view attributes = "") {
    return fmt::format(R"(<text x="{:.1f}" y="{}"{}>{}</text>)", x, y, attributes, html_escaped(text)) + "\n";
}

std::string svg_bar(int x, int y, double share, std::string_view colour, const std::string& figure) {
    const double width = std::max(1.0, kLongestBar * share);
    return fmt::format(R"(<rect x="{}" y="{}" width="{:.1f}" height="16" fill="{}"/>)", x, y - 13, width, colour) +
           svg_text(x + width + 6, y, figure);
}

}  // namespace

std::string size_and_error_plot(std::span<const LedgerEntry> files) {
    double largest_size = 1;
    double largest_error = 1e-9;
    for (const LedgerEntry& file : files) {
        largest_size = std::max(largest_size, static_cast<double>(file.bytes));
        largest_error = std::max(largest_error, file.mean_error.value_or(0));
    }

    // It brings its own background, since the page around it may be dark.
    std::string svg = fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="sans-serif" )"
        R"(font-size="12" fill="#222"><rect width="{0}" height="{1}" fill="#fff"/>)",
        kPlotWidth, kHeadHeight + (kLineHeight * std::ssize(files)) + 8);
    constexpr std::string_view kBold = R"( font-weight="bold")";
    svg +=
        "\n" + svg_text(kSizeStart, 22, "Size", kBold) + svg_text(kErrorStart, 22, "Mean error of the weights", kBold);

    int y = kHeadHeight + 14;
    for (const LedgerEntry& file : in_card_order(files)) {
        svg += svg_text(kSizeStart - 12, y, shortened_at_start(file.name, kLongestLabel), R"( text-anchor="end")");
        svg += svg_bar(kSizeStart, y, static_cast<double>(file.bytes) / largest_size, "#0072b2", size_text(file.bytes));
        if (file.mean_error)
            svg += svg_bar(kErrorStart, y, *file.mean_error / largest_error, "#e69f00", percent_text(*file.mean_error));
        else svg += svg_text(kErrorStart, y, "not quantized");
        y += kLineHeight;
    }
    return svg + "</svg>\n";
}

}  // namespace ql
