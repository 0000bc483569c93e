#include "core/plan/resolve.h"

#include "core/family/alignment.h"

#include <algorithm>

namespace ql {
namespace {

bool tunes_activations(const Layer& layer) {
    const StoredLayer& stored = layer.stored;
    if (stored.has(Role::InputScale) || stored.has(Role::LegacyInputScale) || stored.has(Role::InputFactors))
        return true;
    if (!layer.marker) return false;
    return layer.marker->is_true("full_precision_matrix_mult") || layer.marker->word("linear_dtype") == "int8";
}

void copy_choices(Recipe& recipe, const Checkpoint& source, const Checkpoint& like,
                  std::vector<std::string>& warnings) {
    const Scope scope = scope_of(recipe.family, source);
    recipe.rules.clear();
    recipe.pins.clear();
    recipe.otherwise = "not quantized in the reference";
    std::vector<std::string> unmatched;
    std::vector<std::string> tuned;
    for (const LayerPair& pair : align(source, like).pairs) {
        if (pair.candidate.empty()) continue;
        const Layer& model = pair.candidate.first_layer();
        if (!model.layout.quantized || !model.is_weight() || model.layout.shape.size() != 2) continue;
        if (std::ranges::any_of(recipe.exclude, [&](const Regex& pattern) { return pattern.found_in(pair.name); }))
            continue;
        if (!pair.reference.empty()) like.require_readable(model);
        if (pair.reference.empty() || pair.reference.shape() != pair.candidate.shape()) {
            unmatched.push_back(model.name);
        } else if (model.layout.format == nullptr) {
            fail_with(
                {{RemedyKind::StopFollowing}}, ErrorCode::Unsupported,
                "{}: layer {} is {}, which Quantlens does not write; choose a format instead of following that file",
                like.name(), model.name, model.layout.name);
        } else {
            recipe.pins[std::string(scope.relative(pair.name))] = {model.layout.format, model.layout.encoding.rotation,
                                                                   PinOrigin::Reference};
            if (tunes_activations(model)) tuned.push_back(model.name);
        }
    }
    // The name of a converted file and its metadata should tell what most of it is.
    std::map<const Format*, std::size_t> uses;
    for (const auto& [name, pin] : recipe.pins) ++uses[pin.format];
    if (!uses.empty()) recipe.format = std::ranges::max_element(uses, {}, &decltype(uses)::value_type::second)->first;
    if (!tuned.empty()) {
        warnings.push_back(
            fmt::format("{} also tunes the activations of {} (input_scale, pre_quant_scale, linear_dtype or "
                        "full_precision_matrix_mult); only formats and groups are copied",
                        like.name(), list_some(tuned, 2)));
    }
    if (!unmatched.empty())
        warnings.push_back(fmt::format("{} quantizes layers that the source lacks or has in another shape: {}",
                                       like.name(), list_some(unmatched)));
}

void fill_in_commit(Recipe& recipe, const std::string& commit) {
    const std::string quoted = json_quoted(commit.empty() ? "unspecified" : commit);
    for (auto& [key, entry] : recipe.metadata) {
        entry.text =
            replace_all(entry.text, "${comfyui_commit}", entry.is_json ? quoted.substr(1, quoted.size() - 2) : commit);
    }
}

void add_pins(Recipe& recipe, const Checkpoint& source, const Pins& pins) {
    const Scope scope = scope_of(recipe.family, source);
    // A recipe may spell a name as the weight's key, and with the model's prefix or without.
    for (const auto& [name, pin] : std::exchange(recipe.pins, {})) {
        const Layer* layer = layer_named(source, scope.prefix + name);
        if (layer == nullptr) layer = layer_named(source, name);
        recipe.pins[layer != nullptr ? std::string(scope.relative(layer->name)) : name] = pin;
    }
    for (const auto& [name, pin] : pins) {
        const Layer* layer = layer_named(source, name);
        if (layer == nullptr) {
            fail_with({remedy_on(source.name(), RemedyKind::Inspect)}, ErrorCode::Usage,
                      "{} has no layer named {} to pin; inspect it to see the names", source.name(), name);
        }
        recipe.pins[std::string(scope.relative(layer->name))] = pin;
    }
}

}  // namespace

const Layer* layer_named(const Checkpoint& source, const std::string& name) {
    const Layer* layer = source.find_layer(name + ".weight");
    return layer != nullptr ? layer : source.find_layer(name);
}

Recipe resolve_recipe(const PlanSources& sources, const Selection& selection, const Detection& detected,
                      std::vector<std::string>& warnings) {
    const Checkpoint& source = *sources.model;
    const bool automatic = selection.recipe == kAutomaticRecipe;
    Recipe recipe = automatic ? recipe_for(detected.family) : load_recipe(selection.recipe);
    if (selection.format != nullptr) recipe.format = selection.format;
    if (selection.cast_kept != nullptr) recipe.cast_kept = selection.cast_kept;
    for (const auto& pattern : selection.include) recipe.include.emplace_back(pattern);
    for (const auto& pattern : selection.exclude) recipe.exclude.emplace_back(pattern);
    if (sources.like) copy_choices(recipe, source, *sources.like, warnings);
    // Only a recipe asked for by name may replace metadata or rename keys, and an export does neither.
    if (automatic || recipe.format->dense()) {
        recipe.renames.clear();
        recipe.metadata.clear();
        recipe.keep_metadata = true;
        recipe.header_marker_formats.clear();
    }
    fill_in_commit(recipe, selection.comfyui_commit);
    recipe.scales = selection.scales.value_or(recipe.scales);
    if (selection.markers) {
        recipe.markers = *selection.markers;
        recipe.header_marker_formats.clear();
    }
    if (selection.group_size != 0) {
        if (!is_rotation_group(selection.group_size)) {
            fail(ErrorCode::Usage, "group size {} is not a power of 4 from 4 to {}; ComfyUI's fast kernels use 256",
                 selection.group_size, kMaxRotation);
        }
        recipe.group_sizes = {selection.group_size};
        for (Rule& rule : recipe.rules) rule.group_size = 0;
    }
    add_pins(recipe, source, selection.pins);
    const auto is_attention = [](const auto& tensor) { return tensor.name.ends_with("comfy_attention.config"); };
    if (!selection.int8_attention || (sources.like && std::ranges::none_of(sources.like->tensors(), is_attention))) {
        std::erase_if(recipe.extra_tensors, is_attention);
    }
    return recipe;
}

}  // namespace ql
