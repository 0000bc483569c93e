#include "core/request/prepare.h"

#include "core/container/output_file.h"
#include "core/plan/output_name.h"
#include "core/plan/same_tensors.h"
#include "core/report/documents.h"

#include <algorithm>
#include <iterator>

namespace ql {
namespace {

bool writes_gguf(const PlanRequest& request, const CheckpointPtr& like) {
    const Selection& selection = request.selection;
    if (like) return like->is_gguf();
    if (selection.format != nullptr) return selection.format->is_gguf();
    return names_recipe_file(selection.recipe) && load_recipe(selection.recipe).format->is_gguf();
}

PlanSources open_sources(const PlanRequest& request, CheckpointPtr model, const JobContext& context) {
    const CheckpointPtr like = request.like.open_if_given();
    if (!model) {
        // No earlier release wrote GGUF, so there the default can be the names that load.
        Source source = request.source;
        if (!source.names && writes_gguf(request, like)) source.names = Naming::ComfyUi;
        model = source.open(context);
    }
    return {model, like, open_calibration(request.calibration, *model, context.stop)};
}

/// A component of a pipeline brings its own recipe, unless another was named.
Selection selection_of(const PlanRequest& request) {
    Selection selection = request.selection;
    const Family* component = request.source.component_family();
    if (component != nullptr && selection.recipe == kAutomaticRecipe) selection.recipe = recipe_for(component).name;
    return selection;
}

/// A null entry stands for the recipe's format.
std::vector<const Format*> formats_of(const PlanRequest& request) {
    if (request.formats.empty()) return {request.selection.format};
    return request.formats;
}

Inputs inputs_of(const PlanSources& sources, const PlanRequest& request, const CheckpointPtr& compare_with = nullptr) {
    Inputs inputs{sources.model, sources.like, compare_with};
    if (sources.calibration) inputs.add(request.calibration);
    if (names_recipe_file(request.selection.recipe)) inputs.add(to_path(request.selection.recipe));
    return inputs;
}

FitTable measure_for_fit(const PlanSources& sources, const PlanRequest& request, const JobContext& context) {
    // Dense is always a candidate, so naming it in the list adds nothing.
    std::vector<const Format*> formats = formats_of(request);
    std::erase_if(formats, [](const Format* format) { return format != nullptr && format->dense(); });
    if (formats.empty()) fail(ErrorCode::Usage, "a fit to a size or an error needs a quantized format to choose");
    return {sources, selection_of(request), formats, context};
}

/// What the fitted file will take at the least, before anything is measured.
std::uint64_t least_fitted_size(const PlanSources& sources, const ConvertRequest& request,
                                const std::stop_token& stop) {
    std::uint64_t smallest = sources.model->file_bytes();
    Selection selection = selection_of(request.input);
    for (const Format* format : formats_of(request.input)) {
        selection.format = format;
        smallest = std::min(smallest, planned_size(sources, selection, stop));
    }
    if (!request.goal.size) return smallest;

    // A fit spends the size that it is given, but for less than one layer.
    std::uint64_t largest_layer = 0;
    for (const Layer& layer : sources.model->layers()) largest_layer = std::max(largest_layer, layer.bytes());
    const std::uint64_t budget = std::min(*request.goal.size, sources.model->file_bytes());
    return std::min(budget, std::max(smallest, budget - std::min(budget, largest_layer)));
}

/// Replaces the plan by the one that meets the goal.
void fit_to_goal(PreparedConversion& conversion, const JobContext& context) {
    const ConvertRequest& request = conversion.request;
    const PlanSources sources = conversion.plan->sources();
    // Measuring takes as long as converting, so a destination that will be refused is refused first.
    const std::uint64_t least_size = least_fitted_size(sources, request, context.stop);
    try {
        const Destination destination{request.destination, request.replace, conversion.options.protect};
        conversion.plan->target->require_name(request.destination);
        if (!request.dry_run) try_writing(destination, least_size);
    } catch (const Error& error) {
        conversion.obstacle = error;
        return;
    }

    const FitTable table = measure_for_fit(sources, request.input, context);
    conversion.plan = plan_for_goal(table, request.goal, context).plan;
    conversion.fitted_on = table.device();
}

std::vector<std::string> distinct_warnings(std::span<const PlanPtr> plans) {
    std::vector<std::string> warnings;
    for (const PlanPtr& plan : plans) {
        for (const std::string& warning : plan->warnings) {
            if (std::ranges::find(warnings, warning) == warnings.end()) warnings.push_back(warning);
        }
    }
    return warnings;
}

std::optional<Error> obstacle_to(const PreparedConversion& conversion) {
    try {
        conversion.plan->require_runnable();
        conversion.plan->target->require_name(conversion.request.destination);
        if (conversion.compare_with) {
            conversion.compare_with->require_intact();
            require_same_tensors(*conversion.plan, *conversion.compare_with);
        }
        if (!conversion.request.dry_run) require_convertible(*conversion.plan, conversion.options);
    } catch (const Error& error) {
        return error;
    }
    return std::nullopt;
}

}  // namespace

void PreparedConversion::require_runnable() const {
    if (obstacle) throw Error(*obstacle);
}

PreparedConversion prepare(const ConvertRequest& request, const JobContext& context, PlanPtr known_plan) {
    const bool needs_fit = !known_plan && !request.goal.empty();
    const PlanPtr plan = known_plan ? std::move(known_plan) : prepare_plan(request.input, context);
    const CheckpointPtr compare_with = request.compare_with.open_if_given();
    const Inputs inputs = inputs_of(plan->sources(), request.input, compare_with);
    const Path destination =
        request.destination.empty() ? suggested_destination(*plan, request.goal) : request.destination;
    const Path receipt = request.dry_run ? Path() : request.receipt;

    PreparedConversion conversion{
        .request = request,
        .plan = plan,
        .options = {.destination = destination,
                    .replace = request.replace,
                    .statistics = request.statistics,
                    .verify = !request.receipt.empty(),
                    .protect = inputs.files(),
                    .scan = request.scan},
        .compare_with = compare_with,
        .reports = ReportFiles(inputs, {request.table, receipt, request.saved_recipe}, destination)};
    conversion.request.destination = destination;
    if (needs_fit) fit_to_goal(conversion, context);

    if (!conversion.obstacle) conversion.obstacle = obstacle_to(conversion);
    if (const auto warning = plan->target->warning_about_name(destination)) conversion.warnings.push_back(*warning);
    std::ranges::copy(conversion.plan->warnings, std::back_inserter(conversion.warnings));
    return conversion;
}

ConversionOutcome run(const PreparedConversion& conversion, const JobContext& context) {
    conversion.require_runnable();
    const ConvertRequest& request = conversion.request;
    const Plan& plan = *conversion.plan;

    ConversionOutcome outcome;
    const ConvertResult* result = nullptr;
    if (!request.dry_run) {
        result = &outcome.result.emplace(convert(conversion.plan, conversion.options, context));
        conversion.reports.write(request.receipt, [&] { return receipt_json(*result, *result->verification); });
        if (conversion.compare_with) {
            outcome.agreement = compare(line_up(conversion.compare_with, Source{request.destination}.open()), context);
        }
    }

    conversion.reports.write(request.saved_recipe, [&] { return recipe_text(plan.recipe); });
    conversion.reports.write(request.table, [&] { return to_csv(plan_table(plan, result)); });
    return outcome;
}

PlanPtr prepare_plan(const PlanRequest& request, const JobContext& context, CheckpointPtr model) {
    return make_plan(open_sources(request, std::move(model), context), selection_of(request), context.stop);
}

FitTable prepare_fit(const PlanRequest& request, const JobContext& context, CheckpointPtr model) {
    return measure_for_fit(open_sources(request, std::move(model), context), request, context);
}

FittedPlan plan_for_goal(const FitTable& table, const FitGoal& goal, const JobContext& context) {
    const Selection fitted =
        goal.max_error ? table.for_error(*goal.max_error) : table.for_size(goal.size.value(), context.stop);
    return {make_plan(table.sources(), fitted, context.stop), table.total_error(fitted)};
}

Path suggested_destination(const Plan& plan, const FitGoal& goal) {
    const bool mixed = !goal.empty() || plan.recipe.has_fitted_pins();
    const Format* format = plan.recipe.format != &keep_format() ? plan.recipe.format : plan.recipe.cast_kept;
    const std::string_view word = format != nullptr ? format->name : "";
    return default_destination(*plan.source, mixed ? kMixedWord : std::string(word), *plan.target);
}

PreparedRepair prepare(const RepairRequest& request, const JobContext& context) {
    if (request.destination.empty() && !request.dry_run) fail(ErrorCode::Usage, "the repaired copy needs a name");
    Repair repair = plan_repair(as_stored(request.source.open()), request.assume, request.overrule);

    // Writing the copy is a conversion whose plan keeps every layer.
    const ConvertRequest copying{.input = {.source = request.source},
                                 .destination = request.destination,
                                 .replace = request.replace,
                                 .dry_run = request.dry_run};
    PreparedConversion writing = prepare(copying, context, repair.plan);
    writing.require_runnable();

    // The scan reads the whole file, so a drive that will refuse the copy does so first.
    if (!request.dry_run)
        try_writing({request.destination, request.replace, writing.options.protect}, repair.plan->file.size);
    if (request.scan) scan_remaining(repair, context);
    return {std::move(repair), std::move(writing)};
}

PreparedMeasurement prepare(const MeasureRequest& request, const JobContext& context, CheckpointPtr model) {
    const PlanSources sources = open_sources(request.input, std::move(model), context);
    PreparedMeasurement measurement{.source = sources.model,
                                    .reports = ReportFiles(inputs_of(sources, request.input), {request.table})};
    Selection selection = selection_of(request.input);
    // Nothing is written, so a quantized source costs only a warning.
    selection.requantize = true;
    selection.measures_only = true;
    measurement.plans = plans_for(sources, selection, formats_of(request.input), context.stop);
    measurement.trials = trials_of(measurement.plans);
    measurement.warnings = distinct_warnings(measurement.plans);
    return measurement;
}

}  // namespace ql
