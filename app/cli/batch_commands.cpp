// Batches, and the presets that they take.

#include "app/cli/commands.h"
#include "app/cli/remedies.h"
#include "app/cli/requests.h"
#include "core/base/clock.h"
#include "core/base/units.h"
#include "core/batch/batch_files.h"
#include "core/batch/batch_report.h"
#include "core/batch/presets.h"
#include "core/request/time_left.h"
#include "core/runtime/measurement_cache.h"

namespace ql::cli {
namespace {

/// A list of formats is a variant for each, or with a goal one fit.
std::vector<BatchVariant> typed_variants(const Options& options, bool has_others, Console& console) {
    ConvertRequest request = typed_request(options, console);
    const std::vector<const Format*> formats = request.input.formats;
    if (formats.size() > 1 && request.goal.empty()) {
        std::vector<BatchVariant> variants;
        for (const Format* format : formats) variants.push_back(variant_of(with_format(request, *format)));
        return variants;
    }
    if (!has_others || !formats.empty()) return {variant_of(request)};

    // The batch itself takes care of this one.
    request.input.selection.metadata.strip_private = false;
    if (variant_of(request).choices == ConvertRequest()) return {};
    fail(ErrorCode::Usage,
         "a preset or a saved batch has its own choices, and those given here would not reach it; add --format to make "
         "a "
         "further variant of them, or save them with save-preset");
}

Batch batch_of(const Options& options, Console& console) {
    Batch batch = options.load.empty() ? Batch() : load_batch(to_path(options.load));
    Source source = source_of(options);
    source.adapters.clear();
    if (options.files.empty() && !options.load.empty() && source != Source())
        fail(ErrorCode::Usage,
             "--part, --names and the like are for the models named here, and would not reach those of a saved batch");
    for (const std::string& file : options.files) {
        source.path = to_path(file);
        batch.sources.push_back(source);
    }
    const bool has_others = !batch.variants.empty() || !options.presets.empty();
    for (const BatchVariant& variant : typed_variants(options, has_others, console)) batch.variants.push_back(variant);
    for (const std::string& preset : options.presets) batch.variants.push_back(load_preset(preset));

    if (!options.second.empty()) batch.folder = to_path(options.second);
    if (!options.name_pattern.empty()) batch.name_pattern = options.name_pattern;
    if (!options.base_models.empty()) batch.base_models = options.base_models;
    if (options.strip_private) batch.strip_private = true;
    if (batch.sources.empty() || batch.folder.empty())
        fail(ErrorCode::Usage, "a batch needs its models and -o DIR, or --load; see 'quantlens-cli batch --help'");
    return with_settled_paths(batch);
}

void print_batch_plan(const Options& options, const BatchPlan& plan, Console& console) {
    const auto style_of_row = [&](std::size_t row) {
        const std::optional<Severity> severity = severity_of(plan.jobs[row]);
        return severity ? style_of(*severity) : Style::Plain;
    };
    if (!options.json) console.table(batch_table(plan).picked({"name", "bytes", "fate", "plan"}), style_of_row);
    for (const std::string& warning : batch_warnings(plan)) console.warn(warning);
    for (const Error& refusal : batch_refusals(plan)) console.complain(with_flags(refusal, "batch"));
    if (plan.obstacle) throw Error(*plan.obstacle);
    if (!options.json) console.line(batch_summary(plan), Style::Strong);
}

/// Neither may replace what the batch reads or take an output's name, but a batch may be saved over itself.
void write_reports(const Options& options, const Batch& batch, const BatchPlan& plan) {
    const Path csv = to_path(options.csv);
    const Path saved = to_path(options.save);
    Inputs inputs;
    for (const Path& file : plan.inputs) inputs.add(file);
    for (const std::string& preset : options.presets) inputs.add(preset_file(preset));
    for (const BatchJob& job : plan.jobs) {
        const ReportFiles trial({}, {csv, saved}, job.outline.destination);
    }

    const ReportFiles saving(inputs, {saved});
    ReportFiles(inputs.add(to_path(options.load)), {csv}).write(csv, [&] { return to_csv(batch_table(plan)); });
    saving.write(saved, [&] { return batch_text(batch); });
}

JobOutcome run_job(const BatchPlan& plan, const BatchJob& job, const JobContext& context, Console& console) {
    try {
        throw_if_stopped(context.stop);
        Published published = publish(job.order, plan.base_models, context);
        console.note_fallback(published.summary->result.device);
        for (const std::string& warning : published.summary->result.warnings) console.warn(warning);
        return {.published = std::move(published)};
    } catch (const std::exception&) {
        const Error error = with_flags(current_error(), "batch");
        if (error.code() != ErrorCode::Cancelled) console.complain(error);
        return {.failure = error};
    }
}

std::vector<JobOutcome> run_jobs(const Options& options, const BatchPlan& plan, const JobContext& context,
                                 Console& console) {
    Workload work;
    for (const BatchJob& job : plan.jobs) {
        if (!job.obstacle) work.waiting.push_back(job.order.source_bytes);
    }

    std::vector<JobOutcome> outcomes;
    for (const BatchJob& job : plan.jobs) {
        if (job.obstacle) {
            outcomes.push_back({.failure = job.obstacle});
            continue;
        }
        work.running = {work.waiting.front()};
        work.waiting.erase(work.waiting.begin());
        const std::string name = to_text(job.outline.destination.filename());
        if (const std::optional<double> left = seconds_left(work); left && *left >= 1 && !context.stop.stop_requested())
            console.status(
                fmt::format("{} to go, about {} left", counted(work.waiting.size() + 1, "file"), duration_text(*left)));

        const auto started = Clock::now();
        const JobOutcome& outcome = outcomes.emplace_back(run_job(plan, job, context, console));
        if (!outcome.published) continue;
        const double seconds = seconds_since(started);
        const bool was_there = outcome.published->summary->was_there;
        if (!was_there) work.finished.push_back({work.running.source_bytes, seconds});
        if (options.json) continue;
        console.line(was_there ? fmt::format("Verified {} in {}", name, duration_text(seconds))
                               : fmt::format("Wrote {} in {} on {}", name, duration_text(seconds),
                                             outcome.published->summary->result.device.text()));
    }
    return outcomes;
}

}  // namespace

int run_batch(const Options& options, Console& console) {
    const Batch batch = batch_of(options, console);
    JobContext context = console.job(options, true);
    // A fit is measured for its plan, and need not be again for its job.
    context.measurements = std::make_shared<MeasurementCache>();
    const std::shared_ptr<void> awake = context.hold_gpu();

    const BatchPlan plan = plan_batch(batch, options.force, context);
    print_batch_plan(options, plan, console);
    write_reports(options, batch, plan);
    if (options.dry_run) {
        console.result([&] { return batch_json(plan, {}); }, [] {});
        return plan.count(JobFate::Refuse) == 0 ? 0 : 2;
    }

    const std::vector<JobOutcome> outcomes = run_jobs(options, plan, context, console);
    console.result([&] { return batch_json(plan, outcomes); },
                   [&] {
                       console.line(outcome_summary(outcomes), is_whole(outcomes) ? Style::Good : Style::Error);
                       if (const std::string note = card_note(outcomes); !note.empty()) console.line(note);
                       if (context.stop.stop_requested()) console.line("The same command goes on from here.");
                   });
    return is_whole(outcomes) ? 0 : 2;
}

int run_presets(const Options& options, Console& console) {
    if (!options.first.empty()) {
        print_document(preset_text(load_preset(options.first)), console);
        return 0;
    }
    const Table table = preset_table();
    print_listing(options, console, "presets", table);
    if (table.rows.empty()) console.status("There is no preset yet; 'quantlens-cli save-preset' makes one.");
    return 0;
}

int run_save_preset(const Options& options, Console& console) {
    BatchVariant variant = variant_of(convert_request(options, console));
    variant.name = options.first;
    const Path path = save_preset(variant, options.force);
    print_written(path, fmt::format("Wrote {}: {}", to_text(path), variant_text(variant)), console);
    return 0;
}

}  // namespace ql::cli
