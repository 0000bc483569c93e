#include "core/batch/ledger.h"

#include "core/base/json_dialects.h"
#include "core/batch/batch_files.h"
#include "core/container/report_file.h"
#include "core/jobs/byte_tasks.h"
#include "core/os/paths.h"
#include "core/os/system.h"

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
    {"program_version", &LedgerEntry::program_version},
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
    object["base_models"] = entry.base_models;
    object["adapters"] = entry.adapters;
    object["bytes"] = entry.bytes;
    object["modified"] = entry.modified;
    object["spoilt"] = entry.is_spoilt;
    object["lossy_source"] = entry.has_lossy_source;
    object["hidden_edits"] = entry.has_hidden_edits;
    return object;
}

LedgerEntry read_entry(const Json& json) {
    JsonFields fields(json, "an output");
    LedgerEntry entry{.name = "",
                      .bytes = fields.number("bytes"),
                      .is_spoilt = fields.flag("spoilt"),
                      .base_models = fields.texts("base_models"),
                      .adapters = fields.texts("adapters"),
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
    fields.require_version(kLedgerVersion, "ledger");
    Ledger ledger;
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

std::vector<std::string> Ledger::base_models_of(const std::string& source, const std::string& source_sha256) const {
    for (const LedgerEntry& entry : entries) {
        if (entry.source == source && entry.source_sha256 == source_sha256 && !entry.base_models.empty())
            return entry.base_models;
    }
    return {};
}

bool update_ledger(const Path& folder, Ledger& ledger, const JobContext& context) {
    const auto is_gone = [&](const LedgerEntry& entry) { return !os::is_file(folder / to_path(entry.name)); };
    bool has_changed = std::erase_if(ledger.entries, is_gone) > 0;
    for (LedgerEntry& entry : ledger.entries) {
        const InputFile file(folder / to_path(entry.name));
        if (file.opened_as().modified == entry.modified && (entry.is_spoilt || file.size() == entry.bytes)) continue;

        std::string hash;
        TaskList tasks(context, "Verifying");
        if (file.size() == entry.bytes) schedule_hash(tasks, file, hash);
        tasks.run();
        entry.is_spoilt = hash != entry.sha256;
        entry.modified = file.opened_as().modified;
        has_changed = true;
    }
    return has_changed;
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
    write_report_file(
        folder / kLedgerName,
        dump_document({{"version", kLedgerVersion}, {"own_files", ledger.own_files}, {"outputs", std::move(outputs)}}));
}

}  // namespace ql
