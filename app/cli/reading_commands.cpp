// The commands that look at checkpoints: inspect, measure and check; and repair, which follows from check.

#include "app/cli/commands.h"
#include "app/cli/remedies.h"
#include "app/cli/requests.h"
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
                                 finding.repairable ? " (repairable)" : ""));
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

}  // namespace

int run_inspect(const Options& options, Console& console) {
    // A GGUF text encoder is listed under its stored names, unless an adapter has to find its layers.
    Source source = source_of(options);
    if (source.adapters.empty()) source.names = source.naming();
    const auto checkpoint = source.open(console.job(options, false));
    for (const std::string& warning : checkpoint->warnings()) console.warn(warning);
    const Path csv = to_path(options.csv);
    const ReportFiles reports({checkpoint}, {csv});
    if (checkpoint->missing_bytes() > 0)
        console.warn(fmt::format("{} is truncated: it is missing its last {}; download it again", checkpoint->name(),
                                 size_text(checkpoint->missing_bytes())));
    reports.write(csv, [&] { return to_csv(layer_table(*checkpoint)); });
    console.result(
        [&] { return inspect_json(*checkpoint, part_choices(checkpoint)); },
        [&] {
            console.table(layer_table(*checkpoint)
                              .picked({"name", "format", "shape", "dtype", "bytes", "adapter_change", "problem"}));
            console.table(metadata_table(checkpoint->metadata()));
            console.table(marker_table(*checkpoint));
            console.table(format_summary(*checkpoint));
            console.line(fmt::format("{}: {}, {}, {}", checkpoint->name(), size_text(checkpoint->file_bytes()),
                                     counted(checkpoint->layers().size(), "layer"),
                                     counted(checkpoint->tensors().size(), "tensor")));
            const Detection detected = detect_family(*as_gguf_loader_reads(checkpoint));
            console.line(identity_text(detected));
            if (const auto adapter = describe_adapter(*checkpoint, detected)) console.line(adapter_text(*adapter));
            print_origins(checkpoint, console);
        });
    return 0;
}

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
                       console.table(measurement_table(measurement));
                       console.table(measurement_summary(measurement));
                       print_predictions(prepared.plans, measurement, console);
                       console.line(fmt::format("Family: {}; recipe: {}; measured on {}", plan.detected.title(),
                                                plan.recipe.name, measurement.device.name));
                   });
    return 0;
}

int run_check(const Options& options, Console& console) {
    CheckpointPtr checkpoint;
    CheckReport report;
    try {
        checkpoint = as_stored(source_of(options).open());
    } catch (const Error& error) {
        // A file that is no checkpoint is a fault found, not a job that could not be done.
        if (error.code() != ErrorCode::InvalidFile) throw;
        report = unreadable_report(error);
    }

    // A report may not replace the file even if it could not be opened.
    const Path csv = to_path(options.csv);
    const ReportFiles reports(Inputs{checkpoint}.add(to_path(options.first)), {csv});
    if (checkpoint)
        report = options.quick ? check_headers(*checkpoint) : check_data(*checkpoint, console.job(options, false));
    add_flags(report.findings);
    reports.write(csv, [&] { return to_csv(findings_table(report)); });
    console.result([&] { return check_json(report); },
                   [&] {
                       print_findings(report.findings, console);
                       if (checkpoint) {
                           for (const std::string& line : compatibility_lines(report)) console.line(line);
                       }
                       console.line(check_summary(report));
                   });
    return report.verdict() == Verdict::Fails ? 1 : 0;
}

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
