#include "app/cli/commands.h"
#include "core/base/units.h"
#include "core/container/output_file.h"
#include "core/jobs/fit.h"
#include "core/plan/output_name.h"
#include "core/plan/same_tensors.h"
#include "core/report/documents.h"

namespace ql::cli {
namespace {

bool fits_a_goal(const Options& options) { return !options.target_size.empty() || options.max_error; }

Path destination_of(const Options& options, const Checkpoint& source, const Format& format) {
    return options.second.empty()
               ? default_destination(source, fits_a_goal(options) ? "mixed" : std::string(format.name))
               : to_path(options.second);
}

Selection fitted_selection(const Options& options, const Request& request, const JobContext& context,
                           Console& console) {
    const std::uint64_t target = options.target_size.empty() ? 0 : parse_size(options.target_size);
    // Dense is always a candidate, so naming it in the list adds nothing.
    auto formats = request.formats;
    std::erase_if(formats, [](const Format* format) { return format != nullptr && format->dense(); });
    if (formats.empty()) fail(ErrorCode::Usage, "--target-size and --max-error need a quantized format to choose");
    const FitTable table(request.source, request.selection, formats, context);
    console.note_fallback(table.device());
    return options.max_error ? table.for_error(*options.max_error) : table.for_size(target);
}

void print_plan(const Options& options, const Plan& plan, const Table& table, Console& console) {
    if (options.dry_run) console.table(table.picked({"name", "action", "format", "bytes", "reason"}));
    if (options.stats && !options.dry_run) {
        const Table quantized =
            table.rows_where([&](std::size_t row) { return plan.layers[row].choice.action == Action::Quantize; });
        console.table(quantized.picked({"name", "format", "shape", "rel_l2", "cosine", "max_abs"}));
    }
    console.line(fmt::format("Family: {}; recipe: {}", plan.detected.title(), plan.recipe.name));
    console.line(plan_summary(plan));
}

void print_result(const ConvertResult& result, const Comparison* agreement, Console& console) {
    if (const std::string errors = error_summary(result); !errors.empty()) console.line(errors);
    if (agreement != nullptr) {
        const auto [codes, scales] = total_agreement(*agreement);
        console.line(fmt::format("Against {}: {} of {} identical; codes equal {}, scales equal {}",
                                 agreement->reference->name(), agreement->count(PairState::Identical),
                                 counted(agreement->results.size(), "layer"), percent_text(codes.share().value_or(1)),
                                 percent_text(scales.share().value_or(1))));
    }
    console.line(fmt::format("Wrote {} in {} on {}", to_text(result.destination), duration_text(result.seconds),
                             result.device.name));
}

}  // namespace

int run_convert(const Options& options, Console& console) {
    const Request request = read_request(options);
    if (request.formats.size() > 1 && !fits_a_goal(options))
        fail(ErrorCode::Usage, "a list of formats needs --target-size or --max-error to choose among them");
    const CheckpointPtr reference = options.compare.empty() ? nullptr : Checkpoint::open(to_path(options.compare));
    PlanPtr plan = make_plan(request.source, request.selection);
    const Path destination = destination_of(options, *request.source, *plan->recipe.format);
    const ReportFiles reports(options, {request.source.get(), reference.get(), request.selection.like.get()},
                              destination);
    const JobContext context = console.job(options, !options.dry_run || fits_a_goal(options));
    const ConvertOptions convert_options{destination,      options.force, options.stats, !options.receipt.empty(),
                                         reports.inputs(), !options.quick};
    if (fits_a_goal(options)) {
        // Measuring takes as long as converting, so a destination that will be refused is refused first.
        if (!options.dry_run) require_writable({destination, options.force, reports.inputs()});
        plan = make_plan(request.source, fitted_selection(options, request, context, console));
    }
    plan->require_runnable();
    if (reference) {
        reference->require_intact();
        require_same_tensors(*plan, *reference);
    }
    if (!options.dry_run) require_convertible(*plan, convert_options);
    for (const std::string& warning : plan->warnings) console.warn(warning);
    if (!options.like.empty() && !options.formats.empty() && !fits_a_goal(options))
        console.warn("--like gives each layer its format, so --format has no say");
    console.warn_of_extension(destination);

    std::optional<ConvertResult> result;
    std::optional<Comparison> agreement;
    if (!options.dry_run) {
        result = convert(plan, convert_options, context);
        console.note_fallback(result->device);
        if (const auto& verification = result->verification)
            reports.write(options.receipt, [&] { return receipt_json(*result, *verification); });
        if (reference) agreement = compare(line_up(reference, Checkpoint::open(destination)), context);
    }
    const ConvertResult* done = result ? &*result : nullptr;
    const Comparison* compared = agreement ? &*agreement : nullptr;
    reports.write(options.save_recipe, [&] { return recipe_text(plan->recipe); });
    reports.write(options.csv, [&] { return to_csv(plan_table(*plan, done)); });
    console.result(
        [&] { return convert_json(*plan, destination, done, compared); },
        [&] {
            print_plan(options, *plan, plan_table(*plan, done), console);
            if (done != nullptr) print_result(*done, compared, console);
            else console.line(fmt::format("Would write {} bytes to {}", plan->file.size, to_text(destination)));
        });
    return 0;
}

}  // namespace ql::cli
