#include "app/cli/commands.h"
#include "app/cli/remedies.h"
#include "app/cli/requests.h"
#include "app/cli/slips.h"
#include "core/base/units.h"
#include "core/report/documents.h"
#include "core/report/prediction.h"
#include "core/request/comparing.h"

#include <algorithm>
#include <set>

namespace ql::cli {
namespace {

void print_warnings(const PreparedComparison& prepared, Console& console) {
    std::set<std::string> printed;
    const auto print = [&](const std::vector<std::string>& warnings) {
        for (const std::string& warning : warnings) {
            if (printed.insert(warning).second) console.warn(warning);
        }
    };
    for (const std::optional<Comparison>& comparison : prepared.comparisons) {
        if (!comparison) continue;
        print(comparison->reference->warnings());
        print(comparison->candidate->warnings());
        if (comparison->calibration) print(comparison->calibration->warnings());
    }
}

void print_grade(const Standing& standing, const std::string& opening, Console& console) {
    const Assessment& assessment = standing.assessment.value();
    console.line(opening + grade_text(assessment), standing.is_sound() ? Style::Good : Style::Error);
    if (assessment.mending) console.line("  " + repair_command(standing.path, *assessment.mending));
}

int report_one(const CompareRequest& request, const PreparedComparison& finished, std::optional<double> tolerance,
               Console& console) {
    const Standing& standing = finished.standings.front();
    if (standing.failure) throw Error(*standing.failure);
    const Comparison& comparison = finished.comparisons.front().value();
    if (tolerance) comparison.require_errors_known();
    const bool agrees = comparison.agrees(tolerance);

    finished.reports.write(request.table, [&] { return to_csv(comparison_table(comparison)); });
    finished.reports.write(request.page, [&] { return comparison_html(comparison); });
    console.result([&] { return compare_json(comparison, standing, agrees); },
                   [&] {
                       console.long_table(difference_table(comparison), "differing layer", "rel_l2");
                       console.long_table(text_difference_table(comparison), "differing text");
                       for (const std::string& note : comparison.alignment->notes) console.line("Note: " + note);
                       if (standing.assessment->grade != Grade::Identical) print_grade(standing, "", console);
                       console.line(comparison.verdict());
                       if (const auto prediction = prediction_of(comparison))
                           console.line(prediction_text(*prediction));
                       if (tolerance)
                           console.line(fmt::format("{} the tolerance of {}.", agrees ? "Within" : "Not within",
                                                    percent_text(*tolerance)));
                   });
    return agrees ? 0 : 1;
}

/// The status that this candidate would give alone.
int status_of(const std::optional<Comparison>& comparison, std::optional<double> tolerance, Console& console) {
    if (!comparison) return 2;
    try {
        if (tolerance) comparison->require_errors_known();
    } catch (const Error& error) {
        console.warn(with_flags(error, "compare").what());
        return 2;
    }
    return comparison->agrees(tolerance) ? 0 : 1;
}

int report_several(const CompareRequest& request, const PreparedComparison& finished, std::optional<double> tolerance,
                   const std::optional<GraphicsCard>& card, Console& console) {
    const std::vector<Standing>& standings = finished.standings;
    int worst = 0;
    std::vector<bool> agreements;
    for (const std::optional<Comparison>& comparison : finished.comparisons) {
        const int status = status_of(comparison, tolerance, console);
        agreements.push_back(status == 0);
        worst = std::max(worst, status);
    }

    finished.reports.write(request.table, [&] { return to_csv(ranking_table(standings)); });
    console.result([&] { return ranking_json(*finished.reference, standings, agreements, finished.device, card); },
                   [&] {
                       console.table(ranking_table(standings).picked(
                           {"name", "formats", "bytes", "rel_l2", "predicted_error", "worst_rel_l2", "grade"}));
                       const std::vector<std::string> names = short_names(standings);
                       for (std::size_t i = 0; i < standings.size(); ++i) {
                           if (!standings[i].is_sound()) print_grade(standings[i], names[i] + ": ", console);
                       }
                       console.line(ranking_summary(standings, card), Style::Strong);
                       if (tolerance)
                           console.line(fmt::format("Within the tolerance of {}: {} of {}.", percent_text(*tolerance),
                                                    std::ranges::count(agreements, true), standings.size()));
                   });
    return worst;
}

}  // namespace

int run_compare(const Options& options, Console& console) {
    const CompareRequest request = compare_request(options);
    const std::optional<double> tolerance = share_option("--tolerance", options.tolerance, console);
    const std::optional<GraphicsCard> card = named_card(options);
    PreparedComparison prepared = prepare(request, console.job(options, false));
    print_warnings(prepared, console);
    const PreparedComparison finished = ql::run(std::move(prepared), console.job(options, true));
    console.note_fallback(finished.device);
    if (request.candidates.size() == 1) return report_one(request, finished, tolerance, console);
    return report_several(request, finished, tolerance, card, console);
}

}  // namespace ql::cli
