#include "core/base/escaping.h"
#include "core/base/units.h"
#include "core/report/documents.h"
#include "core/report/prediction.h"

#include <algorithm>

namespace ql {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Checkpoint comparison</title>
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; font-size: 13px; margin: 1rem 0; }
th, td { padding: 2px 10px; text-align: left; border-bottom: 1px solid #8884; overflow-wrap: anywhere; }
.n { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
svg { width: 100%; } svg text { fill: currentColor; font-size: 12px; } svg rect { fill: #2b7fc3; }
footer { opacity: .7; font-size: 13px; }
</style></head><body>
)";

std::string table_html(const Table& table) {
    const auto cell = [&](const char* tag, std::size_t column, const std::string& text) {
        return fmt::format("<{0}{1}>{2}</{0}>", tag, table.columns[column].kind == CellKind::Text ? "" : " class=\"n\"",
                           html_escaped(text));
    };
    std::string html = "<table><tr>";
    for (std::size_t c = 0; c < table.columns.size(); ++c) html += cell("th", c, table.columns[c].title);
    for (const Row& row : table.rows) {
        html += "</tr>\n<tr>";
        for (std::size_t c = 0; c < row.size(); ++c) html += cell("td", c, cell_text(row[c], table.columns[c].kind));
    }
    return html + "</tr></table>\n";
}

std::string chart_html(const Comparison& comparison) {
    std::vector<std::pair<std::string, double>> bars;
    for (std::size_t i = 0; i < comparison.results.size(); ++i) {
        const auto& sums = comparison.results[i].sums;
        if (sums && sums->error_squares > 0 && std::isfinite(sums->rel_l2()))
            bars.emplace_back(comparison.alignment->pairs[i].name, sums->rel_l2());
    }
    if (bars.empty()) return "";
    const double peak = std::ranges::max(bars, {}, &decltype(bars)::value_type::second).second;
    const double step = 930.0 / static_cast<double>(bars.size());
    std::string html = fmt::format(
        R"(<h2>Relative L2 by layer</h2><svg viewBox="0 0 1000 200" role="img" aria-label="Relative L2 of each differing layer"><text x="0" y="14">{}</text><text x="0" y="195">0%</text>)",
        percent_text(peak));
    for (std::size_t i = 0; i < bars.size(); ++i) {
        const double height = 190 * bars[i].second / peak;
        html +=
            fmt::format(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}"><title>{}: {}</title></rect>)",
                        70 + (step * static_cast<double>(i)), 195 - height, step * 0.85, height,
                        html_escaped(bars[i].first), percent_text(bars[i].second));
    }
    return html + "</svg>\n";
}

/// File names only: the page is for publishing, and folders are private.
std::string side_html(std::string_view role, const Checkpoint& checkpoint) {
    return fmt::format("<h2>{}: {} ({})</h2>\n{}", role, html_escaped(to_text(checkpoint.path().filename())),
                       size_text(checkpoint.file_bytes()), table_html(format_summary(checkpoint)));
}

}  // namespace

std::string comparison_html(const Comparison& comparison) {
    std::string html =
        fmt::format("{}<h1>Checkpoint comparison</h1>\n<p>{}</p>\n", kHead, html_escaped(comparison.verdict()));
    if (const auto prediction = prediction_of(comparison))
        html += fmt::format("<p>{}</p>\n", html_escaped(prediction_text(*prediction)));
    html += side_html("Reference", *comparison.reference) + side_html("Candidate", *comparison.candidate) +
            chart_html(comparison);
    if (const Table texts = text_difference_table(comparison, MetadataShown::Sizes); !texts.rows.empty())
        html += "<h2>Metadata and markers</h2>\n" + table_html(texts);
    if (const Table layers = difference_table(comparison); !layers.rows.empty())
        html += "<h2>Layers that are not identical</h2>\n" + table_html(layers);
    return html + fmt::format(
                      "<footer>Made with Quantlens {}. These are errors of weights, not a measure of picture "
                      "quality.</footer>\n</body></html>\n",
                      program_version());
}

}  // namespace ql
