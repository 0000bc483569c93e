#include "core/library/library_report.h"

#include "core/base/units.h"
#include "core/report/error_columns.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace ql {
namespace {

constexpr std::size_t kVersionsColumn = 7;

std::string health_text(const ModelSummary& model) {
    if (model.verdict == Verdict::Fails) return "fails: " + counted(model.errors, "error");
    if (model.verdict == Verdict::Unknown) return "cannot tell";
    return model.warnings == 0 ? "loads" : "loads: " + counted(model.warnings, "warning");
}

/// For each file, how many the group has that it leads.
std::vector<std::size_t> group_sizes(const Library& library) {
    std::vector<std::size_t> sizes(library.leaders.size());
    for (const std::optional<std::size_t>& leader : library.leaders) {
        if (leader) ++sizes[*leader];
    }
    return sizes;
}

}  // namespace

Table unread_library_table(const Listing& listing) {
    Table table{{{"name", "File"},
                 {"kind", "Kind"},
                 {"family", "Family"},
                 {"formats", "Format"},
                 {"bytes", "Size", CellKind::Bytes},
                 {"health", "Health"},
                 {"belongs_in", "Belongs in"},
                 {"versions", "Versions"}}};
    for (const ListedFile& file : listing.files) table.rows.emplace_back(table.columns.size()).front() = file.name;
    return table;
}

Row library_row(const ListedFile& file, const ModelSummary& model) {
    return {file.name,
            std::string(kind_name(model.kind)),
            text_or_empty(model.title),
            text_or_empty(model.formats),
            model.bytes,
            health_text(model),
            text_or_empty(model.is_misplaced ? model.folder : ""),
            {}};
}

Table library_table(const Library& library) {
    Table table = unread_library_table({});
    const std::vector<ListedFile>& files = library.listing.files;
    const std::vector<std::size_t> sizes = group_sizes(library);
    // Numbers, since the leaders' names are long, and those of two models may be the same.
    std::vector<std::size_t> numbers(files.size());
    std::size_t groups = 0;
    for (std::size_t i = 0; i < files.size(); ++i) {
        Row& row = table.rows.emplace_back(library_row(files[i], library.models[i]));
        const std::optional<std::size_t> leader = library.leaders[i];
        if (!leader) continue;
        if (numbers[*leader] == 0) numbers[*leader] = ++groups;
        row[kVersionsColumn] = fmt::format("model #{} ({} files)", numbers[*leader], sizes[*leader]);
    }
    return table;
}

std::string library_summary(const Library& library) {
    const std::vector<ModelSummary>& models = library.models;
    if (models.empty()) return fmt::format("There is no model under {}.", to_text(library.listing.root));

    std::uint64_t bytes = 0;
    for (const ModelSummary& model : models) bytes += model.bytes;
    std::vector<std::string> parts{fmt::format("{}, {}", counted(models.size(), "file"), size_text(bytes))};
    if (const auto failing = std::ranges::count(models, Verdict::Fails, &ModelSummary::verdict); failing > 0)
        parts.push_back(fmt::format("{} will not load", failing));
    if (const auto misplaced = std::ranges::count(models, true, &ModelSummary::is_misplaced); misplaced > 0)
        parts.push_back(fmt::format("{} in the wrong folder", misplaced));
    const auto groups = std::ranges::count_if(group_sizes(library), [](std::size_t size) { return size > 0; });
    if (groups > 0) parts.push_back(counted(static_cast<std::uint64_t>(groups), "model") + " in several versions");
    return join(parts, "; ") + ".";
}

std::vector<std::string> model_notes(const Library& library, std::size_t index) {
    const std::vector<ListedFile>& files = library.listing.files;
    const ModelSummary& model = library.models[index];
    std::vector<std::string> notes;
    if (model.is_misplaced) {
        notes.push_back(fmt::format("It lies in {}, but its node looks in {}; move it there.",
                                    join(files[index].places, " and "), model.folder));
    }
    if (!model.finding.empty()) notes.push_back(model.finding);

    std::vector<std::string> others;
    for (std::size_t other = 0; library.leaders[index] && other < files.size(); ++other) {
        if (other != index && library.leaders[other] == library.leaders[index]) others.push_back(files[other].name);
    }
    if (!others.empty()) notes.push_back(fmt::format("The same model is in {}.", list_some(others, 5)));
    return notes;
}

std::string library_json(const Library& library) {
    const Listing& listing = library.listing;
    Document files = Document::array();
    for (std::size_t i = 0; i < listing.files.size(); ++i) {
        const ModelSummary& model = library.models[i];
        const std::optional<std::size_t> leader = library.leaders[i];
        files.push_back({{"path", to_text(listing.files[i].path)},
                         {"kind", traits_of(model.kind).id},
                         {"family", text_or_null(model.family != nullptr ? model.family->name : "")},
                         {"title", text_or_null(model.title)},
                         {"formats", text_or_null(model.formats)},
                         {"bytes", model.bytes},
                         {"verdict", verdict_name(model.verdict)},
                         {"errors", model.errors},
                         {"warnings", model.warnings},
                         {"finding", text_or_null(model.finding)},
                         {"folder", text_or_null(model.folder)},
                         {"misplaced", model.is_misplaced},
                         {"version_of", text_or_null(leader ? to_text(listing.files[*leader].path) : "")}});
    }
    std::vector<std::string> extra_folders;
    for (const Path& folder : listing.extra_folders) extra_folders.push_back(to_text(folder));
    return dump_document({{"version", kReportVersion},
                          {"folder", to_text(listing.root)},
                          {"extra_folders", extra_folders},
                          {"warnings", listing.warnings},
                          {"files", std::move(files)}});
}

}  // namespace ql
