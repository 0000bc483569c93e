#include "app/cli/commands.h"
#include "core/library/library_report.h"
#include "core/request/report_files.h"

namespace ql::cli {

int run_list(const Options& options, Console& console) {
    const Path csv = to_path(options.csv);
    const ReportFiles reports({}, {csv});
    const JobContext context = console.job(options, false);
    const Library library = read_library(list_models(to_path(options.first), context.stop), context);
    for (const std::string& warning : library.listing.warnings) console.warn(warning);

    const auto style_of = [&](std::size_t row) {
        if (library.models[row].verdict == Verdict::Fails) return Style::Error;
        return library.models[row].is_misplaced ? Style::Warning : Style::Plain;
    };
    reports.write(csv, [&] { return to_csv(library_table(library)); });
    console.result([&] { return library_json(library); },
                   [&] {
                       console.table(library_table(library).picked({"name", "kind", "family", "formats", "bytes",
                                                                    "health", "belongs_in", "versions"}),
                                     style_of);
                       console.line(library_summary(library), Style::Strong);
                       if (std::ranges::count(library.models, Verdict::Fails, &ModelSummary::verdict) > 0)
                           console.status("'quantlens-cli check FILE' says why a file fails, and what mends it.");
                   });
    return 0;
}

}  // namespace ql::cli
