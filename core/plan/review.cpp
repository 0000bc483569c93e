#include "core/plan/review.h"

#include "core/base/units.h"
#include "core/plan/chooser.h"
#include "core/plan/survival.h"
#include "core/plan/warnings.h"
#include "core/target/dense_evidence.h"

#include <algorithm>
#include <unordered_map>

namespace ql {
namespace {

/// Whoever excludes "q.weight" means the layer "q", which would be quantized all the same.
void require_excludes_by_layer_name(const Plan& plan, const std::stop_token& stop) {
    for (const PlannedLayer& layer : plan.layers) {
        throw_if_stopped(stop);
        if (layer.choice.action == Action::Keep || layer.choice.is_forced) continue;
        for (const Regex& pattern : plan.recipe.exclude) {
            if (!pattern.found_in(layer.source->key())) continue;
            fail(ErrorCode::Usage,
                 "{}: the exclude pattern '{}' misses {}, because patterns see a layer's name without '.weight'; take "
                 "that ending off the pattern",
                 plan.source->name(), pattern.pattern(), layer.source->name);
        }
    }
}

/// Why nothing was selected, by the layer that tells most: one that the format cannot hold, or else the largest matrix.
std::string example_of_unselected(const Plan& plan) {
    if (plan.layers.empty()) return "";
    const auto interest = [](const PlannedLayer& layer) {
        return std::tuple(layer.choice.unfit, is_quantizable(*layer.source), layer.source->bytes());
    };
    const PlannedLayer& example = *std::ranges::max_element(plan.layers, {}, interest);
    return fmt::format("{} ({}: {})", example.choice.unfit ? " that the format can hold" : "", example.source->name,
                       example.choice.reason);
}

/// Whether some matrix is left that no pattern has spoken about.
bool could_include_more(const Plan& plan) {
    return std::ranges::any_of(plan.source->layers(), [&](const Layer& layer) {
        return is_quantizable(layer) && !any_found(plan.recipe.include, layer.name) &&
               !any_found(plan.recipe.exclude, layer.name);
    });
}

[[noreturn]] void refuse_empty_plan(const Plan& plan) {
    const Checkpoint& source = *plan.source;
    // No rule knows the names of another tool's codes, and then those are the thing to report.
    for (const Layer& layer : source.layers()) {
        if (!layer.is_weight() && layer.layout.defect == Defect::UnknownFormat) source.require_readable(layer);
    }
    if (plan.recipe.has_fitted_pins()) {
        fail(ErrorCode::Refused,
             "{}: the fit selects no layer, as the source ({}) is small enough already or no format is exact enough; "
             "ask for a smaller size or allow more error",
             source.name(), size_text(source.file_bytes()));
    }

    if (const Loader loader = plan.detected.stock_loader();
        !loader.node.empty() && !loader.reads_markers && plan.recipe.format->marked()) {
        Remedies remedies{{.kind = RemedyKind::UseFormat, .format = "bf16"}};
        if (!source.lineage().part.empty())
            remedies.insert(remedies.begin(), {.kind = RemedyKind::UseFormat, .format = "keep"});
        fail_with(remedies, ErrorCode::Refused,
                  "{}: its node, {}, reads no scales, so there is nothing to convert; keep it dense, which in bf16 or "
                  "fp16 halves an F32 file",
                  source.name(), loader.node);
    }

    const std::string chooser = plan.like ? "the reference " + plan.like->name() : "recipe " + plan.recipe.name;
    const std::string cause =
        fmt::format("{} selects no layer{}, so there is nothing to convert", chooser, example_of_unselected(plan));
    const std::vector<std::string> quantized =
        plan.names_where([](const PlannedLayer& layer) { return layer.source->layout.quantized; });
    Remedies remedies;
    if (plan.like) remedies.push_back({RemedyKind::StopFollowing});
    if (could_include_more(plan)) remedies.push_back({RemedyKind::IncludeLayers});
    if (quantized.empty()) {
        fail_with(remedies, ErrorCode::Refused, "{}: {}; choose another recipe or format, or include more layers",
                  source.name(), cause);
    }
    remedies.push_back({RemedyKind::Requantize});
    fail_with(remedies, ErrorCode::Refused,
              "{} is already quantized ({}): {}; choose another recipe or format, or include more layers and allow "
              "requantizing",
              source.name(), list_some(quantized, 2), cause);
}

void require_keepable(const Plan& plan, const Layer& layer) {
    const Checkpoint& source = *plan.source;
    // A damaged marker is a sign of a damaged download, which a copy would pass on.
    if (layer.layout.defect == Defect::DamagedMarker) source.require_readable(layer);
    source.require_undisputed(layer);

    if (const auto objection = plan.target->objection_to_copy(layer)) {
        if (layer.layout.quantized) source.require_readable(layer);
        fail_with({{RemedyKind::PinLayers, {layer.name}, "bf16"}}, ErrorCode::Refused,
                  "{}: layer {} cannot be kept as it is: {}; give it a format", source.name(), layer.name, *objection);
    }
}

/// ComfyUI ignores these tensors beside a dense weight, and applies them beside a quantized one.
void require_no_leftovers(const Checkpoint& source, const Layer& layer) {
    for (const Role role : {Role::InputScale, Role::InputFactors, Role::Correction}) {
        if (source.find_tensor(companion_name(layer.name, role)) == nullptr) continue;
        fail_with({keep_layer(layer.name)}, ErrorCode::Refused,
                  "{}: the dense layer {} has a leftover {}, which would take effect once it is quantized; start from "
                  "the original, or keep it as it is",
                  source.name(), layer.name, suffix_of(role));
    }
}

void require_sound_source(const Plan& plan) {
    const Checkpoint& source = *plan.source;
    source.require_intact();
    if (plan.is_verbatim) return;
    source.require_sound_marker_header();

    for (const PlannedLayer& planned : plan.layers) {
        const Layer& layer = *planned.source;
        if (planned.choice.action == Action::Keep) {
            require_keepable(plan, layer);
            continue;
        }
        require_trusted_dense(source, layer);
        source.require_readable(layer);
        if (planned.choice.action == Action::Quantize && !layer.layout.quantized) require_no_leftovers(source, layer);
    }
}

/// The loaders of these kinds take codes for weights, and no other program is known to read ours in them.
void require_loader_for_scales(const Plan& plan) {
    const ModelKind kind = plan.detected.kind;
    if ((kind != ModelKind::ControlNet && kind != ModelKind::Adapter) || plan.detected.stock_loader().reads_markers)
        return;
    const auto is_marked = [](const PlannedLayer& layer) {
        return layer.choice.format != nullptr && layer.choice.format->marked();
    };
    if (!plan.recipe.format->marked() && std::ranges::none_of(plan.layers, is_marked)) return;
    const std::string_view what = kind == ModelKind::Adapter ? "an adapter" : "a ControlNet or model patch";
    fail_with({{.kind = RemedyKind::UseFormat, .format = "bf16"}}, ErrorCode::Refused,
              "{} is {}, and ComfyUI loads those without reading scales, so a quantized copy would give noise; keep "
              "it dense, which in bf16 or fp16 halves an F32 file{}",
              plan.source->name(), what, kind == ModelKind::Adapter ? "" : ", or cast it to fp8-cast");
}

void require_one_container(const Plan& plan) {
    const bool is_gguf = plan.is_gguf();
    for (const PlannedLayer& layer : plan.layers) {
        if (layer.choice.action != Action::Quantize || layer.choice.format->is_gguf() == is_gguf) continue;
        fail_with({keep_layer(layer.source->name)}, ErrorCode::Refused,
                  "{}: layer {} would be {}, which a {} file cannot hold; choose only GGUF formats, or none of them",
                  plan.source->name(), layer.source->name, layer.choice.format->name, is_gguf ? "GGUF" : "safetensors");
    }
}

/// The scales of an unknown format look like ordinary float tensors.
void require_safe_cast(const Plan& plan) {
    if (plan.recipe.cast_kept == nullptr) return;
    for (const Layer& layer : plan.source->layers()) {
        if (!layer.layout.quantized || layer.layout.readable()) continue;
        fail_with({{RemedyKind::DropCast}}, ErrorCode::Refused,
                  "{}: layer {} cannot be decoded, so a cast could spoil tensors that belong to it; do not cast the "
                  "kept tensors",
                  plan.source->name(), layer.name);
    }
}

void require_calibration(const Plan& plan, const Selection& selection) {
    if (plan.source->is_calibration() && !plan.recipe.format->dense())
        fail(ErrorCode::Refused,
             "{} is a calibration and not a model; open the model, and give it this as its calibration",
             plan.source->name());
    if (selection.rounding == Rounding::Calibrated && !plan.calibration)
        fail(ErrorCode::Usage, "calibrated rounding needs a calibration; give one, or round to the nearest values");
}

void require_no_requantizing(const Plan& plan) {
    const std::vector<std::string> lossy = plan.names_where(
        [](const PlannedLayer& layer) { return layer.choice.action == Action::Quantize && layer.source->is_lossy(); });
    if (lossy.empty()) return;
    fail_with({{RemedyKind::Requantize}}, ErrorCode::Refused,
              "{} is already quantized ({}), and quantizing again adds to the error; start from the original, or allow "
              "requantizing",
              plan.source->name(), list_some(lossy, 2));
}

/// Casting the kept floats is a side job, and no reason to write a file that is named after a quantized format.
bool has_work(const Plan& plan) {
    if (plan.recipe.format->dense()) return true;
    return std::ranges::any_of(plan.layers, [&](const PlannedLayer& layer) {
        const bool only_a_cast = layer.choice.is_forced || (plan.recipe.cast_kept != nullptr && !layer.choice.fixed);
        return layer.choice.action == Action::Quantize || (layer.choice.action == Action::Decode && !only_a_cast);
    });
}

void require_expected(const Plan& plan, const Selection& selection) {
    const Checkpoint& source = *plan.source;
    if (selection.expect_tensors && *selection.expect_tensors != source.tensors().size()) {
        fail(ErrorCode::Refused, "{} has {}, not the {} expected; check that it is the right file", source.name(),
             counted(source.tensors().size(), "tensor"), *selection.expect_tensors);
    }
    if (!has_work(plan)) refuse_empty_plan(plan);
    if (selection.expect_layers && *selection.expect_layers != plan.count(Action::Quantize)) {
        fail_with({{RemedyKind::ShowPlan}}, ErrorCode::Refused,
                  "{}: the plan quantizes {}, not the {} expected; the plan shows which", source.name(),
                  counted(plan.count(Action::Quantize), "layer"), *selection.expect_layers);
    }
}

/// A fault in a layer that this plan writes stops it. One that the source already had is a warning.
void check_own_output(Plan& plan, const Selection& selection) {
    // The findings name layers as the output does, and a remedy must name them as the source does.
    std::unordered_map<std::string_view, std::string> own;
    for (const PlannedLayer& layer : plan.layers) {
        if (layer.choice.action != Action::Quantize) continue;
        own[layer.output_name] = layer.source->name;
        // A GGUF text encoder is checked under the names that its loader gives back.
        if (plan.is_gguf()) own[layer.source->name] = layer.source->name;
    }

    const CheckReport report = plan.target->review(plan.preview());
    plan.compatibility = report.compatibility;
    std::ptrdiff_t grave = 0;
    for (const Finding& finding : report.findings) {
        if (finding.offers(RemedyKind::UseComfyNames)) plan.needs_comfyui_names = true;
        std::vector<std::string> ours;
        for (const std::string& name : finding.layers) {
            if (own.contains(name)) ours.push_back(own.at(name));
        }
        if (finding.severity == Severity::Error && !ours.empty() && !finding.loader_specific &&
            !selection.measures_only) {
            fail_with({{RemedyKind::KeepLayers, ours}}, ErrorCode::Refused,
                      "{}: the result would not work in ComfyUI: {}", plan.source->name(), finding.message);
        }
        // That the file will not work matters more than anything else there is to say of it.
        if (finding.severity == Severity::Error) plan.warnings.insert(plan.warnings.begin() + grave++, finding.message);
        else if (finding.severity == Severity::Warning && !ours.empty()) plan.warnings.push_back(finding.message);
        if (finding.severity == Severity::Error && !ours.empty()) plan.loses_scales = true;
    }
    plan.grave_warnings = static_cast<std::size_t>(grave);
}

}  // namespace

void review(Plan& plan, const Selection& selection, const std::stop_token& stop) {
    add_warnings(plan);
    try {
        require_calibration(plan, selection);
        require_excludes_by_layer_name(plan, stop);
        warn_of_mistyped_names(plan, stop);
        require_harmless(plan.metadata_edits, plan.metadata, plan.source->name());
        if (!selection.measures_only) {
            require_loader_for_scales(plan);
            require_one_container(plan);
            plan.target->require_loadable(plan.metadata);
        }
        require_sound_source(plan);
        require_safe_cast(plan);
        if (!selection.requantize) require_no_requantizing(plan);
        require_expected(plan, selection);
        review_survival(plan, !selection.measures_only, stop);
        throw_if_stopped(stop);
        check_own_output(plan, selection);
    } catch (const Error& error) {
        if (error.code() == ErrorCode::Cancelled) throw;
        plan.obstacle = error;
    }
}

}  // namespace ql
