// The tables of a comparison.

#include "core/base/units.h"
#include "core/report/error_columns.h"
#include "core/report/prediction.h"
#include "core/report/tables.h"

#include <nlohmann/json.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ql {
namespace {

/// A marker without the fields that the other shares, so that the difference fits a cell.
std::optional<std::string> own_fields(const Marker* marker, const Marker* other) {
    if (marker == nullptr) return std::nullopt;
    if (other == nullptr || !marker->damage().empty() || !other->damage().empty()) return marker->text();
    Json fields = marker->json();
    for (const auto& item : other->json().items()) {
        if (fields.contains(item.key()) && fields[item.key()] == item.value()) fields.erase(item.key());
    }
    if (fields.size() == marker->json().size()) return marker->text();
    return fields.empty() ? "(no other field)" : "… " + python_dumps(fields);
}

Cell format_of(const LayerView& view) { return view.empty() ? Cell() : Cell(view.first_layer().layout.name); }

}  // namespace

Row comparison_row(const LayerPair& pair, const PairResult& result, const CalibrationPtr& calibration) {
    Row row{pair.name, std::string(state_name(result.state)), format_of(pair.reference), format_of(pair.candidate)};
    add_errors(row, result.sums ? &*result.sums : nullptr);
    const bool renamed = !pair.candidate.empty() && pair.candidate.name() != pair.name;
    row.insert(row.end(), {number_or_empty(result.codes.share()), number_or_empty(result.scales.share()),
                           result.scales.total > 0 ? Cell(result.scale_ulps) : Cell(),
                           renamed ? Cell(pair.candidate.name()) : Cell(), text_or_empty(result.note)});
    if (calibration) add_outputs(row, result.output, harm_of(pair, result, *calibration));
    return row;
}

std::string pair_summary(const LayerPair& pair, const PairResult& result) {
    const LayerView& present = pair.reference.empty() ? pair.candidate : pair.reference;
    std::string text = fmt::format("{} {}", shape_text(present.shape()), present.first_layer().layout.name);
    if (!pair.reference.empty() && !pair.candidate.empty())
        text += " against " + pair.candidate.first_layer().layout.name;
    if (result.state != PairState::Differs || !result.sums)
        text += fmt::format(": {}", replace_all(state_name(result.state), "-", " "));
    else
        text += fmt::format(": relative L2 {}, cosine {:.6f}, largest error {:.3g}",
                            percent_text(result.sums->rel_l2()), result.sums->cosine(), result.sums->max_abs);
    return result.note.empty() ? text : fmt::format("{}; {}", text, result.note);
}

Table comparison_table(const Comparison& comparison) {
    Table table{
        {{"name", "Layer"}, {"state", "State"}, {"reference_format", "Reference"}, {"candidate_format", "Candidate"}}};
    add_error_columns(table);
    table.columns.insert(table.columns.end(), {{"codes_equal", "Codes equal", CellKind::Share},
                                               {"scales_equal", "Scales equal", CellKind::Share},
                                               {"scale_ulps", "Scale ulps", CellKind::Count},
                                               {"candidate_name", "Candidate's name"},
                                               {"note", "Note"}});
    if (comparison.calibration) add_output_columns(table);
    for (std::size_t i = 0; i < comparison.results.size(); ++i)
        table.rows.push_back(
            comparison_row(comparison.alignment->pairs[i], comparison.results[i], comparison.calibration));
    return table;
}

Table difference_table(const Comparison& comparison) {
    const auto differs = [&](std::size_t row) { return comparison.results[row].state != PairState::Identical; };
    return comparison_table(comparison)
        .rows_where(differs)
        .picked({"name", "state", "reference_format", "candidate_format", "rel_l2", "output_rel_l2", "harm", "cosine",
                 "max_abs", "codes_equal", "scales_equal", "scale_ulps", "note"});
}

Table text_difference_table(const Comparison& comparison, MetadataShown shown) {
    Table table{{{"name", "Where"}, {"reference", "Reference"}, {"candidate", "Candidate"}}};
    const auto text = [](const std::optional<std::string>& value) {
        return value ? shortened(*value, 2000) : "(none)";
    };
    const auto metadata = [&](const std::optional<std::string>& value) {
        return value && shown == MetadataShown::Sizes ? fmt::format("({}, not shown)", size_text(value->size()))
                                                      : text(value);
    };
    for (const MetadataDifference& entry : comparison.metadata)
        table.rows.push_back({"metadata " + entry.key, metadata(entry.reference), metadata(entry.candidate)});

    // Hundreds of layers share each change of marker, so they make one row.
    std::map<std::pair<std::string, std::string>, std::vector<std::string>> changes;
    for (const LayerPair& pair : comparison.alignment->pairs) {
        if (pair.reference.empty() || pair.candidate.empty()) continue;
        const auto& a = pair.reference.first_layer().marker;
        const auto& b = pair.candidate.first_layer().marker;
        if (a && b ? a->same_as(*b) : a == b) continue;
        changes[{text(own_fields(a.get(), b.get())), text(own_fields(b.get(), a.get()))}].push_back(pair.name);
    }
    for (const auto& [texts, layers] : changes)
        table.rows.push_back({"marker of " + list_some(layers, 1), texts.first, texts.second});
    return table;
}

}  // namespace ql
