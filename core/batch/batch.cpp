#include "core/batch/batch.h"

#include "core/base/units.h"
#include "core/container/same_file.h"
#include "core/os/paths.h"
#include "core/plan/output_name.h"

#include <algorithm>

namespace ql {
namespace {

std::string goal_word(const FitGoal& goal) {
    if (goal.max_error) return fmt::format("{:g}pct", 100 * *goal.max_error);
    const bool is_large = goal.size.value() >= kGigabyte;
    return fmt::format("{:.4g}{}", static_cast<double>(*goal.size) / (is_large ? 1e9 : 1e6), is_large ? "GB" : "MB");
}

std::string name_for(const ConvertRequest& request) {
    const Selection& selection = request.input.selection;
    if (!request.goal.empty()) return fmt::format("{}_{}", kMixedWord, goal_word(request.goal));
    if (!request.input.like.empty()) return kMixedWord;
    if (selection.format != nullptr) return replace_all(selection.format->name, "-", "_");
    if (selection.recipe != kAutomaticRecipe) return to_text(to_path(selection.recipe).stem());
    return replace_all(generic_recipe().format->name, "-", "_");
}

std::string formats_text(const ConvertRequest& choices) {
    const PlanRequest& input = choices.input;
    if (!input.like.empty()) return "like " + input.like.title();
    if (choices.goal.empty())
        return std::string(input.selection.format != nullptr ? input.selection.format->name : "its recipe's format");

    const std::vector<std::string> names = names_of(input.formats);
    const FitGoal& goal = choices.goal;
    return fmt::format("{} within {}", names.empty() ? "a fit" : join(names, " + "),
                       goal.max_error ? percent_text(*goal.max_error) : size_text(goal.size.value()));
}

Path settled_path(const Path& path) {
    // The last name stays, since the links of the Hugging Face cache lead to names that say nothing.
    Path absolute = os::absolute(path);
    if (os::is_root(absolute)) return absolute;
    const Path folder = resolved_start(absolute.parent_path());
    return absolute.has_filename() ? folder / absolute.filename() : folder;
}

void settle(Path& path, const Path& base) {
    if (!path.empty()) path = settled_path(os::path_in(base, path));
}

Source settled_source(Source source, const Path& base) {
    settle(source.path, base);
    for (AdapterChoice& adapter : source.adapters) settle(adapter.path, base);
    return source;
}

}  // namespace

BatchVariant variant_of(const ConvertRequest& request) {
    ConvertRequest choices{.input = request.input, .goal = request.goal, .scan = request.scan};
    choices.input.source = {.adapters = request.input.source.adapters};
    if (choices.goal.empty()) choices.input.formats.clear();
    return {name_for(request), choices};
}

std::string variant_text(const BatchVariant& variant) {
    const PlanRequest& input = variant.choices.input;
    const Selection& selection = input.selection;
    std::vector<std::string> parts{formats_text(variant.choices)};
    if (selection.recipe != kAutomaticRecipe)
        parts.push_back("recipe " + to_text(to_path(selection.recipe).filename()));
    if (selection.scales) parts.push_back(fmt::format("{} scales", scale_mode_name(*selection.scales)));
    if (!selection.pins.empty()) parts.push_back(counted(selection.pins.size(), "pin"));
    if (const std::size_t patterns = selection.include.size() + selection.exclude.size(); patterns > 0)
        parts.push_back(counted(patterns, "pattern"));
    if (!input.source.adapters.empty()) parts.push_back(counted(input.source.adapters.size(), "LoRA"));
    if (!input.calibration.empty()) parts.emplace_back("calibrated");
    if (selection.requantize) parts.emplace_back("may requantize");
    return join(parts, ", ");
}

void add_variant(Batch& batch, BatchVariant variant) {
    if (std::ranges::count(batch.variants, variant.choices, &BatchVariant::choices) > 0) return;
    const std::string wanted = variant.name;
    for (int number = 2; std::ranges::count(batch.variants, variant.name, &BatchVariant::name) > 0; ++number)
        variant.name = fmt::format("{}_{}", wanted, number);
    batch.variants.push_back(std::move(variant));
}

ConvertRequest request_for(const Batch& batch, const Source& source, const BatchVariant& variant) {
    ConvertRequest request = variant.choices;
    request.input.source = source;
    for (const AdapterChoice& adapter : variant.choices.input.source.adapters)
        request.input.source.adapters.push_back(adapter);
    if (batch.strip_private) request.input.selection.metadata.strip_private = true;
    return request;
}

BatchVariant with_settled_paths(BatchVariant variant, const Path& base) {
    PlanRequest& input = variant.choices.input;
    input.source = settled_source(input.source, base);
    input.like = settled_source(input.like, base);
    settle(input.calibration, base);
    if (std::string& recipe = input.selection.recipe; names_recipe_file(recipe))
        recipe = to_text(settled_path(os::path_in(base, to_path(recipe))));
    return variant;
}

Batch with_settled_paths(Batch batch, const Path& base) {
    settle(batch.folder, base);
    for (Source& source : batch.sources) source = settled_source(source, base);
    for (BatchVariant& variant : batch.variants) variant = with_settled_paths(variant, base);
    return batch;
}

}  // namespace ql
