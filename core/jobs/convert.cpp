#include "core/jobs/convert.h"

#include "core/check/scan.h"
#include "core/container/output_file.h"
#include "core/jobs/byte_tasks.h"
#include "core/jobs/layer_writer.h"

#include <algorithm>
#include <deque>

namespace ql {
namespace {

void require_undamaged(const Checkpoint& source, const Scan& scan) {
    if (!scan.has_errors()) return;
    const auto findings = scan.findings();
    fail_with({{RemedyKind::SkipScan}}, ErrorCode::BadValues,
              "{} is damaged, and converting would hide that. {} If you know it is sound, convert it without the scan.",
              source.name(), std::ranges::find(findings, Severity::Error, &Finding::severity)->message);
}

/// Decoding would turn damaged scales or codes into weights that look sound, and that no later check could doubt.
void schedule_scan(TaskList& tasks, Scan& scan, const Checkpoint& source, const Layer& layer) {
    if (!layer.layout.quantized) return;
    for (const Companion& companion : layer.stored.companions) {
        if (!traits_of(companion.role).scales_activations) scan.schedule_tensor(tasks, layer, *companion.tensor);
    }
    scan.schedule_rows(tasks, layer);
    // This stops a doomed job early. What other threads have yet to find is caught at the end.
    tasks.add({.item = layer.name, .finish = [&](Workspace&) { require_undamaged(source, scan); }});
}

/// Everything that the file needs, in the order of the source's bytes.
void schedule_plan(TaskList& tasks, const Plan& plan, const os::File& output, std::deque<LayerWriter>& writers,
                   Scan* scan, ConvertResult& result) {
    std::vector<std::pair<const Tensor*, std::function<void()>>> steps;
    for (std::size_t i = 0; i < plan.tensors.size(); ++i) {
        const Tensor& tensor = plan.tensors[i];
        if (tensor.source)
            steps.emplace_back(&tensor,
                               [&, i] { schedule_copy(tasks, plan.tensors[i], output, plan.file.offsets[i]); });
    }
    for (std::size_t i = 0; i < plan.layers.size(); ++i) {
        if (plan.layers[i].choice.action == Action::Keep) continue;
        LayerWriter* writer = &writers.emplace_back(plan, plan.layers[i], output, result.statistics, result.layers[i]);
        const Layer* layer = plan.layers[i].source;
        steps.emplace_back(layer->stored.weight, [&tasks, &plan, scan, writer, layer] {
            if (scan != nullptr) schedule_scan(tasks, *scan, *plan.source, *layer);
            writer->schedule(tasks);
        });
    }
    std::ranges::stable_sort(steps, earlier_in_file, &decltype(steps)::value_type::first);
    for (const auto& step : steps) step.second();
}

std::string final_header(const Plan& plan, const std::vector<std::string>& source_hashes) {
    if (!plan.needs_source_hash) return plan.file.header;
    const std::string hash = checkpoint_hash(source_hashes);
    Metadata metadata = plan.metadata;
    for (const auto& [key, entry] : plan.recipe.metadata)
        metadata[key] = replace_all(metadata[key], kHashPlaceholder, hash);
    return plan.target->lay_out(plan.tensors, metadata).header;
}

Destination destination_of(const Plan& plan, const ConvertOptions& options) {
    Destination destination{options.destination, options.replace, plan.source->file_ids()};
    std::ranges::copy(options.protect, std::back_inserter(destination.sources));
    return destination;
}

ConvertResult convert_once(const PlanPtr& plan, const ConvertOptions& options, const JobContext& context) {
    const auto started = std::chrono::steady_clock::now();
    ConvertResult result{plan,
                         options.destination,
                         options.statistics || options.verify,
                         std::vector<LayerOutcome>(plan->layers.size()),
                         {},
                         0,
                         {}};
    OutputFile output(destination_of(*plan, options), plan->file.size);
    Verification verification;
    std::deque<LayerWriter> writers;
    Scan scan;
    TaskList tasks(context, "Converting");
    // Hashing is serial, so it starts first and runs beside the rest.
    if (plan->needs_source_hash || options.verify)
        schedule_source_hashes(tasks, *plan->source, verification.source_hashes);
    schedule_plan(tasks, *plan, output.file(), writers, options.scan ? &scan : nullptr, result);
    try {
        tasks.run();
        require_undamaged(*plan->source, scan);
    } catch (const Error& error) {
        // Strange values from a file that is being rewritten are the lesser news.
        if (error.code() == ErrorCode::BadValues) plan->source->require_intact();
        throw;
    }
    // The header goes last, so that the leftover of a killed job never looks like a checkpoint.
    output.file().write(0, bytes_of(final_header(*plan, verification.source_hashes)));
    if (options.verify) {
        verify(*plan, output.file(), context, verification);
        result.verification = verification;
    }
    output.file().flush();
    plan->source->require_intact();
    if (context.stop.stop_requested()) fail(ErrorCode::Cancelled, "cancelled");
    output.commit();
    result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
    return result;
}

}  // namespace

void require_convertible(const Plan& plan, const ConvertOptions& options) {
    plan.require_runnable();
    plan.source->require_intact();
    require_writable(destination_of(plan, options));
}

ConvertResult convert(const PlanPtr& plan, const ConvertOptions& options, const JobContext& context) {
    require_convertible(*plan, options);
    return run_on_device(context, [&](const JobContext& on_device) { return convert_once(plan, options, on_device); });
}

}  // namespace ql
