#include "core/plan/plan.h"

#include "core/checkpoint/names.h"
#include "core/os/system.h"
#include "core/plan/assembler.h"
#include "core/plan/chooser.h"
#include "core/plan/resolve.h"
#include "core/plan/review.h"
#include "core/target/gguf_target.h"

#include <algorithm>

namespace ql {
namespace {

std::string renamed_by(const Recipe& recipe, std::string name) {
    for (const Rename& rename : recipe.renames) {
        if (auto result = rename.pattern.replaced(name, rename.to)) name = std::move(*result);
    }
    return name;
}

void add_extra_tensors(const Recipe& recipe, const Scope& scope, const Layer& layer, Assembler& assembler) {
    // The recipe's patterns know nothing of the model's prefix, so it is taken off and put back.
    const std::string_view relative = scope.relative(layer.name);
    const std::string prefix = layer.name.substr(0, layer.name.size() - relative.size());
    for (const ExtraTensor& extra : recipe.extra_tensors) {
        if (const auto name = extra.pattern.replaced(relative, extra.name))
            assembler.add_extra(prefix + *name, extra.text);
    }
}

bool copies_verbatim(const Recipe& recipe, const Selection& selection) {
    const bool pins_a_format =
        std::ranges::any_of(recipe.pins, [](const auto& entry) { return entry.second.format != nullptr; });
    return recipe.format == &keep_format() && recipe.cast_kept == nullptr && !pins_a_format && recipe.renames.empty() &&
           !selection.markers;
}

Carried verbatim(const Layer& layer) {
    Carried carried{.tensors = {}};
    for (const Tensor* tensor : layer.tensors()) carried.tensors.push_back(*tensor);
    return carried;
}

Rounding rounding_for(const Plan& plan, const Selection& selection, const Layer& layer, Codec codec) {
    const bool is_possible =
        plan.calibration && plan.calibration->find(layer) != nullptr && traits_of(codec).takes_feedback;
    return is_possible ? selection.rounding.value_or(Rounding::Calibrated) : Rounding::Nearest;
}

void add_layers(Plan& plan, const Selection& selection, Assembler& assembler, const std::stop_token& stop) {
    const Checkpoint& source = *plan.source;
    const Chooser chooser(source, plan.recipe, plan.detected, *plan.target);
    plan.layers.reserve(source.layers().size());
    for (const Layer& layer : source.layers()) {
        throw_if_stopped(stop);
        // Whether a legacy flag stays depends on the other layers, so the assembler decides that at the end.
        Choice choice = is_legacy_flag(layer.key()) ? Choice{} : chooser.choose(layer);
        if (!layer.origin.decoded.empty()) plan.lossy_source = true;
        if (choice.action == Action::Keep) {
            assembler.add_kept(layer, std::move(choice),
                               plan.is_verbatim ? verbatim(layer) : plan.target->carry(source, layer));
            continue;
        }

        if (layer.layout.quantized) plan.lossy_source = true;
        if (choice.format->marked()) add_extra_tensors(plan.recipe, chooser.scope(), layer, assembler);
        choice.encoding.rounding = rounding_for(plan, selection, layer, choice.encoding.codec);
        assembler.add_changed(layer, std::move(choice));
    }
}

/// Comparisons go by this entry, so it stays for as long as any layer that it is about.
void record_rounding(Plan& plan) {
    const auto is_kept_so = [](const PlannedLayer& layer) {
        return layer.choice.action == Action::Keep && layer.source->rounding == Rounding::Calibrated;
    };
    if (plan.rounding() == Rounding::Calibrated || std::ranges::any_of(plan.layers, is_kept_so))
        plan.metadata[kRoundingKey] = rounding_name(Rounding::Calibrated);
    else if (plan.lossy_source) plan.metadata.erase(kRoundingKey);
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
        if (text != entry.text) plan.needs_source_hash = true;
        text = replace_all(text, "${format}", plan.recipe.format->comfy.marker_name);
        plan.metadata[key] = replace_all(text, "${layer_count}", std::to_string(plan.count(Action::Quantize)));
    }
    record_rounding(plan);
    plan.target->describe(*plan.source, plan.metadata);
    plan.metadata = edited(std::move(plan.metadata), plan.metadata_edits, plan.warnings);
}

void choose_target(Plan& plan, const Selection& selection) {
    const Format& format = *plan.recipe.format;
    if (selection.target != nullptr) {
        plan.target = selection.target;
        return;
    }
    if (format.is_gguf()) plan.own_target = gguf_target(plan.source, plan.detected, GgufPurpose::Load, &format);
    else if (&format == &keep_format() && plan.source->is_gguf())
        plan.own_target = gguf_target(plan.source, plan.detected, GgufPurpose::Copy, nullptr);
    if (plan.own_target) plan.target = plan.own_target.get();
    if (!selection.measures_only) std::ranges::move(plan.target->warnings(), std::back_inserter(plan.warnings));
}

std::shared_ptr<Plan> assemble_plan(const PlanSources& sources, const Selection& selection,
                                    const std::stop_token& stop) {
    auto plan = std::make_shared<Plan>();
    plan->source = sources.model;
    plan->like = sources.like;
    plan->calibration = sources.calibration;
    plan->metadata_edits = selection.metadata;
    plan->detected = detect_family(*sources.model);
    plan->warnings = sources.model->warnings();
    plan->recipe = resolve_recipe(sources, selection, plan->detected, plan->warnings);
    choose_target(*plan, selection);
    plan->is_verbatim = !plan->is_gguf() && copies_verbatim(plan->recipe, selection);

    Assembler assembler(*plan, std::bind_front(renamed_by, std::cref(plan->recipe)));
    add_layers(*plan, selection, assembler, stop);
    set_metadata(*plan);
    assembler.finish();
    return plan;
}

}  // namespace

std::string_view action_name(Action action) {
    switch (action) {
        case Action::Keep: break;
        case Action::Quantize: return "quantize";
        case Action::Decode: return "decode";
    }
    return "keep";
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

Rounding Plan::rounding() const {
    const auto is_calibrated = [](const PlannedLayer& layer) {
        return layer.choice.encoding.rounding == Rounding::Calibrated;
    };
    return std::ranges::any_of(layers, is_calibrated) ? Rounding::Calibrated : Rounding::Nearest;
}

void Plan::require_runnable() const {
    if (obstacle) throw Error(*obstacle);
}

Checkpoint Plan::preview() const { return {"the planned file", tensors, metadata, target->storage_for(metadata)}; }

std::string digest_of(const Plan& plan) {
    os::Sha256 hash;
    hash.add(bytes_of(plan.source->fingerprint()));
    hash.add(bytes_of(plan.file.header));
    if (plan.calibration) hash.add(bytes_of(plan.calibration->fingerprint()));
    for (const ExtraTensor& extra : plan.recipe.extra_tensors) hash.add(bytes_of(extra.text));
    // The header tells neither the rotation nor the way that scales and codes are chosen.
    for (const PlannedLayer& layer : plan.layers) {
        const Encoding& encoding = layer.choice.encoding;
        hash.add(bytes_of(fmt::format("{} {} {} {} {} {}\n", layer.output_name, action_name(layer.choice.action),
                                      layer.format_name(), encoding.rotation, scale_mode_name(encoding.scales),
                                      rounding_name(encoding.rounding))));
    }
    return hash.finish();
}

PlanPtr make_plan(const PlanSources& sources, const Selection& selection, const std::stop_token& stop) {
    const std::shared_ptr<Plan> plan = assemble_plan(sources, selection, stop);
    review(*plan, selection, stop);
    return plan;
}

std::uint64_t planned_size(const PlanSources& sources, const Selection& selection, const std::stop_token& stop) {
    return assemble_plan(sources, selection, stop)->file.size;
}

}  // namespace ql
