#include "app/cli/commands.h"
#include "core/library/library_report.h"
#include "core/request/report_files.h"

#include <algorithm>

namespace ql::cli {
namespace {

/// For a narrow terminal: the name, and the other cells below it.
void print_as_two_lines(const Table& table, const Row& row, Style style, Console& console) {
    std::vector<std::string> facts;
    for (std::size_t c = 1; c < row.size(); ++c) {
        const std::string text = cell_text(row[c], table.columns[c].kind);
        if (!text.empty()) facts.push_back((table.columns[c].key == "belongs_in" ? "belongs in " : "") + text);
    }
    console.line(cell_text(row.front(), CellKind::Text), Style::Strong);
    console.line("  " + join(facts, "; "), style);
}

void print_library(const Library& library, Console& console) {
    const auto style_of_row = [&](std::size_t row) {
        if (library.models[row].verdict == Verdict::Fails) return Style::Error;
        return library.models[row].is_misplaced ? Style::Warning : Style::Plain;
    };
    const Table table = library_table(library).picked(
        {"name", "kind", "family", "formats", "bytes", "health", "belongs_in", "versions"});
    if (console.fits(table)) {
        console.table(table, style_of_row);
    } else {
        for (std::size_t row = 0; row < table.rows.size(); ++row)
            print_as_two_lines(table, table.rows[row], style_of_row(row), console);
        console.line("");
    }
    console.line(library_summary(library), Style::Strong);
    if (std::ranges::count(library.models, Verdict::Fails, &ModelSummary::verdict) > 0)
        console.status("'quantlens-cli check FILE' says why a file fails, and what mends it.");
}

}  // namespace

int run_list(const Options& options, Console& console) {
    const JobContext context = console.job(options, false);
    Listing listing = list_models(to_path(options.first), context.stop);
    const Path csv = to_path(options.csv);
    const ReportFiles reports(Inputs().add(listing.paths_file), {csv});
    const Library library = read_library(std::move(listing), context);
    for (const std::string& warning : library.listing.warnings) console.warn(warning);

    reports.write(csv, [&] { return to_csv(library_table(library)); });
    console.result([&] { return library_json(library); }, [&] { print_library(library, console); });
    return 0;
}

}  // namespace ql::cli
