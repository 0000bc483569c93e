#include "core/plan/review.h"

#include "core/base/units.h"
#include "core/plan/chooser.h"
#include "core/plan/resolve.h"
#include "core/plan/warnings.h"
#include "core/target/dense_evidence.h"

#include <algorithm>
#include <unordered_map>

namespace ql {
namespace {

/// A mistyped name would otherwise quantize the very layer that it was meant to protect.
void review_names(Plan& plan) {
    const auto& layers = plan.source->layers();
    const auto review_patterns = [&](std::string_view kind, std::span<const Regex> patterns) {
        for (const Regex& pattern : patterns) {
            if (std::ranges::any_of(layers, [&](const Layer& layer) { return pattern.found_in(layer.name); })) continue;
            plan.warnings.push_back(fmt::format("the {} pattern '{}' matches no layer", kind, pattern.pattern()));
        }
    };
    for (const PlannedLayer& layer : plan.layers) {
        for (const Regex& pattern : plan.recipe.exclude) {
            if (layer.choice.action == Action::Keep || !pattern.found_in(layer.source->key())) continue;
            fail(ErrorCode::Usage,
                 "{}: the exclude pattern '{}' misses {}, as layers are named without '.weight'; end it with the name",
                 plan.source->name(), pattern.pattern(), layer.source->name);
        }
    }
    review_patterns("exclude", plan.recipe.exclude);
    review_patterns("include", plan.recipe.include);
    // Only a recipe's own names can be left to check: the user's pins and a reference's choices come from the layers.
    if (plan.like || plan.recipe.pins.empty()) return;
    const Scope scope = scope_of(plan.recipe.family, *plan.source);
    std::vector<std::string> unknown;
    for (const auto& [name, pin] : plan.recipe.pins) {
        if (layer_named(*plan.source, name) == nullptr && layer_named(*plan.source, scope.prefix + name) == nullptr)
            unknown.push_back(name);
    }
    if (!unknown.empty())
        plan.warnings.push_back(fmt::format("the recipe names {}, which the source does not have", list_some(unknown)));
}

[[noreturn]] void refuse_empty_plan(const Plan& plan) {
    const Checkpoint& source = *plan.source;
    if (std::ranges::any_of(plan.recipe.pins, [](const auto& pin) { return pin.second.origin == PinOrigin::Fit; })) {
        fail(ErrorCode::Refused,
             "{}: the fit selects no layer, as the source ({}) is small enough already or no format is exact enough; "
             "ask for a smaller size or allow more error",
             source.name(), size_text(source.file_bytes()));
    }
    const auto quantized = plan.names_where([](const PlannedLayer& layer) { return layer.source->layout.quantized; });
    // The reason that tells most: a layer that the format cannot hold, or else the largest matrix.
    const auto rank = [](const PlannedLayer& layer) {
        return std::tuple(layer.choice.unfit, is_quantizable(*layer.source), layer.source->bytes());
    };
    const auto example = std::ranges::max_element(plan.layers, {}, rank);
    Remedies remedies{{RemedyKind::IncludeLayers}};
    if (!quantized.empty()) remedies.push_back({RemedyKind::Requantize});
    fail_with(
        remedies, ErrorCode::Refused,
        "{}{}: recipe {} selects no layer{}{}, so there is nothing to convert; choose another recipe or format, or "
        "include more layers{}",
        source.name(), quantized.empty() ? "" : fmt::format(" is already quantized ({})", list_some(quantized, 2)),
        plan.recipe.name, example != plan.layers.end() && example->choice.unfit ? " that the format can hold" : "",
        example == plan.layers.end() ? "" : fmt::format(" ({}: {})", example->source->name, example->choice.reason),
        quantized.empty() ? "" : " and allow requantizing");
}

void require_sound_layer(const Checkpoint& source, const Layer& layer, Action action) {
    if (action != Action::Keep) require_trusted_dense(source, layer);
    if (action != Action::Keep || layer.layout.defect == Defect::DamagedMarker) source.require_readable(layer);
    if (action == Action::Keep) {
        source.require_undisputed(layer);
        return;
    }
    if (action != Action::Quantize || layer.layout.quantized) return;
    for (const Role role : {Role::InputScale, Role::InputFactors, Role::Correction}) {
        if (source.find_tensor(companion_name(layer.name, role)) == nullptr) continue;
        fail_with(
            {keep_layer(layer.name)}, ErrorCode::Refused,
            "{}: the dense layer {} has a leftover {}, which would take effect once it is quantized; start from the "
            "original, or keep it as it is",
            source.name(), layer.name, suffix_of(role));
    }
}

void require_sound_source(const Plan& plan, const Selection& selection) {
    const Checkpoint& source = *plan.source;
    source.require_intact();
    if (!source.marker_header_problem().empty()) {
        fail_with({remedy_on(source.name(), RemedyKind::Repair)}, ErrorCode::InvalidFile,
                  "{}: {}; repair the file first", source.name(), source.marker_header_problem());
    }
    for (const PlannedLayer& layer : plan.layers) {
        require_sound_layer(source, *layer.source, layer.choice.action);
        if (layer.choice.action != Action::Keep) continue;
        if (const auto objection = plan.target->objection_to_copy(*layer.source)) {
            fail_with({{RemedyKind::PinLayers, {layer.source->name}, "bf16"}}, ErrorCode::Refused,
                      "{}: layer {} cannot be kept as it is: {}; give it a format", source.name(), layer.source->name,
                      *objection);
        }
    }
    const auto unknown = std::ranges::find_if(
        source.layers(), [](const Layer& layer) { return layer.layout.quantized && !layer.layout.readable(); });
    if (plan.recipe.cast_kept != nullptr && unknown != source.layers().end()) {
        fail_with({{RemedyKind::DropCast}}, ErrorCode::Refused,
                  "{}: layer {} cannot be decoded, so a cast could spoil tensors that belong to it; do not cast the "
                  "kept tensors",
                  source.name(), unknown->name);
    }
    const auto lossy = plan.names_where([](const PlannedLayer& layer) {
        return layer.choice.action == Action::Quantize && layer.source->layout.quantized;
    });
    if (!lossy.empty() && !selection.requantize) {
        fail_with({{RemedyKind::Requantize}}, ErrorCode::Refused,
                  "{} is already quantized ({}), and quantizing again adds to the error; start from the original, or "
                  "allow requantizing",
                  source.name(), list_some(lossy, 2));
    }
}

void require_expected(const Plan& plan, const Selection& selection) {
    const Checkpoint& source = *plan.source;
    if (selection.expect_tensors && *selection.expect_tensors != source.tensors().size()) {
        fail(ErrorCode::Refused, "{} has {}, not the {} expected; check that it is the right file", source.name(),
             counted(source.tensors().size(), "tensor"), *selection.expect_tensors);
    }
    const auto is_work = [&](const PlannedLayer& layer) {
        const bool asked_for = layer.choice.fixed || plan.recipe.cast_kept == nullptr;
        return layer.choice.action == Action::Quantize || (layer.choice.action == Action::Decode && asked_for);
    };
    if (!plan.recipe.format->dense() && std::ranges::none_of(plan.layers, is_work)) refuse_empty_plan(plan);
    if (selection.expect_layers && *selection.expect_layers != plan.count(Action::Quantize)) {
        fail_with({{RemedyKind::ShowPlan}}, ErrorCode::Refused,
                  "{}: the plan quantizes {}, not the {} expected; the plan shows which", source.name(),
                  counted(plan.count(Action::Quantize), "layer"), *selection.expect_layers);
    }
}

/// A fault in a layer that this plan writes stops it. One that the source already had is a warning.
void check_own_output(Plan& plan) {
    std::unordered_map<std::string_view, std::string> own;
    for (const PlannedLayer& layer : plan.layers) {
        if (layer.choice.action == Action::Quantize) own[layer.output_name] = layer.source->name;
    }
    for (const Finding& finding : plan.target->review(plan.preview())) {
        std::vector<std::string> ours;
        for (const std::string& name : finding.layers) {
            if (own.contains(name)) ours.push_back(own.at(name));
        }
        if (finding.severity == Severity::Error && !ours.empty() && !finding.loader_specific) {
            fail_with({{RemedyKind::KeepLayers, ours}}, ErrorCode::Refused,
                      "{}: the result would not work in ComfyUI: {}", plan.source->name(), finding.message);
        }
        if (finding.severity == Severity::Error || (finding.severity == Severity::Warning && !ours.empty()))
            plan.warnings.push_back(finding.message);
    }
}

}  // namespace

void review(Plan& plan, const Selection& selection) {
    add_warnings(plan);
    try {
        review_names(plan);
        require_sound_source(plan, selection);
        require_expected(plan, selection);
        check_own_output(plan);
    } catch (const Error& error) {
        plan.obstacle = error;
    }
}

}  // namespace ql
