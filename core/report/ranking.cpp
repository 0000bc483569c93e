#include "core/report/ranking.h"

#include "core/base/units.h"
#include "core/report/error_columns.h"
#include "core/report/prediction.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include "core/report/advice_report.h"

namespace ql {
namespace {

/// The quantized formats by their share of the bytes, or else the commonest dense one.
std::string main_formats(const Checkpoint& checkpoint) {
    const bool is_quantized = std::ranges::any_of(checkpoint.layers(), &Layout::quantized, &Layer::layout);
    std::map<std::string, std::uint64_t> bytes;
    for (const Layer& layer : checkpoint.layers()) {
        if (layer.layout.quantized == is_quantized) bytes[layer.layout.name] += layer.bytes();
    }
    std::vector<std::string> names;
    for (const auto& [name, size] : bytes) names.push_back(name);
    std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) { return bytes.at(name); });
    if (!is_quantized && !names.empty()) names.resize(1);
    return list_some(names, 3);
}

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

std::string best_for_card(std::span<const Standing> standings, const GraphicsCard& card) {
    const std::optional<std::size_t> best = best_of(standings, card);
    if (!best) return fmt::format("None leaves room to work on your {}.", card_text(card));
    return fmt::format("The best that fits your {} is {}.", card_text(card), short_names(standings)[*best]);
}

std::string last_parts(const Path& path, std::size_t count) {
    std::vector<std::string> parts;
    for (const Path& part : path) {
        if (!part.empty() && part != path.root_directory()) parts.push_back(to_text(part));
    }
    return join(std::span(parts).last(std::min(count, parts.size())), "/");
}

}  // namespace

Standing standing_before(const Comparison& lined_up) {
    const Checkpoint& file = *lined_up.candidate;
    return {.path = file.path(), .bytes = file.file_bytes(), .formats = main_formats(file)};
}

Standing standing_after(const Comparison& finished) {
    Standing standing = standing_before(finished);
    standing.assessment = assess(finished);
    standing.rel_l2 = finished.rel_l2();
    if (const auto prediction = prediction_of(finished)) standing.predicted_error = prediction->error();
    if (const auto worst = standing.assessment->worst_pair) {
        standing.worst_layer = finished.alignment->pairs[*worst].name;
        if (const auto& sums = finished.results[*worst].sums) standing.worst_error = sums->rel_l2();
    }
    return standing;
}

Standing failed_standing(Path path, const Error& failure) {
    const std::string cause = replace_all(failure.what(), to_text(path), to_text(path.filename()));
    return {.path = std::move(path),
            .assessment = Assessment{Grade::Broken, fmt::format("It cannot be read: {}.", cause)},
            .failure = failure};
}

std::optional<std::size_t> best_of(std::span<const Standing> standings) {
    const auto key = [](const Standing& standing) {
        return std::tuple(!standing.is_sound(), standing.error(), standing.bytes);
    };
    std::optional<std::size_t> best;
    for (std::size_t i = 0; i < standings.size(); ++i) {
        const std::optional<Assessment>& assessment = standings[i].assessment;
        if (!assessment || assessment->grade == Grade::Broken) continue;
        if (!best || key(standings[i]) < key(standings[*best])) best = i;
    }
    return best;
}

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
        if (i == best && standings.size() > 1 && remark.empty()) remark = "the closest to the original";

        table.rows.push_back({names[i], text_or_empty(standing.formats),
                              standing.bytes ? Cell(*standing.bytes) : Cell(), number_or_empty(standing.rel_l2),
                              number_or_empty(standing.predicted_error), number_or_empty(standing.worst_error),
                              standing.assessment ? Cell(std::string(grade_words(standing.assessment->grade))) : Cell(),
                              text_or_empty(remark)});
    }
    return table;
}

std::optional<std::size_t> best_of(std::span<const Standing> standings, const GraphicsCard& card) {
    std::vector<Standing> fitting(standings.begin(), standings.end());
    for (Standing& standing : fitting) {
        if (fit_of(standing.bytes.value_or(0), card) != MemoryFit::Fits) standing.assessment.reset();
    }
    return best_of(fitting);
}

std::string ranking_summary(std::span<const Standing> standings, const std::optional<GraphicsCard>& card) {
    const std::optional<std::size_t> best = best_of(standings);
    if (!best) return "None of these files is sound.";

    const Standing& winner = standings[*best];
    std::string text = fmt::format("{} is the closest to the original: {}", short_names(standings)[*best],
                                   size_text(winner.bytes.value_or(0)));
    if (const auto error = winner.error())
        text +=
            fmt::format(", with {} error of {}", winner.predicted_error ? "a predicted" : "an", percent_text(*error));
    text += ".";
    if (card && fit_of(winner.bytes.value_or(0), *card) != MemoryFit::Fits)
        text += " " + best_for_card(standings, *card);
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
