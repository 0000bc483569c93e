#include "core/report/tables.h"

#include "core/base/units.h"
#include "core/checkpoint/private_metadata.h"
#include "core/report/error_columns.h"
#include "core/report/error_totals.h"
#include "core/report/prediction.h"

#include <algorithm>

namespace ql {
namespace {

std::string fate_of_entry(const Plan& plan, const std::string& key) {
    const auto before = plan.source->metadata().find(key);
    const auto after = plan.metadata.find(key);
    if (after == plan.metadata.end()) return "dropped";
    if (before == plan.source->metadata().end()) return "added";
    if (before->second != after->second) return "changed";
    if (is_protected_metadata(key)) return "needed to load";
    const auto secret = private_content(key, after->second);
    return secret ? fmt::format("private: {}", *secret) : "kept";
}

}  // namespace

void add_adapter_column(Table& table, const Checkpoint& checkpoint) {
    table.columns.push_back(
        {.key = "adapter_change", .title = "Adapter", .kind = CellKind::Error, .is_occasional = true});
    for (const Layer& layer : checkpoint.layers()) {
        const Origin& origin = layer.origin;
        Cell& cell = table.rows[checkpoint.index_of(layer)].emplace_back();
        if (origin.unmerged != nullptr) cell = origin.adapter_change;
    }
}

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
    if (!checkpoint.lineage().adapters.empty()) add_adapter_column(table, checkpoint);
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
        totals.layers += 1;
        totals.parameters += layer.weights();
        totals.bytes += layer.bytes();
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

Table planned_metadata_table(const Plan& plan) {
    Metadata entries = plan.metadata;
    entries.insert(plan.source->metadata().begin(), plan.source->metadata().end());
    Table table{{{"key", "Key"}, {"fate", "In the output"}, {"value", "Value"}}};
    for (const auto& [key, value] : entries)
        table.rows.push_back({key, fate_of_entry(plan, key), shortened(value, 200)});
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
    if (plan.calibration) add_output_columns(table);
    for (std::size_t i = 0; i < plan.layers.size(); ++i) {
        const PlannedLayer& layer = plan.layers[i];
        Row& row = table.rows.emplace_back(
            Row{layer.source->name, std::string(action_name(layer.choice.action)), layer.format_name(), layer.bytes,
                layer.choice.reason, layer.source->layout.shape, layer.source->layout.name, layer.output_name});
        const bool measured = result != nullptr && layer.choice.action == Action::Quantize;
        add_errors(row, measured ? &result->layers[i].errors.sums : nullptr, measured && result->statistics);
        if (plan.calibration && measured)
            add_outputs(row, result->layers[i].errors.output,
                        plan.calibration->harm(*layer.source, result->layers[i].errors));
        row.resize(table.columns.size());
    }
    if (!plan.source->lineage().adapters.empty()) add_adapter_column(table, *plan.source);
    return table;
}

Table measurement_table(const Measurement& measurement) {
    Table table{{{"name", "Layer"}, {"format", "Format"}, {"shape", "Shape"}, {"bytes", "Size", CellKind::Bytes}}};
    add_error_columns(table);
    add_percentile_columns(table);
    if (!measurement.trials.empty() && measurement.trials.front().calibration) add_output_columns(table);
    for (const Trial& trial : measurement.trials) {
        Row& row = table.rows.emplace_back(
            Row{trial.layer->name, std::string(trial.format->name), trial.layer->layout.shape, trial.bytes});
        add_errors(row, &trial.errors.sums);
        add_percentiles(row, trial.percentiles, trial.errors.sums.max_abs);
        if (trial.calibration)
            add_outputs(row, trial.errors.output, trial.calibration->harm(*trial.layer, trial.errors));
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
    for (const Format* format : offered_formats()) {
        ErrorTotals totals;
        std::uint64_t bytes = 0;
        for (const Trial& trial : measurement.trials) {
            if (trial.format != format) continue;
            totals.add(trial.layer->name, trial.errors.sums);
            bytes += trial.bytes;
        }
        if (totals.layers > 0)
            table.rows.push_back(
                {std::string(format->name), totals.layers, bytes, totals.mean(), totals.worst, totals.worst_layer});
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

Table recipe_table() {
    Table table{{{"name", "Recipe"}, {"title", "For"}, {"kind", "Kind"}, {"detected_by", "Recognised by"}}};
    for (const Recipe& recipe : builtin_recipes()) {
        const Family& family = recipe.family;
        const Cell detected_by = family.detect.empty() ? Cell() : Cell(list_some(family.detect.front().keys, 1));
        table.rows.push_back({recipe.name, recipe.title, std::string(kind_name(family.kind)), detected_by});
    }
    return table;
}

Table format_table() {
    Table table{{{"name", "Format"},
                 {"usual_error", "Usual error", CellKind::Share},
                 {"comfyui", "From ComfyUI"},
                 {"summary", "What it is"}}};
    for (const Format* format : offered_formats()) {
        table.rows.push_back({std::string(format->name), format->dense() ? Cell() : Cell(format->usual_error),
                              format->marked() ? Cell(format->comfy.since.text()) : Cell(),
                              std::string(format->summary)});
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

std::string foreign_calls_text(const Checkpoint& checkpoint) {
    const std::vector<std::string> globals = checkpoint.foreign_globals();
    return globals.empty() ? "" : "Loading this pickle in Python would call: " + join(globals, ", ");
}

std::vector<std::string> lineage_lines(const Checkpoint& checkpoint) {
    const Lineage& lineage = checkpoint.lineage();
    std::vector<std::string> lines;
    if (!lineage.part.empty()) lines.push_back("Part: " + lineage.part);
    if (lineage.renamed) lines.emplace_back("Names: changed to those of ComfyUI");
    for (const MergedAdapter& adapter : lineage.adapters) {
        const std::string for_encoders = adapter.encoder_strength != adapter.strength
                                             ? fmt::format(" ({} for text encoders)", adapter.encoder_strength)
                                             : "";
        lines.push_back(fmt::format("Merged: {} at {}{}, into {}", to_text(adapter.file->path().filename()),
                                    adapter.strength, for_encoders, counted(adapter.layers, "layer")));
    }
    return lines;
}

std::vector<std::string> plan_requirements(const Plan& plan) {
    if (plan.is_gguf()) return {"Needs the custom node ComfyUI-GGUF, and runs on any card."};
    const Compatibility& needs = plan.compatibility;
    if (needs.formats.empty()) return {};

    std::map<std::string_view, std::vector<std::string>> formats_by_cards;
    for (const Format* format : needs.formats) formats_by_cards[format->native_gpus].emplace_back(format->name);

    const std::string_view as = needs.version == kUnreleased ? "as " : "";
    std::vector<std::string> lines{fmt::format("Needs ComfyUI {}{}.", as, needs.version.text())};
    for (const auto& [cards, names] : formats_by_cards) {
        if (formats_by_cards.size() == 1) lines.push_back(fmt::format("Native on {}.", cards));
        else lines.push_back(fmt::format("{}: native on {}.", join(names, ", "), cards));
    }
    return lines;
}

ErrorTotals error_totals(const ConvertResult& result) {
    ErrorTotals totals;
    for (std::size_t i = 0; i < result.layers.size(); ++i) {
        if (const PlannedLayer& layer = result.plan->layers[i]; layer.choice.action == Action::Quantize)
            totals.add(layer.source->name, result.layers[i].errors.sums);
    }
    return totals;
}

std::string error_summary(const ConvertResult& result) {
    const ErrorTotals totals = error_totals(result);
    if (totals.layers == 0) return "";
    return fmt::format("Relative L2 of the weights: mean {}, worst {} in {}", percent_text(totals.mean()),
                       percent_text(totals.worst), totals.worst_layer);
}

}  // namespace ql
