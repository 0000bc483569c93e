// The commands that look at checkpoints: inspect, measure and check; and repair, which follows from check.

#include "app/cli/commands.h"
#include "app/cli/remedies.h"
#include "app/cli/requests.h"
#include "app/cli/several_files.h"
#include "app/cli/slips.h"
#include "core/base/units.h"
#include "core/report/documents.h"
#include "core/report/prediction.h"
#include "core/request/prepare.h"
#include "core/source/gguf_view.h"

namespace ql::cli {
namespace {

void print_findings(std::span<const Finding> findings, Console& console) {
    for (const Finding& finding : findings) {
        console.line(fmt::format("{} [{}]{}", severity_name(finding.severity), finding.rule,
                                 finding.repairable ? " (repairable)" : ""),
                     style_of(finding.severity));
        console.line("  " + finding.message);
        console.line("");
    }
}

void print_origins(const CheckpointPtr& checkpoint, Console& console) {
    for (const std::string& line : lineage_lines(*checkpoint)) console.line(line);
    if (const auto parts = part_choices(checkpoint); !parts.empty()) console.line("Parts: " + join(parts, ", "));
    if (const std::string calls = foreign_calls_text(*checkpoint); !calls.empty()) console.line(calls);
}

void print_predictions(std::span<const PlanPtr> plans, const Measurement& measurement, Console& console) {
    if (!plans.front()->calibration) console.line(std::string(kWeightErrorCaveat));
    if (plans.front()->rounding() == Rounding::Calibrated) console.line(kCalibratedRoundingNote);
    for (const PlanPtr& plan : plans) {
        if (const auto prediction = prediction_of(*plan, measurement.trials))
            console.line(fmt::format("{}: {}", plan->recipe.format->name, prediction_text(*prediction)));
    }
}

void print_inspection(const CheckpointPtr& checkpoint, Console& console) {
    console.long_table(
        layer_table(*checkpoint).picked({"name", "format", "shape", "dtype", "bytes", "adapter_change", "problem"}),
        "layer");
    console.long_table(metadata_table(checkpoint->metadata()), "metadata key");
    console.long_table(marker_table(*checkpoint), "marker");
    console.table(format_summary(*checkpoint));
    console.line(
        fmt::format("{}: {}, {}, {}", checkpoint->name(), size_text(checkpoint->file_bytes()),
                    counted(checkpoint->layers().size(), "layer"), counted(checkpoint->tensors().size(), "tensor")),
        Style::Strong);
    const Detection detected = detect_family(*as_gguf_loader_reads(checkpoint));
    console.line(identity_text(detected));
    if (const auto adapter = describe_adapter(*checkpoint, detected)) console.line(adapter_text(*adapter));
    print_origins(checkpoint, console);
    const auto has_problem = [](const Layer& layer) { return !layer.layout.problem.empty(); };
    if (const auto faulty = std::ranges::count_if(checkpoint->layers(), has_problem); faulty > 0)
        console.status(fmt::format("{} cannot be read; 'quantlens-cli check' says why.", counted(faulty, "layer")));
}

FileReport inspect_file(Source source, const Options& options, Console& console) {
    // A GGUF text encoder is listed under its stored names, unless an adapter has to find its layers.
    if (source.adapters.empty()) source.names = source.naming();
    const auto checkpoint = source.open(console.job(options, false));
    for (const std::string& warning : checkpoint->warnings()) console.warn(warning);
    if (checkpoint->missing_bytes() > 0)
        console.warn(fmt::format("{} is truncated: it is missing its last {}; download it again", checkpoint->name(),
                                 size_text(checkpoint->missing_bytes())));
    return {.checkpoint = checkpoint,
            .table = [checkpoint] { return layer_table(*checkpoint); },
            .json = [checkpoint] { return inspect_json(*checkpoint, part_choices(checkpoint)); },
            .print = [checkpoint, &console] { print_inspection(checkpoint, console); }};
}

void print_check(const CheckReport& report, bool was_opened, Console& console) {
    print_findings(report.findings, console);
    if (was_opened) {
        for (const std::string& line : compatibility_lines(report)) console.line(line);
    }
    const Style unless_loads = report.verdict() == Verdict::Fails ? Style::Error : Style::Warning;
    console.line(check_summary(report), report.verdict() == Verdict::Loads ? Style::Good : unless_loads);
}

FileReport check_file(const Source& source, const Options& options, Console& console) {
    CheckpointPtr checkpoint;
    CheckReport report;
    try {
        checkpoint = as_stored(source.open());
    } catch (const Error& error) {
        // A file that is no checkpoint is a fault found, not a job that could not be done.
        if (error.code() != ErrorCode::InvalidFile) throw;
        report = unreadable_report(error);
    }
    if (checkpoint)
        report = options.quick ? check_headers(*checkpoint) : check_data(*checkpoint, console.job(options, false));
    add_flags(report.findings);
    return {.checkpoint = checkpoint,
            .table = [report] { return findings_table(report); },
            .json = [report] { return check_json(report); },
            .print = [report, checkpoint, &console] { print_check(report, checkpoint != nullptr, console); },
            .status = report.verdict() == Verdict::Fails ? 1 : 0};
}

}  // namespace

int run_inspect(const Options& options, Console& console) { return report_on_files(options, console, inspect_file); }

int run_measure(const Options& options, Console& console) {
    const MeasureRequest request = measure_request(options);
    const PreparedMeasurement prepared = prepare(request, console.job(options, false));
    for (const std::string& warning : prepared.warnings) console.warn(warning);

    const Plan& plan = *prepared.plans.front();
    const Measurement measurement = measure(prepared.source, prepared.trials, true, console.job(options, true));
    console.note_fallback(measurement.device);
    prepared.reports.write(request.table, [&] { return to_csv(measurement_table(measurement)); });
    console.result([&] { return measure_json(measurement, prepared.plans); },
                   [&] {
                       console.long_table(measurement_table(measurement), "result",
                                          plan.calibration ? "harm" : "rel_l2");
                       console.table(measurement_summary(measurement));
                       print_predictions(prepared.plans, measurement, console);
                       console.line(fmt::format("Family: {}; recipe: {}; measured on {}", plan.detected.title(),
                                                plan.recipe.name, measurement.device.text()));
                   });
    return 0;
}

int run_check(const Options& options, Console& console) { return report_on_files(options, console, check_file); }

int run_repair(const Options& options, Console& console) {
    const RepairRequest request = repair_request(options);
    const JobContext context = console.job(options, false);
    PreparedRepair prepared = prepare(request, context);
    for (const std::string& warning : prepared.writing.warnings) console.warn(warning);
    ql::run(prepared.writing, context);

    Repair& repair = prepared.repair;
    const Path& destination = request.destination;
    add_flags(repair.remaining);
    console.result(
        [&] { return repair_json(repair, destination); },
        [&] {
            for (const Change& change : repair.changes) console.line(change.text());
            if (repair.changes.empty()) console.line("Nothing needed mending.");
            if (!options.assume.empty() && !repair.changes.empty())
                console.line("A wrong assumption gives noise that 'check' cannot see; 'compare' with the source can.");
            if (!repair.remaining.empty()) console.line("These faults remain:");
            print_findings(repair.remaining, console);
            console.line(fmt::format("{} {}", options.dry_run ? "Would write" : "Wrote", to_text(destination)));
        });
    return repair.remaining.empty() ? 0 : 1;
}

}  // namespace ql::cli
