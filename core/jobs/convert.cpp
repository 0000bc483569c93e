#include "core/jobs/convert.h"

#include "core/base/clock.h"
#include "core/check/scan.h"
#include "core/container/output_file.h"
#include "core/jobs/byte_tasks.h"
#include "core/jobs/layer_writer.h"
#include "core/jobs/steps.h"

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

/// The hash is as long as its placeholder, so no offset moves.
std::string final_header(const Plan& plan, const std::vector<std::string>& source_hashes) {
    if (!plan.needs_source_hash) return plan.file.header;
    const std::string hash = checkpoint_hash(source_hashes);
    Metadata metadata = plan.metadata;
    for (auto& [key, value] : metadata) {
        if (plan.recipe.metadata.contains(key)) value = replace_all(value, kHashPlaceholder, hash);
    }

    const FileMap file = plan.target->lay_out(plan.tensors, metadata);
    if (file.header.size() != plan.file.header.size() || file.offsets != plan.file.offsets)
        throw std::logic_error("the final header does not fit the room that the plan gave it");
    return file.header;
}

Destination destination_of(const Plan& plan, const ConvertOptions& options) {
    Destination destination{options.destination, options.replace, plan.source->files(), options.replace_only};
    destination.is_costly = true;
    std::ranges::copy(options.protect, std::back_inserter(destination.sources));
    return destination;
}

/// One run of a conversion, on one device.
class Conversion {
public:
    Conversion(const PlanPtr& plan, const ConvertOptions& options, const JobContext& context)
        : plan_(*plan),
          options_(options),
          context_(context),
          output_(destination_of(*plan, options), plan->file.size),
          tasks_(context, "Converting") {
        result_.plan = plan;
        result_.destination = options.destination;
        result_.statistics = options.statistics || options.verify;
        result_.layers.resize(plan->layers.size());
    }

    ConvertResult run() {
        // Hashing is serial, so it starts first and runs beside the rest.
        if (plan_.needs_source_hash || options_.verify)
            schedule_source_hashes(tasks_, *plan_.source, verification_.source_hashes);
        schedule_tensors();
        run_tasks();
        add_value_warnings();

        const std::string header = final_header(plan_, verification_.source_hashes);
        if (options_.verify) {
            verify(plan_, header, output_.file(), context_, verification_);
            result_.verification = verification_;
        }

        // The flush can take long, so the last look at the source and at the user's wish comes after it.
        output_.file().flush();
        plan_.source->require_intact();
        if (plan_.calibration) plan_.calibration->file().require_unchanged();
        throw_if_stopped(context_.stop);

        // The header goes last, so that the leftover of a killed job is no checkpoint unless it is whole.
        output_.file().write(0, bytes_of(header));
        output_.commit();
        return std::move(result_);
    }

private:
    void schedule_tensors() {
        const WritingOrder order = output_.file().fills_gaps() ? WritingOrder::ByOutput : WritingOrder::BySource;
        schedule_scans_of_origins();
        for (const WritingStep& step : writing_steps(plan_, order)) {
            if (step.is_copy) schedule_copy(tasks_, *step.reads, output_.file(), plan_.file.offsets[step.index]);
            else schedule_layer(step.index);
        }
    }

    /// A layer that was joined or merged is decoded, whatever the plan does with it.
    void schedule_scans_of_origins() {
        if (!options_.scan) return;
        for (const Layer& layer : plan_.source->layers()) {
            for (const Layer* decoded : layer.origin.decoded) schedule_scan(tasks_, scan_, *plan_.source, *decoded);
        }
    }

    void schedule_layer(std::size_t index) {
        const PlannedLayer& layer = plan_.layers[index];
        if (options_.scan) schedule_scan(tasks_, scan_, *plan_.source, *layer.source);
        writers_.emplace_back(plan_, layer, output_.file(), result_.statistics, result_.layers[index]).schedule(tasks_);
    }

    void run_tasks() {
        try {
            tasks_.run();
            require_undamaged(*plan_.source, scan_);
        } catch (const Error& error) {
            // If something is rewriting the source, that is the cause of its strange values, and the thing to report.
            if (error.code() == ErrorCode::BadValues) plan_.source->require_intact();
            throw;
        }
    }

    void add_value_warnings() {
        for (const Finding& finding : scan_.findings()) {
            if (finding.severity == Severity::Warning) result_.warnings.push_back(finding.message);
        }

        std::vector<std::string> vanished;
        for (std::size_t i = 0; i < plan_.layers.size(); ++i) {
            const LayerOutcome& outcome = result_.layers[i];
            if (outcome.has_nonzero && !outcome.has_fair_value) vanished.push_back(plan_.layers[i].source->name);
        }
        if (vanished.empty()) return;
        result_.warnings.push_back(
            fmt::format("{} ({}): all values are too small for fp16, which turns them to zeros or keeps only a few "
                        "bits; bf16 holds them",
                        counted(vanished.size(), "tensor"), list_some(vanished, 2)));
    }

    const Plan& plan_;
    const ConvertOptions& options_;
    const JobContext& context_;
    ConvertResult result_;
    Verification verification_;
    OutputFile output_;
    Scan scan_;
    std::deque<LayerWriter> writers_;  ///< A deque, because the stages point to them.
    TaskList tasks_;
};

}  // namespace

void require_convertible(const Plan& plan, const ConvertOptions& options) {
    plan.require_runnable();
    plan.source->require_intact();
    require_writable(destination_of(plan, options));
}

ConvertResult convert(const PlanPtr& plan, const ConvertOptions& options, const JobContext& context) {
    require_convertible(*plan, options);
    return run_on_device(context, [&](const JobContext& on_device) {
        const auto started = Clock::now();
        ConvertResult result = Conversion(plan, options, on_device).run();
        result.seconds = seconds_since(started);
        return result;
    });
}

}  // namespace ql
