#include "core/batch/ledger.h"

#include "core/base/json_dialects.h"
#include "core/batch/batch_files.h"
#include "core/container/report_file.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

namespace ql {
namespace {

template <class Value>
using EntryField = std::pair<const char*, Value LedgerEntry::*>;

constexpr auto kTextFields = std::to_array<EntryField<std::string>>({
    {"name", &LedgerEntry::name},
    {"sha256", &LedgerEntry::sha256},
    {"plan_digest", &LedgerEntry::plan_digest},
    {"inputs_hash", &LedgerEntry::inputs_hash},
    {"source", &LedgerEntry::source},
    {"source_sha256", &LedgerEntry::source_sha256},
    {"formats", &LedgerEntry::formats},
    {"comfyui", &LedgerEntry::comfyui},
    {"node", &LedgerEntry::node},
    {"command", &LedgerEntry::command},
});
constexpr auto kErrorFields = std::to_array<EntryField<std::optional<double>>>({
    {"mean_rel_l2", &LedgerEntry::mean_error},
    {"worst_rel_l2", &LedgerEntry::worst_error},
    {"predicted_error", &LedgerEntry::predicted_error},
});

Document entry_document(const LedgerEntry& entry) {
    Document object;
    for (const auto& [key, field] : kTextFields) object[key] = entry.*field;
    for (const auto& [key, field] : kErrorFields) {
        if (const std::optional<double> error = entry.*field) object[key] = *error;
    }
    object["bytes"] = entry.bytes;
    object["modified"] = entry.modified;
    object["lossy_source"] = entry.has_lossy_source;
    object["hidden_edits"] = entry.has_hidden_edits;
    return object;
}

LedgerEntry read_entry(const Json& json) {
    JsonFields fields(json, "an output");
    LedgerEntry entry{.name = "",
                      .bytes = fields.number("bytes"),
                      .has_lossy_source = fields.flag("lossy_source"),
                      .has_hidden_edits = fields.flag("hidden_edits")};
    const auto has_number = [&](const char* key) { return json.contains(key) && json[key].is_number(); };
    if (has_number("modified")) entry.modified = json["modified"].get<std::int64_t>();
    for (const auto& [key, field] : kTextFields) entry.*field = fields.text(key);
    for (const auto& [key, field] : kErrorFields) {
        if (has_number(key)) entry.*field = json[key].get<double>();
    }
    return entry;
}

Ledger parse_ledger(const Json& json) {
    JsonFields fields(json, "the ledger");
    require_version(fields, kLedgerVersion, "ledger");
    Ledger ledger{.base_models = fields.texts("base_models")};
    for (const Json& entry : fields.list("outputs")) ledger.enter(read_entry(entry));
    for (const auto& file : fields.object("own_files").items())
        ledger.own_files[file.key()] = fields.text_in(file.value(), "own_files");
    return ledger;
}

}  // namespace

const LedgerEntry* Ledger::find(const std::string& name) const {
    const auto found = std::ranges::find(entries, name, &LedgerEntry::name);
    return found != entries.end() ? &*found : nullptr;
}

void Ledger::enter(LedgerEntry entry) {
    const auto found = std::ranges::find(entries, entry.name, &LedgerEntry::name);
    if (found != entries.end()) *found = std::move(entry);
    else entries.push_back(std::move(entry));
}

Ledger read_ledger(const Path& folder) {
    const Path file = folder / kLedgerName;
    if (!os::state_of(file)) return {};
    try {
        return parse_ledger(parse_edited_json(read_text_file(InputFile(file)), "it"));
    } catch (const Error& error) {
        fail(ErrorCode::InvalidFile,
             "{} lists what is finished in its folder, and cannot be read ({}); delete it, or choose another folder",
             to_text(file), error.what());
    }
}

void write_ledger(const Path& folder, const Ledger& ledger) {
    Document outputs = Document::array();
    for (const LedgerEntry& entry : ledger.entries) outputs.push_back(entry_document(entry));
    write_report_file(folder / kLedgerName, dump_document({{"version", kLedgerVersion},
                                                           {"base_models", ledger.base_models},
                                                           {"own_files", ledger.own_files},
                                                           {"outputs", std::move(outputs)}}));
}

}  // namespace ql
