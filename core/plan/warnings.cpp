#include "core/plan/warnings.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ql {

void add_warnings(Plan& plan) {
    const auto warn = [&](const std::vector<std::string>& names, std::string_view what) {
        if (!names.empty())
            plan.warnings.push_back(
                fmt::format("{} ({}): {}", counted(names.size(), "layer"), list_some(names, 2), what));
    };
    for (const Format& format : all_formats()) {
        if (std::ranges::none_of(plan.layers,
                                 [&](const PlannedLayer& layer) { return layer.choice.format == &format; }))
            continue;
        if (!format.warning.empty()) plan.warnings.push_back(fmt::format("{}: {}", format.name, format.warning));
        if (!format.dense() && format.encoding_with(0, plan.recipe.scales).scales != plan.recipe.scales) {
            plan.warnings.push_back(fmt::format("{} gains nothing from '{}' scales, so it gets the standard ones",
                                                format.name, scale_mode_name(plan.recipe.scales)));
        }
    }
    std::map<std::string, std::vector<std::string>> notes;
    for (const PlannedLayer& layer : plan.layers) {
        const Layout& layout = layer.source->layout;
        if (layer.choice.unfit) notes["not quantized, because " + layer.choice.reason].push_back(layer.source->name);
        if (layer.choice.action != Action::Keep && !layout.assumption.empty())
            notes[layout.assumption].push_back(layer.source->name);
    }
    for (const auto& [what, names] : notes) warn(names, what);
    warn(plan.names_where([](const PlannedLayer& layer) {
        return layer.choice.action != Action::Keep && layer.source->layout.quantized;
    }),
         "the source was already lossy, and errors here are measured against it, not against the original model");
    const auto fallen =
        std::ranges::find_if(plan.layers, [](const PlannedLayer& layer) { return layer.choice.fallback; });
    if (fallen != plan.layers.end() && std::ranges::none_of(plan.layers, [&](const PlannedLayer& layer) {
            return layer.choice.format == plan.recipe.format;
        })) {
        plan.warnings.push_back(fmt::format("no layer becomes {}; they all become {} instead ({})",
                                            plan.recipe.format->name, fallen->format_name(), fallen->choice.reason));
    }
    const bool has_own_recipe = &recipe_for(plan.detected.family) != &generic_recipe();
    if (!has_own_recipe && plan.recipe.name == generic_recipe().name && plan.count(Action::Quantize) > 0) {
        const std::string_view cause = plan.detected.family == nullptr ? "is not recognised" : "has no recipe";
        plan.warnings.push_back(fmt::format(
            "the model's family {}, so the generic rule chose the layers; try the result before you delete anything",
            cause));
    }
    if (plan.source->is_lone_shard()) {
        plan.warnings.emplace_back(
            "the source looks like one shard of several; open its folder or index to convert the whole model");
    }
}

}  // namespace ql
