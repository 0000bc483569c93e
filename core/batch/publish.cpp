#include "core/batch/publish.h"

#include "core/batch/card_files.h"
#include "core/batch/ledger.h"
#include "core/jobs/byte_tasks.h"
#include "core/os/system.h"
#include "core/report/documents.h"
#include "core/report/standing.h"

namespace ql {
namespace {

std::string inputs_hash_of(const Verification& hashes) {
    std::string all = join(hashes.source_hashes, "");
    for (const std::vector<std::string>& adapter : hashes.adapter_hashes) all += " " + join(adapter, "");
    return os::sha256_of(all + " " + hashes.calibration_hash);
}

/// What the hashes say of a file that the ledger lists for this very plan.
enum class Proof : std::uint8_t { Holds, OutputDiffers, InputsDiffer };

/// Fills in the outline.
Proof prove_done(const Order& order, const LedgerEntry& entry, const JobContext& context, OrderOutline& outline) {
    ConvertRequest request = std::get<ConvertRequest>(order.request);
    request.dry_run = true;
    const PreparedConversion conversion = prepare(request, context);
    conversion.require_runnable();
    const InputFile output(order.destination());
    outline.found_there = output.opened_as();
    outline_plan(conversion, outline);
    if (outline.plan_digest != entry.plan_digest) return Proof::InputsDiffer;

    Verification hashes;
    TaskList tasks(context, "Verifying");
    schedule_hash(tasks, output, hashes.output_hash);
    schedule_input_hashes(tasks, *conversion.plan, hashes);
    tasks.run();
    conversion.plan->source->require_intact();
    output.require_unchanged();
    if (hashes.output_hash != entry.sha256) return Proof::OutputDiffers;
    return inputs_hash_of(hashes) == entry.inputs_hash ? Proof::Holds : Proof::InputsDiffer;
}

/// Nothing if the job is to run. Throws for a file that fails the proof, unless that may be replaced.
std::optional<OrderSummary> summary_if_done(const Order& order, const JobContext& context,
                                            const std::function<void(const OrderOutline&)>& on_outline) {
    const Path folder = order.destination().parent_path();
    const std::string name = to_text(order.destination().filename());
    Ledger ledger = read_ledger(folder);
    if (update_ledger(folder, ledger, context)) write_ledger_and_card(folder, ledger);
    const LedgerEntry* entry = ledger.find(name);
    if (entry == nullptr || entry->plan_digest != order.plan_digest) return std::nullopt;

    OrderOutline outline{.destination = order.destination(), .found_there = os::state_of(order.destination())};
    const Proof proof = entry->is_spoilt ? Proof::OutputDiffers : prove_done(order, *entry, context, outline);
    if (on_outline) on_outline(outline);
    if (proof == Proof::Holds)
        return OrderSummary{.outline = outline, .written = outline.found_there, .was_there = true};
    if (proof == Proof::OutputDiffers) {
        // The card must not go on vouching for it.
        LedgerEntry spoilt = *entry;
        spoilt.is_spoilt = true;
        ledger.enter(spoilt);
        write_ledger_and_card(folder, ledger);
    }
    if (order.replaces) return std::nullopt;
    fail_with({{RemedyKind::Replace}}, ErrorCode::Exists, "{} {}; replace it, or choose other names",
              to_text(order.destination()),
              proof == Proof::OutputDiffers
                  ? "no longer has the SHA-256 that it was written with, so it is damaged or was edited"
                  : "was made from a source, a LoRA or a calibration that has changed since");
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
                      .program_version = std::string(program_version()),
                      .formats = main_formats(*written),
                      .comfyui = comfyui_words(check),
                      .node = loader.text() + (loader.reads_gguf ? ", of ComfyUI-GGUF" : ""),
                      .command = convert_command(shown, PathStyle::NameOnly),
                      .predicted_error = summary.predicted_error,
                      .has_lossy_source = summary.has_lossy_source,
                      .has_hidden_edits = has_edits};
    for (const AdapterChoice& adapter : order.source().adapters)
        entry.adapters.push_back(fmt::format("{} at {}", to_text(last_name(adapter.path)), adapter.strength));
    if (summary.totals.layers > 0) {
        entry.mean_error = summary.totals.mean();
        entry.worst_error = summary.totals.worst;
    }
    return entry;
}

}  // namespace

Published publish(Order order, const std::vector<std::string>& base_models, const JobContext& context,
                  const std::function<void(const OrderOutline&)>& on_outline) {
    order.verifies = true;
    std::optional<OrderSummary> summary = summary_if_done(order, context, on_outline);
    if (!summary) summary = carry_out(order, context, on_outline);

    try {
        // It is read anew, since another batch may have finished a file there meanwhile.
        const Path folder = order.destination().parent_path();
        Ledger ledger = read_ledger(folder);
        const LedgerEntry* known = ledger.find(to_text(order.destination().filename()));
        if (summary->was_there && known == nullptr) fail(ErrorCode::Io, "its ledger has been changed");
        LedgerEntry entry = summary->was_there ? *known : entry_for(order, *summary);
        entry.modified = summary->written.value_or(os::FileState()).modified;
        entry.base_models =
            base_models.empty() ? ledger.base_models_of(entry.source, entry.source_sha256) : base_models;

        Published published{std::make_shared<const OrderSummary>(std::move(*summary)), entry.sha256};
        ledger.enter(std::move(entry));
        published.card = write_ledger_and_card(folder, std::move(ledger));
        return published;
    } catch (const Error& error) {
        fail(error.code(), "{} is complete, but could not be entered in the model card: {}",
             to_text(order.destination()), error.what());
    }
}

}  // namespace ql
