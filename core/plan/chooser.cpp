#include "core/plan/chooser.h"

#include "core/checkpoint/names.h"
#include "core/plan/gguf_mix.h"

#include <algorithm>

namespace ql {
namespace {

Choice keep(std::string reason) { return {.reason = std::move(reason)}; }

Choice unfit(std::string reason) { return {.reason = std::move(reason), .unfit = true}; }

std::string reason_for(const Pin& pin) {
    switch (pin.origin) {
        case PinOrigin::User: break;
        case PinOrigin::Reference: return "as in the reference";
        case PinOrigin::Fit: return "chosen by the fit";
    }
    return "pinned";
}

/// The first of the sizes that divides the width and that the format allows, or 0.
std::uint32_t fitting_group(const Format& format, std::span<const std::uint32_t> sizes, std::uint64_t columns) {
    for (const std::uint32_t size : sizes) {
        if (columns % size == 0 && (format.only_rotation == 0 || format.only_rotation == size)) return size;
    }
    return 0;
}

Choice to_dense(const Layer& layer, const Format& format) {
    const Layout& layout = layer.layout;
    if (layout.quantized) return {Action::Decode, &format, format.encoding, "decoded from " + layout.name};

    const DTypeInfo& type = info(layer.stored.weight->dtype);
    if (!type.is_float) return keep("not a float tensor");
    if (type.to_float == nullptr) return keep("no cast is defined for its dtype");
    if (layout.format == &format && !layer.marker) return keep("already " + layout.name);
    return {Action::Decode, &format, format.encoding, "cast from " + layout.name};
}

std::string why_not_quantizable(const Layer& layer) {
    if (!layer.is_weight()) return "not a weight";
    if (layer.layout.shape.size() != 2) return fmt::format("{}-D, not a matrix", layer.layout.shape.size());
    return layer.weights() == 0 ? "empty" : "not a float tensor";
}

}  // namespace

bool is_quantizable(const Layer& layer) {
    const Layout& layout = layer.layout;
    if (!layer.is_weight() || layout.shape.size() != 2 || element_count(layout.shape) == 0) return false;
    return layout.quantized || is_wide_float(layer.stored.weight->dtype);
}

std::optional<Encoding> default_encoding(const Layer& layer, const Format& format, ScaleMode scales) {
    if (!is_quantizable(layer) || !layer.layout.readable() || format.dense() || format.misfit(layer.layout.shape))
        return std::nullopt;
    const std::uint32_t group = fitting_group(format, generic_recipe().group_sizes, layer.layout.columns);
    if (format.rotated && group == 0) return std::nullopt;
    return format.encoding_with(group, scales);
}

const Rule* Chooser::rule_for(const Layer& layer) const {
    if (!scope_.contains(layer.name)) return nullptr;
    const std::uint64_t rows = layer.layout.shape[0];
    const std::uint64_t columns = layer.layout.shape[1];
    for (const Rule& rule : recipe_.rules) {
        const bool fits = rows >= rule.min_rows && columns >= rule.min_columns && columns % rule.column_multiple == 0 &&
                          (!rule.tall || rows > columns);
        const bool wanted = rule.when.empty() || std::ranges::find(rule.when, recipe_.format) != rule.when.end();
        if (fits && wanted && scope_.matches(rule.pattern, layer.name)) return &rule;
    }
    return nullptr;
}

bool Chooser::never_packs(const Layer& layer) const {
    return scope_.matches_any(recipe_.family.never_pack, layer.name) || detected_.never_packs(layer.name);
}

bool Chooser::never_quantizes(const Layer& layer) const {
    return scope_.matches_any(recipe_.family.never_quantize, layer.name) || detected_.never_quantizes(layer.name);
}

Choice Chooser::attempt(const Layer& layer, const Format& format, std::uint32_t group_size,
                        const std::string& reason) const {
    if (format.dense()) return to_dense(layer, format);
    if (format.gguf.mix) return attempt(layer, type_in_mix(format, source_, layer), group_size, reason);
    if (const auto misfit = format.misfit(layer.layout.shape)) return unfit(*misfit);
    if (format.packed() && never_packs(layer))
        return unfit("ComfyUI reads the model's size from its shape, so it is never packed");
    if (const auto objection = target_.objection_to(layer, format)) return unfit(*objection);

    const auto sizes =
        group_size != 0 ? std::span<const std::uint32_t>(&group_size, 1) : std::span(recipe_.group_sizes);
    const std::uint32_t group = fitting_group(format, sizes, layer.layout.shape[1]);
    if (format.rotated && group == 0) {
        if (format.only_rotation != 0)
            return unfit(fmt::format("{} needs the rotation group {}", format.name, format.only_rotation));
        return unfit(fmt::format("no rotation group of {} divides its width {}",
                                 shape_text({sizes.begin(), sizes.end()}), layer.layout.shape[1]));
    }

    Choice choice{Action::Quantize, &format, format.encoding_with(group, recipe_.scales), reason};
    if (format.rotated && group != kDefaultRotation) choice.reason += fmt::format("; rotation group {}", group);
    return choice;
}

/// An embedding is int8 whatever the other layers become, and rotated unless plain int8 was asked for.
Choice Chooser::as_embedding(const Layer& layer, const Format& asked_for, const Rule& rule) const {
    const Format& plain = format_named("int8-rowwise");
    const Format& preferred = &asked_for == &plain ? plain : format_named("int8-convrot");
    Choice choice = attempt(layer, preferred, rule.group_size, rule.reason);
    if (!choice.unfit) return choice;
    return attempt(layer, plain, 0, rule.reason + "; too narrow to rotate");
}

Choice Chooser::or_fallback(const Layer& layer, const Rule& rule, Choice choice, const Format* fallback) const {
    if (choice.unfit && fallback != nullptr) {
        Choice second = attempt(layer, *fallback, rule.group_size, "fallback: " + choice.reason);
        second.fallback = true;
        if (!second.unfit) choice = std::move(second);
    }
    choice.fixed = rule.format != nullptr;
    return choice;
}

/// What a rule holds at 8 bits in safetensors is q8_0 here.
Choice Chooser::in_blocks(const Layer& layer, const Rule& rule) const {
    const Format* wanted = rule.format != nullptr ? rule.format : recipe_.format;
    if (rule.embedding || wanted->marked()) wanted = &format_named("q8_0");
    const Format& format = type_in_mix(*wanted, source_, layer);

    const bool is_raised = format.gguf.dtype != wanted->gguf.dtype;
    const Choice choice = attempt(layer, format, 0, is_raised ? "the mix gives its role more bits" : rule.reason);
    return or_fallback(layer, rule, choice, find_format(format.gguf.fallback));
}

Choice Chooser::by_rule(const Layer& layer, const Rule& rule) const {
    if (recipe_.format->is_gguf()) return in_blocks(layer, rule);
    // A cast is for loaders that read no markers, so no rule may bring one in.
    if (!recipe_.format->marked() && (rule.format == nullptr || !rule.format->dense()))
        return attempt(layer, *recipe_.format, 0, rule.reason);

    const Format& format = rule.format != nullptr ? *rule.format : *recipe_.format;
    if (rule.embedding) return as_embedding(layer, format, rule);

    const auto fallback = recipe_.fallbacks.find(&format);
    return or_fallback(layer, rule, attempt(layer, format, rule.group_size, rule.reason),
                       fallback != recipe_.fallbacks.end() ? fallback->second : nullptr);
}

Choice Chooser::cast_if_wanted(const Layer& layer, Choice kept) const {
    if (recipe_.cast_kept == nullptr || layer.layout.quantized) return kept;
    Choice cast = to_dense(layer, *recipe_.cast_kept);
    if (cast.action == Action::Keep) return kept;

    cast.reason = fmt::format("{}; {}", kept.reason, cast.reason);
    cast.unfit = kept.unfit;
    return cast;
}

Choice Chooser::choose(const Layer& layer) const {
    Choice choice = as_user_wants(layer);
    const Format* needed = choice.action == Action::Quantize ? nullptr : target_.dense_format_for(layer, choice.format);
    if (needed == nullptr) return choice;

    const std::string reason = choice.action == Action::Keep ? choice.reason + "; " : "";
    return {.action = Action::Decode,
            .format = needed,
            .encoding = needed->encoding,
            .reason = fmt::format("{}the output needs it in {}", reason, needed->name),
            .unfit = choice.unfit,
            .is_forced = true};
}

Choice Chooser::as_user_wants(const Layer& layer) const {
    // What the user keeps by name is not even cast.
    if (any_found(recipe_.exclude, layer.name)) return keep("excluded");
    const auto found = recipe_.pins.find(std::string(scope_.relative(layer.name)));
    const Pin* pin = found != recipe_.pins.end() ? &found->second : nullptr;
    if (pin != nullptr && pin->format == nullptr) return keep(reason_for(*pin));

    Choice choice = by_recipe(layer, pin);
    // A tensor that is kept under a dense format already has the type that was asked for.
    const Format& asked_for = pin != nullptr ? *pin->format : *recipe_.format;
    if (choice.action != Action::Keep || (asked_for.dense() && &asked_for != &keep_format())) return choice;
    return cast_if_wanted(layer, std::move(choice));
}

Choice Chooser::by_recipe(const Layer& layer, const Pin* pin) const {
    const Format& format = pin != nullptr ? *pin->format : *recipe_.format;
    if (&format == &keep_format()) return keep("no format changes");
    if (format.dense()) {
        Choice choice = to_dense(layer, format);
        choice.fixed = pin != nullptr && pin->origin != PinOrigin::Fit;
        return choice;
    }

    if (!is_quantizable(layer)) return keep(why_not_quantizable(layer));
    if (format.marked() && never_quantizes(layer)) return keep("ComfyUI would lose its scales");
    if (pin != nullptr) {
        Choice choice = attempt(layer, format, pin->group_size, reason_for(*pin));
        choice.fixed = true;
        return choice;
    }

    const Rule* rule = rule_for(layer);
    if (rule != nullptr && !rule->keep) return by_rule(layer, *rule);
    if (any_found(recipe_.include, layer.name)) {
        // A broad pattern such as "." is not meant for the input layers, in any format.
        if (never_packs(layer)) return keep("ComfyUI reads the model's size from its shape");
        return attempt(layer, format, 0, "included");
    }

    if (rule != nullptr) return keep(rule->reason);
    if (!scope_.contains(layer.name)) return keep("another component, outside " + scope_.prefix);
    return keep(recipe_.otherwise);
}

}  // namespace ql
