#include "core/family/detection.h"

#include "core/checkpoint/names.h"

#include <algorithm>
#include <optional>

namespace ql {
namespace {

/// Whether a model could lie under this prefix.
bool is_eligible(const std::string& prefix, bool all_in_one) {
    // The blocks of one model may have the names of a whole other model.
    if (block_name(prefix + "x")) return false;
    // In an all-in-one file only the diffusion model counts, even if its text encoder is better known.
    if (all_in_one) return prefix.starts_with(kDiffusionPrefix);
    return prefix.empty() || prefix.ends_with('.');
}

/// The shortest prefix under which one of the family's signatures holds.
std::optional<std::string> detected_prefix(const Family& family, const Checkpoint& checkpoint, bool all_in_one) {
    std::optional<std::string> shortest;
    for (const Signature& signature : family.detect) {
        const std::string& first_key = signature.keys.front();
        for (const Tensor& tensor : checkpoint.tensors()) {
            if (!tensor.name.ends_with(first_key)) continue;

            const std::string prefix = tensor.name.substr(0, tensor.name.size() - first_key.size());
            if (shortest && shortest->size() <= prefix.size()) continue;
            if (is_eligible(prefix, all_in_one) && signature_holds(signature, checkpoint, prefix)) shortest = prefix;
        }
    }
    return shortest;
}

/// The first of ComfyUI's prefixes that any key has. Only that of all-in-one files shuts the other keys out.
Scope usual_scope(const Checkpoint& checkpoint) {
    for (const std::string_view prefix : kModelPrefixes) {
        const auto has_prefix = [&](const Tensor& tensor) { return tensor.name.starts_with(prefix); };
        if (std::ranges::any_of(checkpoint.tensors(), has_prefix)) {
            return {.prefix = std::string(prefix), .exclusive = prefix == kDiffusionPrefix};
        }
    }
    return {};
}

}  // namespace

bool Scope::matches(const Regex& pattern, std::string_view name) const {
    const auto inner = relative(name);
    return pattern.found_in(inner) || (inner.size() != name.size() && pattern.found_in(name));
}

bool Scope::matches_any(std::span<const Regex> patterns, std::string_view name) const {
    return std::ranges::any_of(patterns, [&](const Regex& pattern) { return matches(pattern, name); });
}

std::string Detection::title() const { return family != nullptr ? family->title : "not recognised"; }

bool Detection::never_packs(std::string_view layer) const {
    return family != nullptr && scope.matches_any(family->never_pack, layer);
}

bool Detection::never_quantizes(std::string_view layer) const {
    return family != nullptr && scope.matches_any(family->never_quantize, layer);
}

bool signature_holds(const Signature& signature, const Checkpoint& checkpoint, const std::string& prefix) {
    const auto present = [&](const std::string& key) {
        const Tensor* tensor = checkpoint.find_tensor(prefix + key);
        if (tensor == nullptr) return false;
        const auto rows = signature.rows.find(key);
        return rows == signature.rows.end() || (!tensor->shape.empty() && tensor->shape[0] == rows->second);
    };
    return std::ranges::all_of(signature.keys, present) && std::ranges::none_of(signature.without, present);
}

bool is_hinted(const Family& family, const Checkpoint& checkpoint) {
    return std::ranges::any_of(family.hints,
                               [&](const std::string& key) { return checkpoint.find_tensor(key) != nullptr; });
}

Detection detect_family(const Checkpoint& checkpoint, std::span<const Family> families) {
    const Scope usual = usual_scope(checkpoint);
    for (const Family& family : families) {
        if (const auto prefix = detected_prefix(family, checkpoint, usual.exclusive)) {
            return {.family = &family, .scope = {.prefix = *prefix, .exclusive = true}};
        }
    }
    return {.scope = usual};
}

Scope scope_of(const Family& family, const Checkpoint& checkpoint) {
    Scope usual = usual_scope(checkpoint);
    // Whoever names a text encoder's recipe for an all-in-one file means the encoder in it.
    const bool diffusion_model_only = usual.exclusive && family.kind != ModelKind::TextEncoder;
    if (const auto prefix = detected_prefix(family, checkpoint, diffusion_model_only))
        return {.prefix = *prefix, .exclusive = true};
    return usual;
}

}  // namespace ql
