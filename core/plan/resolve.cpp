#include "core/plan/resolve.h"

#include "core/base/spelling.h"
#include "core/checkpoint/names.h"
#include "core/family/alignment.h"
#include "core/family/fp8_product.h"
#include "core/family/gguf_loader.h"

#include <algorithm>

namespace ql {
namespace {

bool tunes_activations(const Layer& layer) {
    const StoredLayer& stored = layer.stored;
    if (stored.has(Role::InputScale) || stored.has(Role::LegacyInputScale) || stored.has(Role::InputFactors))
        return true;
    return layer.marker && (prefers_full_precision(layer) || layer.marker->word("linear_dtype") == "int8");
}

/// The mix that a GGUF says it is, if that is one of this type.
const Format& as_named_by(const Checkpoint& like, const Format& type) {
    const auto file_type = like.is_gguf() ? number_in(*like.storage().gguf, kGgufFileTypeKey) : std::nullopt;
    const auto is_named = [&](const Format* format) {
        return format->gguf.dtype == type.gguf.dtype && format->gguf.file_type == file_type;
    };
    const auto found = std::ranges::find_if(offered_formats(), is_named);
    return type.is_gguf() && found != offered_formats().end() ? **found : type;
}

/// The ways out name the layer as the source does, which may have another prefix than the reference.
void require_followable(const Checkpoint& like, const Layer& example, const std::string& name_in_source) {
    try {
        like.require_readable(example);
    } catch (const Error& error) {
        Remedies remedies = error.remedies();
        for (Remedy& remedy : remedies) {
            if (remedy.kind == RemedyKind::KeepLayers) remedy.layers = {name_in_source};
        }
        throw Error(error.code(), error.what(), remedies);
    }
}

/// Replaces the recipe's rules by a pin for each layer that `like` has quantized.
void copy_choices(Recipe& recipe, const Checkpoint& source, const Checkpoint& like, const Pins& pins,
                  std::vector<std::string>& warnings) {
    const Scope scope = scope_of(recipe.family, source);
    recipe.rules.clear();
    recipe.pins.clear();
    recipe.otherwise = "not quantized in the reference";

    std::vector<std::string> unmatched;
    std::vector<std::string> tuned;
    for (const LayerPair& pair : align(source, like).pairs) {
        const LayerView& ours = pair.reference;
        const LayerView& theirs = pair.candidate;
        if (theirs.empty()) continue;
        const Layer& example = theirs.first_layer();
        if (!example.layout.quantized || !example.is_weight() || example.layout.shape.size() != 2) continue;
        if (any_found(recipe.exclude, pair.name)) continue;

        if (!ours.empty() && !example.layout.readable()) {
            if (pins.contains(pair.name)) continue;
            require_followable(like, example, pair.name);
        }
        if (ours.empty() || ours.shape() != theirs.shape()) {
            unmatched.push_back(example.name);
            continue;
        }
        if (example.layout.format == nullptr) {
            fail_with(
                {{RemedyKind::StopFollowing}}, ErrorCode::Unsupported,
                "{}: layer {} is {}, which Quantlens does not write; choose a format instead of following that file",
                like.name(), example.name, example.layout.name);
        }
        recipe.pins[std::string(scope.relative(pair.name))] = {example.layout.format, example.layout.encoding.rotation,
                                                               PinOrigin::Reference};
        if (tunes_activations(example)) tuned.push_back(example.name);
    }
    if (!recipe.pins.empty()) recipe.format = &as_named_by(like, *commonest_format(recipe.pins));

    if (!tuned.empty()) {
        warnings.push_back(
            fmt::format("{} also tunes the activations of {} (input_scale, pre_quant_scale, linear_dtype or "
                        "full_precision_matrix_mult); only formats and groups are copied",
                        like.name(), list_some(tuned, 2)));
    }
    if (!unmatched.empty()) {
        warnings.push_back(fmt::format("{} quantizes layers that the source lacks or has in another shape: {}",
                                       like.name(), list_some(unmatched)));
    }
}

void fill_in_commit(Recipe& recipe, const std::string& commit) {
    // In a JSON entry the placeholder stands between quotes already, so only the escaping is wanted.
    const std::string quoted = json_quoted(commit.empty() ? "unspecified" : commit);
    const std::string escaped = quoted.substr(1, quoted.size() - 2);
    for (auto& [key, entry] : recipe.metadata) {
        entry.text = replace_all(entry.text, "${comfyui_commit}", entry.is_json ? escaped : commit);
    }
}

void drop_metadata_edits(Recipe& recipe) {
    recipe.metadata.clear();
    recipe.keep_metadata = true;
    recipe.header_marker_formats.clear();
}

void set_group_size(Recipe& recipe, std::uint32_t size) {
    if (!is_rotation_group(size)) {
        fail(ErrorCode::Usage, "group size {} is not a power of 4 from 4 to {}; ComfyUI's fast kernels use 256", size,
             kMaxRotation);
    }
    recipe.group_sizes = {size};
    for (Rule& rule : recipe.rules) rule.group_size = 0;
}

bool has_attention_configs(const Checkpoint& checkpoint) {
    return std::ranges::any_of(checkpoint.tensors(), is_attention_config, &Tensor::name);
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
            std::vector<std::string> names;
            for (const Layer& each : source.layers()) names.push_back(each.name);
            fail_with({remedy_on(source.name(), RemedyKind::Inspect)}, ErrorCode::Usage,
                      "{} has no layer named {} to pin{}; inspect it to see the names", source.name(), name,
                      suggestion(name, names));
        }
        recipe.pins[std::string(scope.relative(layer->name))] = pin;
    }
}

}  // namespace

const Format* commonest_format(const Pins& pins) {
    const Format* commonest = nullptr;
    std::ptrdiff_t most = 0;
    for (const Format& format : all_formats()) {
        const auto uses = std::ranges::count(pins, &format, [](const auto& entry) { return entry.second.format; });
        if (format.dense() || uses <= most) continue;
        commonest = &format;
        most = uses;
    }
    return commonest;
}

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
    if (sources.like) copy_choices(recipe, source, *sources.like, selection.pins, warnings);

    // Only a recipe asked for by name may replace metadata or rename keys. Its metadata describes a quantized file.
    if (automatic) recipe.renames.clear();
    if (automatic || !recipe.format->marked()) drop_metadata_edits(recipe);
    fill_in_commit(recipe, selection.comfyui_commit);

    if (sources.calibration && recipe.scales == ScaleMode::Standard) recipe.scales = ScaleMode::Search;
    if (selection.scales) recipe.scales = *selection.scales;
    if (selection.markers) {
        recipe.markers = *selection.markers;
        recipe.header_marker_formats.clear();
    }
    if (selection.group_size != 0) set_group_size(recipe, selection.group_size);
    add_pins(recipe, source, selection.pins);

    const bool int8_attention = selection.int8_attention && (!sources.like || has_attention_configs(*sources.like));
    if (!int8_attention)
        std::erase_if(recipe.extra_tensors, [](const ExtraTensor& extra) { return is_attention_config(extra.name); });
    return recipe;
}

}  // namespace ql
