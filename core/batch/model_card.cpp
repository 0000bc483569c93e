#include "core/batch/model_card.h"

#include "core/base/error.h"
#include "core/base/escaping.h"
#include "core/base/json.h"
#include "core/base/regex.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <algorithm>

namespace ql {
namespace {

using Entries = std::span<const LedgerEntry>;

bool is_quantized(const LedgerEntry& file) { return file.mean_error.has_value(); }
bool is_merged(const LedgerEntry& file) { return !file.adapters.empty(); }
bool is_calibrated(const LedgerEntry& file) { return file.predicted_error.has_value(); }

/// Our own words stay plain. The ledger may have come from a stranger, so anything else is set as code.
std::string words(const std::string& text) {
    static const Regex plain(R"(^(?!.*www\.)[A-Za-z0-9]([A-Za-z0-9 ,()/-]|(?<=[A-Za-z0-9])[_.](?=[A-Za-z0-9]))*\z)",
                             Regex::Case::Ignored);
    return text.empty() || plain.found_in(text) ? text : markdown_code(text);
}

std::string error_cell(std::optional<double> error) { return error ? percent_text(*error) : ""; }

std::string table_line(const std::vector<std::string>& cells) { return fmt::format("| {} |\n", join(cells, " | ")); }

void add_once(std::vector<std::string>& list, std::string text) {
    if (std::ranges::count(list, text) == 0) list.push_back(std::move(text));
}

/// It names no licence, since only the publisher knows the original's.
std::string front_matter(Entries files) {
    std::vector<std::string> repositories;
    for (const LedgerEntry& file : files) {
        for (const std::string& repository : file.base_models) add_once(repositories, json_quoted(repository));
    }
    std::string text = "---\n";
    if (!repositories.empty()) text += fmt::format("base_model:\n- {}\n", join(repositories, "\n- "));
    // The Hub takes one relation, and a merged model must not pass for its original.
    if (!files.empty() && std::ranges::all_of(files, is_merged)) text += "base_model_relation: merge\n";
    else if (std::ranges::any_of(files, is_quantized)) text += "base_model_relation: quantized\n";
    text += "tags:\n- comfyui\n";
    if (std::ranges::any_of(files, [](const LedgerEntry& file) { return file.name.ends_with(".gguf"); }))
        text += "- gguf\n";
    return text + "---\n";
}

std::string card_title(Entries files) {
    std::vector<std::string> names;
    for (const LedgerEntry& file : files) {
        for (const std::string& repository : file.base_models) add_once(names, markdown_code(repository));
        if (file.base_models.empty()) add_once(names, markdown_code(file.source));
    }
    return fmt::format("\n# {} for ComfyUI\n", names.empty() ? "Models" : list_some(names));
}

std::string card_opening(Entries files) {
    std::vector<std::string> versions;
    for (const LedgerEntry& file : files) add_once(versions, words(file.program_version));
    return fmt::format("\n\nThese files were converted with Quantlens {}.\n", join(versions, " and "));
}

std::string merge_note(const LedgerEntry& file) {
    std::vector<std::string> adapters;
    for (const std::string& adapter : file.adapters) adapters.push_back(markdown_code(adapter));
    return fmt::format("\n{} has {} merged into it, and its errors are against the merged weights.\n",
                       markdown_code(file.name), join(adapters, " and "));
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
    for (const LedgerEntry& file : files) {
        if (is_merged(file)) text += merge_note(file);
    }
    if (std::ranges::any_of(files, &LedgerEntry::has_lossy_source))
        text += "\nThat source was quantized already, so its own error comes on top of these.\n";
    if (const std::string& hash = files.front().source_sha256; !hash.empty())
        text += fmt::format("\nThe SHA-256 of the source's weights file is {}.\n", markdown_code(hash));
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

std::string commands_section(Entries files) {
    std::string text = "\n## Commands\n\nEach needs the files that it names, which may not be published here.\n\n" +
                       code_block(files, [](const LedgerEntry& file) { return file.command; });
    std::vector<std::string> edited;
    for (const LedgerEntry& file : files) {
        if (file.has_hidden_edits) edited.push_back(markdown_code(file.name));
    }
    if (edited.empty()) return text;
    return text +
           fmt::format("\nThe metadata was also edited in {}. The commands leave that out, and so give other hashes.\n",
                       join(edited, ", "));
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

ModelCard model_card(Entries unsorted, std::string_view plot) {
    const std::vector<LedgerEntry> files = in_card_order(unsorted);
    std::string text = card_opening(files);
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
    return {front_matter(files) + card_title(files), text + commands_section(files) + "\n"};
}

}  // namespace ql
