#include "core/report/tables.h"

#include "core/base/units.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace ql {
namespace {

Cell text_or_empty(std::string text) { return text.empty() ? Cell() : Cell(std::move(text)); }

Cell number_or_empty(std::optional<double> number) { return number ? Cell(*number) : Cell(); }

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

void add_error_columns(Table& table) {
    table.columns.insert(table.columns.end(), {{"rel_l2", "Rel. L2", CellKind::Error},
                                               {"cosine", "Cosine", CellKind::Cosine},
                                               {"max_abs", "Max error", CellKind::Number}});
}

void add_errors(Row& row, const ErrorSums* sums, bool with_max = true) {
    if (sums == nullptr) row.resize(row.size() + 3);
    else row.insert(row.end(), {sums->rel_l2(), sums->cosine(), with_max ? Cell(sums->max_abs) : Cell()});
}

void add_percentile_columns(Table& table) {
    table.columns.insert(table.columns.end(), {{"p50_abs", "Median", CellKind::Number},
                                               {"p99_abs", "99%", CellKind::Number},
                                               {"p999_abs", "99.9%", CellKind::Number}});
}

void add_percentiles(Row& row, const ErrorPercentiles& percentiles, double max_abs) {
    for (const double value : {percentiles.median, percentiles.p99, percentiles.p999})
        row.emplace_back(std::min(value, max_abs));
}

struct ErrorTotals {
    std::uint64_t layers = 0;
    double sum = 0;
    double worst = -1;
    std::string worst_layer;

    void add(const std::string& layer, const ErrorSums& sums) {
        ++layers;
        sum += sums.rel_l2();
        if (sums.rel_l2() > worst) std::tie(worst, worst_layer) = std::pair(sums.rel_l2(), layer);
    }
    double mean() const { return sum / static_cast<double>(layers); }
};

Cell format_of(const LayerView& view) { return view.empty() ? Cell() : Cell(view.first_layer().layout.name); }

}  // namespace

Table layer_table(const Checkpoint& checkpoint) {
    Table table{{{"name", "Layer"},
                 {"format", "Format"},
                 {"shape", "Shape"},
                 {"dtype", "Dtype"},
                 {"bytes", "Size", CellKind::Bytes},
                 {"problem", "Problem"}}};
    for (const Layer& layer : checkpoint.layers()) {
        const Cell dtype =
            layer.stored.weight != nullptr ? Cell(std::string(info(layer.stored.weight->dtype).name)) : Cell();
        table.rows.push_back({layer.name, layer.layout.name, layer.layout.shape, dtype, layer.bytes(),
                              text_or_empty(layer.layout.problem)});
    }
    return table;
}

Row tensor_row(const Tensor& tensor) {
    return {tensor.name, {}, tensor.shape, std::string(info(tensor.dtype).name), tensor.bytes(), {}};
}

Table format_summary(const Checkpoint& checkpoint) {
    struct Totals {
        std::uint64_t layers = 0;
        std::uint64_t parameters = 0;
        std::uint64_t bytes = 0;
    };
    std::map<std::string, Totals> by_format;
    for (const Layer& layer : checkpoint.layers()) {
        Totals& totals = by_format[layer.layout.name];
        totals = {totals.layers + 1, totals.parameters + element_count(layer.layout.shape),
                  totals.bytes + layer.bytes()};
    }
    Table table{{{"format", "Format"},
                 {"layers", "Layers", CellKind::Count},
                 {"parameters", "Parameters", CellKind::Count},
                 {"bytes", "Size", CellKind::Bytes}}};
    for (const auto& [format, totals] : by_format)
        table.rows.push_back({format, totals.layers, totals.parameters, totals.bytes});
    std::ranges::stable_sort(table.rows, std::greater(),
                             [](const Row& row) { return std::get<std::uint64_t>(row.back()); });
    return table;
}

Table metadata_table(const Metadata& metadata) {
    Table table{{{"key", "Metadata"}, {"value", "Value"}}};
    for (const auto& [key, value] : metadata) table.rows.push_back({key, shortened(value, 200)});
    return table;
}

Table marker_table(const Checkpoint& checkpoint) {
    std::map<std::string, std::uint64_t> counts;
    for (const Layer& layer : checkpoint.layers()) {
        if (layer.marker) ++counts[layer.marker->damage().empty() ? shortened(layer.marker->text(), 200) : "(damaged)"];
    }
    Table table{{{"layers", "Layers", CellKind::Count}, {"marker", "Marker"}}};
    for (const auto& [text, count] : counts) table.rows.push_back({count, text});
    return table;
}

Table plan_table(const Plan& plan, const ConvertResult* result) {
    Table table{{{"name", "Layer"},
                 {"action", "Action"},
                 {"format", "Format"},
                 {"bytes", "Size", CellKind::Bytes},
                 {"reason", "Reason"},
                 {"shape", "Shape"},
                 {"source_format", "Source"},
                 {"output_name", "Written as"}}};
    add_error_columns(table);
    for (std::size_t i = 0; i < plan.layers.size(); ++i) {
        const PlannedLayer& layer = plan.layers[i];
        Row& row = table.rows.emplace_back(
            Row{layer.source->name, std::string(action_name(layer.choice.action)), layer.format_name(), layer.bytes,
                layer.choice.reason, layer.source->layout.shape, layer.source->layout.name, layer.output_name});
        const bool measured = result != nullptr && layer.choice.action == Action::Quantize;
        add_errors(row, measured ? &result->layers[i].sums : nullptr, measured && result->statistics);
    }
    return table;
}

Table measurement_table(const Measurement& measurement) {
    Table table{{{"name", "Layer"}, {"format", "Format"}, {"shape", "Shape"}, {"bytes", "Size", CellKind::Bytes}}};
    add_error_columns(table);
    add_percentile_columns(table);
    for (const Trial& trial : measurement.trials) {
        Row& row = table.rows.emplace_back(
            Row{trial.layer->name, std::string(trial.format->name), trial.layer->layout.shape, trial.bytes});
        add_errors(row, &trial.sums);
        add_percentiles(row, trial.percentiles, trial.sums.max_abs);
    }
    return table;
}

Table measurement_summary(const Measurement& measurement) {
    Table table{{{"format", "Format"},
                 {"layers", "Layers", CellKind::Count},
                 {"bytes", "Size", CellKind::Bytes},
                 {"mean", "Mean rel. L2", CellKind::Error},
                 {"worst", "Worst", CellKind::Error},
                 {"worst_layer", "In layer"}}};
    for (const Format& format : all_formats()) {
        ErrorTotals totals;
        std::uint64_t bytes = 0;
        for (const Trial& trial : measurement.trials) {
            if (trial.format != &format) continue;
            totals.add(trial.layer->name, trial.sums);
            bytes += trial.bytes;
        }
        if (totals.layers > 0)
            table.rows.push_back(
                {std::string(format.name), totals.layers, bytes, totals.mean(), totals.worst, totals.worst_layer});
    }
    return table;
}

Table analysis_table(const LayerAnalysis& analysis) {
    Table table{{{"format", "Format"}, {"bytes", "Size", CellKind::Bytes}}};
    add_error_columns(table);
    add_percentile_columns(table);
    table.columns.push_back({"clipped", "Clipped", CellKind::Share});
    for (const FormatAnalysis& format : analysis.formats) {
        Row& row = table.rows.emplace_back(Row{std::string(format.format->name), format.bytes});
        add_errors(row, &format.sums);
        add_percentiles(row, ErrorPercentiles::of(format.errors), format.sums.max_abs);
        row.emplace_back(format.clipped_share);
    }
    return table;
}

Row comparison_row(const LayerPair& pair, const PairResult& result) {
    Row row{pair.name, std::string(state_name(result.state)), format_of(pair.reference), format_of(pair.candidate)};
    add_errors(row, result.sums ? &*result.sums : nullptr);
    const bool renamed = !pair.candidate.empty() && pair.candidate.name() != pair.name;
    row.insert(row.end(), {number_or_empty(result.codes.share()), number_or_empty(result.scales.share()),
                           result.scales.total > 0 ? Cell(result.scale_ulps) : Cell(),
                           renamed ? Cell(pair.candidate.name()) : Cell(), text_or_empty(result.note)});
    return row;
}

std::string pair_summary(const LayerPair& pair, const PairResult& result) {
    const LayerView& present = pair.reference.empty() ? pair.candidate : pair.reference;
    std::string text = fmt::format("{} {}", shape_text(present.shape()), present.first_layer().layout.name);
    if (!pair.reference.empty() && !pair.candidate.empty())
        text += " against " + pair.candidate.first_layer().layout.name;
    if (result.state != PairState::Differs || !result.sums)
        text += fmt::format(": {}", replace_all(std::string(state_name(result.state)), "-", " "));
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
    for (std::size_t i = 0; i < comparison.results.size(); ++i)
        table.rows.push_back(comparison_row(comparison.alignment->pairs[i], comparison.results[i]));
    return table;
}

Table difference_table(const Comparison& comparison) {
    const auto differs = [&](std::size_t row) { return comparison.results[row].state != PairState::Identical; };
    return comparison_table(comparison)
        .rows_where(differs)
        .picked({"name", "state", "reference_format", "candidate_format", "rel_l2", "cosine", "max_abs", "codes_equal",
                 "scales_equal", "scale_ulps", "note"});
}

Table text_difference_table(const Comparison& comparison) {
    Table table{{{"name", "Where"}, {"reference", "Reference"}, {"candidate", "Candidate"}}};
    const auto text = [](const std::optional<std::string>& value) {
        return value ? shortened(*value, 2000) : "(none)";
    };
    for (const MetadataDifference& entry : comparison.metadata)
        table.rows.push_back({"metadata " + entry.key, text(entry.reference), text(entry.candidate)});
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

Table findings_table(const CheckReport& report) {
    Table table{{{"rule", "Rule"},
                 {"severity", "Severity"},
                 {"layers", "Layers", CellKind::Count},
                 {"repairable", "Repairable"},
                 {"message", "Finding"}}};
    for (const Finding& finding : report.findings) {
        table.rows.push_back({finding.rule, std::string(severity_name(finding.severity)),
                              std::uint64_t{finding.layers.size()}, std::string(finding.repairable ? "yes" : "no"),
                              finding.message});
    }
    return table;
}

Table recipe_table() {
    Table table{{{"name", "Recipe"}, {"title", "For"}, {"kind", "Kind"}, {"detected_by", "Recognised by"}}};
    for (const Recipe& recipe : builtin_recipes()) {
        const Family& family = recipe.family;
        const Cell detected_by = family.detect.empty() ? Cell() : Cell(list_some(family.detect.front().keys, 1));
        table.rows.push_back({recipe.name, recipe.title, std::string(kind_name(family.kind)), detected_by});
    }
    return table;
}

std::string plan_summary(const Plan& plan) {
    std::map<std::string, std::uint64_t> counts;
    for (const PlannedLayer& layer : plan.layers) {
        if (layer.choice.action != Action::Keep) ++counts[layer.format_name()];
    }
    std::vector<std::string> parts;
    for (const auto& [format, count] : counts)
        parts.push_back(fmt::format("{} in {}", counted(count, "layer"), format));
    parts.push_back(fmt::format("{} kept", plan.count(Action::Keep)));
    return fmt::format("{} to {}: {}", size_text(plan.source->file_bytes()), size_text(plan.file.size),
                       join(parts, ", "));
}

std::string error_summary(const ConvertResult& result) {
    ErrorTotals totals;
    for (std::size_t i = 0; i < result.layers.size(); ++i) {
        if (const PlannedLayer& layer = result.plan->layers[i]; layer.choice.action == Action::Quantize)
            totals.add(layer.source->name, result.layers[i].sums);
    }
    if (totals.layers == 0) return "";
    return fmt::format("Relative L2 of the weights: mean {}, worst {} in {}", percent_text(totals.mean()),
                       percent_text(totals.worst), totals.worst_layer);
}

std::string check_summary(const CheckReport& report) {
    const std::size_t errors = report.count(Severity::Error);
    return fmt::format("{}: {}, {}{}",
                       errors > 0 ? "ComfyUI will fail or render noise" : "No fault found that stops ComfyUI",
                       counted(errors, "error"), counted(report.count(Severity::Warning), "warning"),
                       report.scanned ? "." : "; the data was not scanned.");
}

std::vector<std::string> compatibility_lines(const CheckReport& report) {
    const Compatibility& compatibility = report.compatibility;
    std::vector<std::string> lines{"ComfyUI: " + report.version_text()};
    if (!compatibility.node.empty()) lines.push_back("Its node: " + compatibility.node);
    for (const Format* format : compatibility.formats)
        lines.push_back(fmt::format("{} runs natively on {}", format->name, format->native_gpus));
    for (const LoaderVerdict& verdict : compatibility.loaders)
        lines.push_back(fmt::format("{}: {}", verdict.loader,
                                    verdict.accepts ? "takes it" : "does not take it (" + verdict.reason + ")"));
    if (!compatibility.formats.empty())
        lines.emplace_back("For a custom node or a GPU that needs float weights, convert it to bf16 or fp16");
    return lines;
}

}  // namespace ql
