#include "core/batch/model_card.h"

#include "core/base/escaping.h"
#include "core/base/regex.h"
#include "core/base/units.h"
#include "core/report/documents.h"

#include <algorithm>

namespace ql {
namespace {

using Entries = std::span<const LedgerEntry>;

bool is_quantized(const LedgerEntry& file) { return file.mean_error.has_value(); }
bool is_calibrated(const LedgerEntry& file) { return file.predicted_error.has_value(); }

/// Our own words stay plain. The ledger may have come from a stranger, so anything else is set as code.
std::string words(const std::string& text) {
    static const Regex plain(R"(^(?!.*www\.)[A-Za-z0-9]([A-Za-z0-9 ,()/-]|(?<=[A-Za-z0-9])[_.](?=[A-Za-z0-9]))*\z)",
                             Regex::Case::Ignored);
    return text.empty() || plain.found_in(text) ? text : markdown_code(text);
}

std::string error_cell(std::optional<double> error) { return error ? percent_text(*error) : ""; }

std::string table_line(const std::vector<std::string>& cells) { return fmt::format("| {} |\n", join(cells, " | ")); }

/// It names no licence, since only the publisher knows the original's.
std::string front_matter(Entries files, std::span<const std::string> base_models) {
    std::string text = "---\n";
    if (!base_models.empty()) text += "base_model:\n";
    for (const std::string& repository : base_models) text += fmt::format("- {}\n", json_quoted(repository));
    if (std::ranges::any_of(files, is_quantized)) text += "base_model_relation: quantized\n";
    text += "tags:\n- comfyui\n";
    if (std::ranges::any_of(files, [](const LedgerEntry& file) { return file.name.ends_with(".gguf"); }))
        text += "- gguf\n";
    return text + "---\n";
}

std::string opening(Entries files, std::span<const std::string> base_models) {
    std::vector<std::string> names;
    for (const std::string& repository : base_models) names.push_back(markdown_code(repository));
    for (const LedgerEntry& file : files) {
        std::string name = markdown_code(file.source);
        if (base_models.empty() && std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
    return fmt::format(
        "\n# {} for ComfyUI\n\nThese files were converted with Quantlens {}. The original's licence applies to them.\n",
        list_some(names), program_version());
}

std::string source_section(Entries files) {
    const bool has_predictions = std::ranges::any_of(files, is_calibrated);
    std::string text = fmt::format("\n## From {}\n\n", markdown_code(files.front().source));
    text += fmt::format(
        "| File | Format | Size | Mean error | Worst layer |{} ComfyUI | Node |\n|---|---|--:|--:|--:|{}---|---|\n",
        has_predictions ? " Predicted error |" : "", has_predictions ? "--:|" : "");
    for (const LedgerEntry& file : files) {
        std::vector<std::string> cells{markdown_code(file.name), words(file.formats), size_text(file.bytes),
                                       error_cell(file.mean_error), error_cell(file.worst_error)};
        if (has_predictions) cells.push_back(error_cell(file.predicted_error));
        cells.insert(cells.end(), {words(file.comfyui), words(file.node)});
        text += table_line(cells);
    }
    if (std::ranges::any_of(files, &LedgerEntry::has_lossy_source))
        text += "\nThat source was quantized already, so its own error comes on top of these.\n";
    if (const std::string& hash = files.front().source_sha256; !hash.empty())
        text += fmt::format("\nThe source's SHA-256 is {}.\n", markdown_code(hash));
    return text;
}

std::string error_section(Entries files, std::string_view plot) {
    std::string text = fmt::format(
        "\n## Size and error\n\n![The size and the mean error of each file]({})\n\n"
        "An error is the change to a quantized layer's weights, as a share of their size (relative L2). It is not a "
        "measure of "
        "picture quality.",
        plot);
    if (std::ranges::any_of(files, is_calibrated))
        text +=
            " The predicted error is the change to the model's output, by a calibration. Calibrated files accept more "
            "error in their weights to have less in their output.";
    return text + "\n";
}

/// Indented, since no text can end such a block.
std::string code_block(Entries files, std::string (*line)(const LedgerEntry&)) {
    std::string text;
    for (const LedgerEntry& file : files) text += fmt::format("    {}\n", printable(line(file)));
    return text;
}

}  // namespace

std::vector<LedgerEntry> in_card_order(Entries files) {
    std::vector<LedgerEntry> sorted(files.begin(), files.end());
    std::ranges::sort(sorted, [](const LedgerEntry& a, const LedgerEntry& b) {
        if (a.source != b.source) return natural_less(a.source, b.source);
        return std::tie(a.source_sha256, b.bytes, a.name) < std::tie(b.source_sha256, a.bytes, b.name);
    });
    return sorted;
}

std::string model_card(Entries unsorted, std::span<const std::string> base_models, std::string_view plot) {
    const std::vector<LedgerEntry> files = in_card_order(unsorted);
    std::string text = front_matter(files, base_models) + opening(files, base_models);
    for (auto first = files.begin(); first != files.end();) {
        const auto end = std::find_if(first, files.end(), [&](const LedgerEntry& file) {
            return file.source != first->source || file.source_sha256 != first->source_sha256;
        });
        text += source_section({first, end});
        first = end;
    }
    text += error_section(files, plot);
    text +=
        "\n## SHA-256\n\n" + code_block(files, [](const LedgerEntry& file) { return file.sha256 + "  " + file.name; });
    text += "\n## Commands\n\n" + code_block(files, [](const LedgerEntry& file) { return file.command; });
    if (std::ranges::any_of(files, &LedgerEntry::has_hidden_edits))
        text += "\nThe metadata was also edited, which these commands leave out.\n";
    return text;
}

}  // namespace ql
