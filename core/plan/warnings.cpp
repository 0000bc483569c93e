#include "core/plan/warnings.h"

#include "core/base/units.h"
#include "core/family/fp8_product.h"
#include "core/plan/resolve.h"

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ql {
namespace {

bool any_layer_becomes(const Plan& plan, const Format& format) {
    return std::ranges::any_of(plan.layers, [&](const PlannedLayer& layer) { return layer.choice.format == &format; });
}

/// A mix is there if its own type is.
bool has_main_format(const Plan& plan) {
    const Format& format = *plan.recipe.format;
    return any_layer_becomes(plan, format.gguf.mix ? *gguf_format_of(format.gguf.dtype) : format);
}

void warn_about_layers(Plan& plan, const std::vector<std::string>& names, std::string_view what) {
    if (names.empty()) return;
    plan.warnings.push_back(fmt::format("{} ({}): {}", counted(names.size(), "layer"), list_some(names, 2), what));
}

void warn_of_formats(Plan& plan) {
    const ScaleMode asked_for = plan.recipe.scales;
    for (const Format* offered : offered_formats()) {
        const Format& format = *offered;
        if (!any_layer_becomes(plan, format)) continue;
        if (!format.warning.empty()) plan.warnings.push_back(fmt::format("{}: {}", format.name, format.warning));
        // A calibration turns the search on by itself.
        const bool is_implied = plan.calibration && asked_for == ScaleMode::Search;
        if (!format.dense() && !is_implied && format.encoding_with(0, asked_for).scales != asked_for) {
            plan.warnings.push_back(fmt::format("{} gains nothing from '{}' scales, so it gets the standard ones",
                                                format.name, scale_mode_name(asked_for)));
        }
    }
}

void warn_of_layers(Plan& plan) {
    // Layers with the same thing to say make one warning.
    std::map<std::string, std::vector<std::string>> layers_by_note;
    std::vector<std::string> lossy;
    for (const PlannedLayer& layer : plan.layers) {
        const Layer& source = *layer.source;
        if (layer.choice.unfit) layers_by_note["not quantized, because " + layer.choice.reason].push_back(source.name);
        for (const Layer* decoded : source.origin.decoded) {
            if (!decoded->layout.assumption.empty())
                layers_by_note[decoded->layout.assumption].push_back(decoded->name);
        }
        if (layer.choice.action == Action::Keep && !source.origin.decoded.empty())
            layers_by_note["quantized in the source, but dense in the result, since they had to be decoded"].push_back(
                source.name);
        if (layer.choice.action == Action::Keep) continue;
        if (!source.layout.assumption.empty()) layers_by_note[source.layout.assumption].push_back(source.name);
        if (layer.choice.action == Action::Quantize && prefers_full_precision(source))
            layers_by_note
                ["the source asks for products in full precision, and so will the result, which runs no faster than a "
                 "dense one"]
                    .push_back(source.name);
        if (source.is_lossy()) lossy.push_back(source.name);
    }

    for (const auto& [note, names] : layers_by_note) warn_about_layers(plan, names, note);
    warn_about_layers(
        plan, lossy,
        "the source was already lossy, and errors here are measured against it, not against the original model");
}

void warn_of_calibration(Plan& plan) {
    constexpr std::uint64_t kFewSamples = 256;
    if (!plan.calibration) return;
    std::ranges::copy(plan.calibration->warnings(), std::back_inserter(plan.warnings));

    std::vector<std::string> lacking;
    std::vector<std::string> narrow;
    std::vector<std::string> plain;
    for (const PlannedLayer& layer : plan.layers) {
        if (layer.choice.action != Action::Quantize) continue;
        const CalibrationEntry* entry = plan.calibration->find(*layer.source);
        if (entry == nullptr) lacking.push_back(layer.source->name);
        else if (!traits_of(layer.choice.encoding.codec).takes_feedback) plain.push_back(layer.source->name);
        else if (entry->samples.value_or(kFewSamples) < kFewSamples) narrow.push_back(layer.source->name);
    }
    warn_about_layers(plan, lacking, "not in the calibration, and so rounded to the nearest values");
    warn_about_layers(
        plan, plain,
        "in 8-bit floats, which have no calibrated rounding; fp8 takes only the peak of its inputs from it");
    warn_about_layers(
        plan, narrow,
        fmt::format(
            "calibrated on fewer than {} samples, which gains little and makes the predicted error too low; record "
            "more runs, with other prompts",
            kFewSamples));
}

/// The file would be named after a format that much of it is not in.
void warn_if_many_fall_back(Plan& plan) {
    const auto falls_back = [](const PlannedLayer& layer) { return layer.choice.fallback; };
    const auto example = std::ranges::find_if(plan.layers, falls_back);
    const auto count = static_cast<std::size_t>(std::ranges::count_if(plan.layers, falls_back));
    if (example == plan.layers.end() || 4 * count < plan.count(Action::Quantize)) return;

    const std::string_view format = plan.recipe.format->name;
    const std::string start =
        has_main_format(plan)
            ? fmt::format("{} of {} cannot be {}; they", count, counted(plan.count(Action::Quantize), "layer"), format)
            : fmt::format("no layer becomes {}; they all", format);
    plan.warnings.push_back(
        fmt::format("{} become {} instead ({})", start, example->format_name(), example->choice.reason));
}

/// People expect a file of about half the size, or less.
void warn_if_much_stays_dense(Plan& plan) {
    constexpr double kMuch = 0.25;
    if (plan.count(Action::Quantize) == 0 || plan.recipe.has_fitted_pins() || plan.like) return;

    std::uint64_t all = 0;
    std::uint64_t dense = 0;
    std::map<std::string_view, std::uint64_t> by_reason;
    for (const PlannedLayer& layer : plan.layers) {
        all += layer.source->bytes();
        if (layer.choice.action == Action::Quantize || layer.source->layout.quantized) continue;
        dense += layer.source->bytes();
        by_reason[layer.choice.reason] += layer.source->bytes();
    }

    const double share = static_cast<double>(dense) / static_cast<double>(all);
    if (share < kMuch) return;
    const auto largest = std::ranges::max_element(by_reason, {}, [](const auto& entry) { return entry.second; });
    plan.warnings.push_back(
        fmt::format("{:.0f}% of the source stays dense, {} in all; the largest part, {}, for this reason: {}",
                    share * 100, size_text(dense), size_text(largest->second), largest->first));
}

/// This happens with a fit that was saved as a recipe.
void warn_if_all_pinned_otherwise(Plan& plan) {
    const Recipe& recipe = plan.recipe;
    const bool falls_back =
        std::ranges::any_of(plan.layers, [](const PlannedLayer& layer) { return layer.choice.fallback; });
    if (recipe.pins.empty() || recipe.has_fitted_pins() || falls_back) return;
    if (plan.count(Action::Quantize) == 0 || has_main_format(plan)) return;
    plan.warnings.push_back(
        fmt::format("no layer becomes {}, because pins give them other formats; name the file for what it holds",
                    recipe.format->name));
}

void warn_if_generic(Plan& plan) {
    if (has_recipe(plan.detected.family) || plan.recipe.name != generic_recipe().name ||
        plan.count(Action::Quantize) == 0)
        return;

    std::string_view cause = plan.detected.family == nullptr ? "is not recognised" : "has no recipe";
    if (plan.detected.diffusers_family != nullptr) cause = "has no recipe under the names of diffusers";
    plan.warnings.push_back(fmt::format(
        "the model's family {}, so the generic rule chose the layers; try the result before you delete anything",
        cause));
}

void warn_of_idle_patterns(Plan& plan, std::string_view kind, std::span<const Regex> patterns,
                           const std::stop_token& stop) {
    for (const Regex& pattern : patterns) {
        const auto matches = [&](const Layer& layer) {
            throw_if_stopped(stop);
            return pattern.found_in(layer.name);
        };
        if (std::ranges::any_of(plan.source->layers(), matches)) continue;
        plan.warnings.push_back(fmt::format("the {} pattern '{}' matches no layer", kind, pattern.pattern()));
    }
}

/// The built-in recipes also keep layers that only some models of a family have.
void warn_of_idle_keep_rules(Plan& plan, const std::stop_token& stop) {
    const Scope scope = scope_of(plan.recipe.family, *plan.source);
    for (const Rule& rule : plan.recipe.rules) {
        if (!rule.keep || is_builtin_pattern(rule.pattern)) continue;
        const auto matches = [&](const Layer& layer) {
            throw_if_stopped(stop);
            return scope.matches(rule.pattern, layer.name);
        };
        if (std::ranges::any_of(plan.source->layers(), matches)) continue;
        plan.warnings.push_back(fmt::format("the recipe's keep rule '{}' matches no layer", rule.pattern.pattern()));
    }
}

void warn_of_unknown_pins(Plan& plan) {
    // The user's pins were checked as they were added, and a reference's come from the layers themselves.
    if (plan.like || plan.recipe.pins.empty()) return;

    const Checkpoint& source = *plan.source;
    const Scope scope = scope_of(plan.recipe.family, source);
    std::vector<std::string> unknown;
    for (const auto& [name, pin] : plan.recipe.pins) {
        if (layer_named(source, name) == nullptr && layer_named(source, scope.prefix + name) == nullptr)
            unknown.push_back(name);
    }
    if (unknown.empty()) return;
    plan.warnings.push_back(fmt::format("the recipe names {}, which the source does not have", list_some(unknown)));
}

}  // namespace

void add_warnings(Plan& plan) {
    warn_of_formats(plan);
    warn_of_layers(plan);
    warn_of_calibration(plan);
    warn_if_many_fall_back(plan);
    warn_if_much_stays_dense(plan);
    warn_if_all_pinned_otherwise(plan);
    warn_if_generic(plan);
    if (plan.source->is_lone_shard() && plan.source->is_gguf()) {
        plan.warnings.emplace_back(
            "the source looks like one part of a split GGUF; merge the parts with llama.cpp's gguf-split first");
    } else if (plan.source->is_lone_shard()) {
        plan.warnings.emplace_back(
            "the source looks like one shard of several; open its folder or index to convert the whole model");
    }
}

void warn_of_mistyped_names(Plan& plan, const std::stop_token& stop) {
    warn_of_idle_patterns(plan, "exclude", plan.recipe.exclude, stop);
    warn_of_idle_patterns(plan, "include", plan.recipe.include, stop);
    warn_of_idle_keep_rules(plan, stop);
    warn_of_unknown_pins(plan);
}

}  // namespace ql
