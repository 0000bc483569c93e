#include "app/cli/commands.h"
#include "app/cli/requests.h"
#include "app/cli/slips.h"
#include "core/base/units.h"
#include "core/report/documents.h"
#include "core/report/prediction.h"
#include "core/request/prepare.h"

namespace ql::cli {
namespace {

void print_plan(const Options& options, const Plan& plan, const Table& table, Console& console) {
    if (options.dry_run)
        console.long_table(table.picked({"name", "action", "format", "bytes", "adapter_change", "reason"}), "layer");
    if (options.stats && !options.dry_run) {
        const Table quantized =
            table.rows_where([&](std::size_t row) { return plan.layers[row].choice.action == Action::Quantize; });
        console.table(
            quantized.picked({"name", "format", "shape", "rel_l2", "output_rel_l2", "harm", "cosine", "max_abs"}));
    }
    for (const std::string& line : lineage_lines(*plan.source)) console.line(line);
    console.line(fmt::format("Family: {}; recipe: {}", plan.detected.title(), plan.recipe.name));
    console.line(plan_summary(plan));
}

void print_result(const ConvertResult& result, const Comparison* agreement, Console& console) {
    if (const std::string errors = error_summary(result); !errors.empty()) console.line(errors);
    if (const auto prediction = prediction_of(result)) console.line(prediction_text(*prediction));
    if (agreement != nullptr) {
        const auto [codes, scales] = total_agreement(*agreement);
        console.line(fmt::format("Against {}: {} of {} identical; codes equal {}, scales equal {}",
                                 agreement->reference->name(), agreement->count(PairState::Identical),
                                 counted(agreement->results.size(), "layer"), percent_text(codes.share().value_or(1)),
                                 percent_text(scales.share().value_or(1))));
    }
    console.line(fmt::format("Wrote {} in {} on {}", to_text(result.destination), duration_text(result.seconds),
                             result.device.text()),
                 Style::Good);
}

}  // namespace

int run_convert(const Options& options, Console& console) {
    const ConvertRequest request = convert_request(options, console);
    // Looking for a demanded GPU takes a while, so only a fit does that before the sources have been opened.
    const bool fits = !request.goal.empty();
    JobContext context = console.job(options, fits);
    const PreparedConversion conversion = prepare(request, context);
    require_meant_destination(options, *conversion.plan->source);
    console.note_fallback(conversion.fitted_on);
    if (!fits && !request.dry_run) context = console.job(options, true);

    conversion.require_runnable();
    for (const std::string& warning : conversion.warnings) console.warn(warning);
    if (!request.input.source.names && conversion.plan->needs_comfyui_names)
        console.warn("ComfyUI cannot load the result under these names; add --names comfyui");
    if (!options.like.empty() && !options.formats.empty() && request.goal.empty()) {
        console.warn("--like gives each layer its format, so --format has no say");
    }

    const ConversionOutcome outcome = ql::run(conversion, context);
    const ConvertResult* result = outcome.result ? &*outcome.result : nullptr;
    const Comparison* agreement = outcome.agreement ? &*outcome.agreement : nullptr;
    if (result != nullptr) {
        console.note_fallback(result->device);
        for (const std::string& warning : result->warnings) console.warn(warning);
    }

    const Plan& plan = *conversion.plan;
    const Path& destination = conversion.request.destination;
    console.result(
        [&] { return convert_json(plan, destination, result, agreement); },
        [&] {
            print_plan(options, plan, plan_table(plan, result), console);
            if (result != nullptr) print_result(*result, agreement, console);
            else console.line(fmt::format("Would write {} bytes to {}", plan.file.size, to_text(destination)));
        });
    return 0;
}

}  // namespace ql::cli
