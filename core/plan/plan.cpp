#include "core/plan/plan.h"

#include "core/checkpoint/names.h"
#include "core/plan/assembler.h"
#include "core/plan/chooser.h"
#include "core/plan/resolve.h"
#include "core/plan/review.h"

#include <algorithm>

namespace ql {
namespace {

void assemble(Plan& plan, Assembler& assembler) {
    const Checkpoint& source = *plan.source;
    const Chooser chooser(source, plan.recipe, plan.detected, *plan.target);
    plan.layers.reserve(source.layers().size());
    for (const Layer& layer : source.layers()) {
        Choice choice = is_legacy_flag(layer.key()) ? Choice{} : chooser.choose(layer);
        if (choice.action == Action::Keep) {
            assembler.add_kept(layer, std::move(choice), plan.target->carry(source, layer));
            continue;
        }
        plan.lossy_source = plan.lossy_source || layer.layout.quantized;
        const auto relative = chooser.scope().relative(layer.name);
        for (const ExtraTensor& extra : plan.recipe.extra_tensors) {
            const auto name =
                choice.action == Action::Quantize ? extra.pattern.replaced(relative, extra.name) : std::nullopt;
            if (name)
                assembler.add_extra(layer.name.substr(0, layer.name.size() - relative.size()) + *name, extra.text);
        }
        assembler.add_changed(layer, std::move(choice));
    }
}

void set_metadata(Plan& plan) {
    if (plan.recipe.keep_metadata) plan.metadata = plan.source->metadata();
    // An earlier conversion's provenance would describe layers that are gone.
    if (plan.lossy_source) {
        for (const char* key : {"quantization", "quantization_recipe", "quantization_source_sha256"})
            plan.metadata.erase(key);
    }
    for (const auto& [key, entry] : plan.recipe.metadata) {
        std::string text = replace_all(entry.text, "${source_sha256}", kHashPlaceholder);
        plan.needs_source_hash = plan.needs_source_hash || text != entry.text;
        text = replace_all(text, "${format}", plan.recipe.format->comfy.marker_name);
        plan.metadata[key] = replace_all(text, "${layer_count}", std::to_string(plan.count(Action::Quantize)));
    }
}

}  // namespace

std::string_view action_name(Action action) {
    if (action == Action::Keep) return "keep";
    return action == Action::Quantize ? "quantize" : "decode";
}

std::size_t Plan::count(Action action) const {
    return static_cast<std::size_t>(
        std::ranges::count_if(layers, [&](const PlannedLayer& layer) { return layer.choice.action == action; }));
}

std::vector<std::string> Plan::names_where(const std::function<bool(const PlannedLayer&)>& test) const {
    std::vector<std::string> names;
    for (const PlannedLayer& layer : layers) {
        if (test(layer)) names.push_back(layer.source->name);
    }
    return names;
}

void Plan::require_runnable() const {
    if (obstacle) throw Error(*obstacle);
}

Checkpoint Plan::preview() const { return {"the planned file", tensors, metadata}; }

PlanPtr make_plan(const PlanSources& sources, const Selection& selection) {
    auto plan = std::make_shared<Plan>();
    plan->source = sources.model;
    plan->like = sources.like;
    plan->target = selection.target;
    plan->detected = detect_family(*sources.model);
    plan->recipe = resolve_recipe(sources, selection, plan->detected, plan->warnings);
    Assembler assembler(*plan);
    assemble(*plan, assembler);
    set_metadata(*plan);
    assembler.finish();
    review(*plan, selection);
    return plan;
}

}  // namespace ql
