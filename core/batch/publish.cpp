#include "core/batch/publish.h"

#include "core/batch/ledger.h"
#include "core/batch/model_card.h"
#include "core/container/report_file.h"
#include "core/os/system.h"
#include "core/report/standing.h"

namespace ql {
namespace {

std::string hash_of(std::string_view text) {
    os::Sha256 hash;
    hash.add(bytes_of(text));
    return hash.finish();
}

std::string inputs_hash_of(const Verification& hashes) {
    std::string all = join(hashes.source_hashes, "");
    for (const std::vector<std::string>& adapter : hashes.adapter_hashes) all += " " + join(adapter, "");
    return hash_of(all + " " + hashes.calibration_hash);
}

/// Nothing unless the file is what the order would write.
std::optional<OrderSummary> proven_done(const Order& order, const LedgerEntry& entry, const JobContext& context) {
    const std::optional<os::FileState> found = os::state_of(order.destination());
    if (!found || found->size != entry.bytes || entry.plan_digest != order.plan_digest) return std::nullopt;

    ConvertRequest request = std::get<ConvertRequest>(order.request);
    request.dry_run = true;
    const PreparedConversion conversion = prepare(request, context);
    conversion.require_runnable();
    OrderSummary summary{
        .outline = {.destination = order.destination(), .found_there = found}, .written = found, .was_there = true};
    outline_plan(conversion, summary.outline);
    if (summary.outline.plan_digest != entry.plan_digest) return std::nullopt;

    try {
        const Verification hashes = verify_output(*conversion.plan, order.destination(), context);
        if (hashes.output_hash == entry.sha256 && inputs_hash_of(hashes) == entry.inputs_hash) return summary;
    } catch (const Error& error) {
        // Any other failure is a copied tensor that differs, or a file that cannot be read, and proves nothing.
        if (error.code() == ErrorCode::Cancelled) throw;
    }
    return std::nullopt;
}

std::string comfyui_words(const CheckReport& check) {
    if (check.verdict() == Verdict::Fails) return "does not load it";
    if (check.verdict() == Verdict::Loads) return check.version_text();
    return check.compatibility.version == ComfyVersion() ? "may not know the model"
                                                         : check.version_text() + ", if it knows the model";
}

LedgerEntry entry_for(const Order& order, const OrderSummary& summary) {
    const Path& output = order.destination();
    const Verification& hashes = summary.result.verification.value();
    const CheckpointPtr written = Checkpoint::open(output);
    const CheckReport check = check_headers(*written);
    const Loader loader = check.detected.loader();

    // A pattern or a value that a user types here may name just what is to be kept private.
    ConvertRequest shown = std::get<ConvertRequest>(order.request);
    MetadataEdits& edits = shown.input.selection.metadata;
    const bool has_edits = !edits.set.empty() || !edits.drop.empty();
    edits = {.strip_private = edits.strip_private};

    LedgerEntry entry{.name = to_text(output.filename()),
                      .bytes = summary.outline.bytes,
                      .sha256 = hashes.output_hash,
                      .plan_digest = summary.outline.plan_digest,
                      .inputs_hash = inputs_hash_of(hashes),
                      .source = order.source().title(),
                      .source_sha256 = hashes.source_hashes.size() == 1 ? hashes.source_hashes.front() : "",
                      .formats = main_formats(*written),
                      .comfyui = comfyui_words(check),
                      .node = loader.text() + (loader.reads_gguf ? ", of ComfyUI-GGUF" : ""),
                      .command = convert_command(shown, PathStyle::NameOnly),
                      .predicted_error = summary.predicted_error,
                      .has_lossy_source = summary.has_lossy_source,
                      .has_hidden_edits = has_edits};
    if (summary.totals.layers > 0) {
        entry.mean_error = summary.totals.mean();
        entry.worst_error = summary.totals.worst;
    }
    return entry;
}

bool is_free_or_ours(const Path& folder, const std::string& name, const Ledger& ledger) {
    std::error_code ignored;
    const std::filesystem::file_status status = std::filesystem::symlink_status(folder / name, ignored);
    if (!std::filesystem::exists(status)) return true;
    const auto own = ledger.own_files.find(name);
    if (own == ledger.own_files.end() || !std::filesystem::is_regular_file(status)) return false;
    const InputFile file(folder / name);
    return hash_of(file.read_text(0, file.size())) == own->second;
}

/// The usual name, unless the user has written or edited a file of that name.
std::string name_to_write(const Path& folder, std::string_view stem, std::string_view extension, const Ledger& ledger) {
    for (int attempt = 1;; ++attempt) {
        std::string name = fmt::format("{}{}{}", stem, attempt == 1 ? "" : fmt::format("-{}", attempt), extension);
        if (is_free_or_ours(folder, name, ledger)) return name;
    }
}

/// Those whose files have not been removed or touched since.
std::vector<LedgerEntry> standing_entries(const Path& folder, std::vector<LedgerEntry> entries) {
    std::erase_if(entries, [&](const LedgerEntry& entry) {
        const std::optional<os::FileState> state = os::state_of(folder / to_path(entry.name));
        return !state || state->size != entry.bytes || state->modified != entry.modified;
    });
    return entries;
}

/// Returns the card's path.
Path write_ledger_and_card(const Path& folder, Ledger ledger) {
    const std::vector<LedgerEntry> entries = standing_entries(folder, ledger.entries);
    const std::string plot_name = name_to_write(folder, "size-and-error", ".svg", ledger);
    const std::string card_name = name_to_write(folder, "README", ".md", ledger);
    const std::string plot = size_and_error_plot(entries);
    const std::string card = model_card(entries, ledger.base_models, plot_name);
    ledger.own_files = {{plot_name, hash_of(plot)}, {card_name, hash_of(card)}};

    write_ledger(folder, ledger);
    write_report_file(folder / plot_name, plot);
    write_report_file(folder / card_name, card);
    return folder / card_name;
}

/// Takes a file off the card, which must not vouch for one whose hashes have just failed.
void withdraw(const Path& folder, Ledger ledger, const std::string& name) {
    std::erase_if(ledger.entries, [&](const LedgerEntry& entry) { return entry.name == name; });
    write_ledger_and_card(folder, std::move(ledger));
}

}  // namespace

Published publish(Order order, const std::vector<std::string>& base_models, const JobContext& context,
                  const std::function<void(const OrderOutline&)>& on_outline) {
    const Path folder = order.destination().parent_path();
    const Ledger before = read_ledger(folder);
    const LedgerEntry* known = before.find(to_text(order.destination().filename()));
    std::optional<OrderSummary> summary = known != nullptr ? proven_done(order, *known, context) : std::nullopt;
    if (summary && on_outline) on_outline(summary->outline);
    if (!summary && known != nullptr && known->plan_digest == order.plan_digest) withdraw(folder, before, known->name);

    order.verifies = true;
    if (!summary) summary = carry_out(order, context, on_outline);
    try {
        LedgerEntry entry = summary->was_there ? *known : entry_for(order, *summary);
        entry.modified = summary->written.value_or(os::FileState()).modified;
        Published published{std::make_shared<const OrderSummary>(std::move(*summary)), entry.sha256};

        // Another batch may have finished a file there meanwhile.
        Ledger ledger = read_ledger(folder);
        ledger.enter(std::move(entry));
        if (!base_models.empty()) ledger.base_models = base_models;
        published.card = write_ledger_and_card(folder, std::move(ledger));
        return published;
    } catch (const Error& error) {
        fail(error.code(), "{} is complete, but could not be entered in the model card: {}",
             to_text(order.destination()), error.what());
    }
}

}  // namespace ql
