#include "core/report/ranking.h"

#include "core/base/units.h"
#include "core/report/card_words.h"
#include "core/report/error_columns.h"

#include <algorithm>

namespace ql {
namespace {

/// A sound candidate that is no larger and has clearly less error.
std::optional<std::size_t> better_than(const Standing& standing, std::span<const Standing> standings) {
    std::optional<std::size_t> better;
    for (std::size_t i = 0; i < standings.size() && standing.error(); ++i) {
        const Standing& other = standings[i];
        if (!other.is_sound() || other.bytes > standing.bytes || !(other.error() < 0.9 * *standing.error())) continue;
        if (!better || other.error() < standings[*better].error()) better = i;
    }
    return better;
}

std::string title_of_best(const Standing& best, std::span<const Standing> standings) {
    const auto is_closer = [&](const Standing& other) { return other.error() && other.error() < best.error(); };
    return std::ranges::any_of(standings, is_closer) ? "the best of the sound files" : "the closest to the original";
}

std::string best_for_card(std::span<const Standing> standings, const GraphicsCard& card) {
    const std::size_t best = best_of(standings, card).value();
    if (!standings[best].suits(card))
        return fmt::format("None both fits your {} and is known to run there.", card_text(card));
    return fmt::format("The best for your {} is {}.", card_text(card), short_names(standings)[best]);
}

std::string last_parts(const Path& path, std::size_t count) {
    std::vector<std::string> parts;
    for (const Path& part : path) {
        if (!part.empty() && part != path.root_directory()) parts.push_back(to_text(part));
    }
    return join(std::span(parts).last(std::min(count, parts.size())), "/");
}

}  // namespace

std::vector<std::string> short_names(std::span<const Standing> standings) {
    std::vector<std::string> names;
    for (const Standing& standing : standings) {
        std::size_t count = 1;
        const auto is_confusable = [&](const Standing& other) {
            return last_parts(other.path, count) == last_parts(standing.path, count) &&
                   last_parts(other.path, SIZE_MAX) != last_parts(standing.path, SIZE_MAX);
        };
        while (std::ranges::any_of(standings, is_confusable)) ++count;
        names.push_back(last_parts(standing.path, count));
    }
    return names;
}

std::string_view grade_words(Grade grade) { return grade == Grade::Expected ? "as expected" : grade_name(grade); }

std::string grade_text(const Assessment& assessment) {
    switch (assessment.grade) {
        case Grade::Identical: return "Identical: every layer has the same bytes.";
        case Grade::Expected: return "As expected for its formats: no layer has more error than its format gives.";
        case Grade::Worse: return "Worse than expected. " + assessment.cause;
        case Grade::Broken: break;
    }
    return "Broken. " + assessment.cause;
}

Table ranking_table(std::span<const Standing> standings) {
    Table table{{{"name", "File"},
                 {"formats", "Format"},
                 {"bytes", "Size", CellKind::Bytes},
                 {"rel_l2", "Error", CellKind::Share},
                 {.key = "predicted_error", .title = "Predicted", .kind = CellKind::Share, .is_occasional = true},
                 {"worst_rel_l2", "Worst layer", CellKind::Share},
                 {"grade", "Grade"},
                 {"remark", "Remark"}}};
    const std::vector<std::string> names = short_names(standings);
    const std::optional<std::size_t> best = best_of(standings);
    for (std::size_t i = 0; i < standings.size(); ++i) {
        const Standing& standing = standings[i];
        std::string remark = standing.assessment ? standing.assessment->cause : "";
        if (const auto better = better_than(standing, standings); better && remark.empty())
            remark = names[*better] + " has less error, and is no larger";
        if (i == best && standings.size() > 1 && remark.empty()) remark = title_of_best(standing, standings);

        // A file that lacks layers may have no error in the others, and 0% would pass for praise.
        const bool misleads = !standing.is_sound() && standing.rel_l2 == 0.0;
        table.rows.push_back({names[i], text_or_empty(standing.formats),
                              standing.bytes ? Cell(*standing.bytes) : Cell(),
                              misleads ? Cell() : number_or_empty(standing.rel_l2),
                              number_or_empty(standing.predicted_error), number_or_empty(standing.worst_error),
                              standing.assessment ? Cell(std::string(grade_words(standing.assessment->grade))) : Cell(),
                              text_or_empty(remark)});
    }
    return table;
}

std::string ranking_summary(std::span<const Standing> standings, const std::optional<GraphicsCard>& card) {
    const std::optional<std::size_t> best = best_of(standings);
    if (!best) return "None of these files is sound.";

    const Standing& winner = standings[*best];
    std::string text = fmt::format("{} is {}: {}", short_names(standings)[*best], title_of_best(winner, standings),
                                   size_text(winner.bytes.value_or(0)));
    if (const auto error = winner.error())
        text +=
            fmt::format(", with {} error of {}", winner.predicted_error ? "a predicted" : "an", percent_text(*error));
    text += ".";
    if (card)
        text += winner.suits(*card) ? fmt::format(" It fits your {}.", card_text(*card))
                                    : " " + best_for_card(standings, *card);
    for (const Grade grade : {Grade::Worse, Grade::Broken}) {
        const auto count = std::ranges::count_if(standings, [&](const Standing& standing) {
            return standing.assessment && standing.assessment->grade == grade;
        });
        if (count == 0) continue;
        text += fmt::format(" {} {} {}.", counted(count, "file"), count == 1 ? "is" : "are",
                            grade == Grade::Worse ? "worse than expected" : "broken");
    }
    return text;
}

}  // namespace ql
