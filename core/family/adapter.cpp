#include "core/family/adapter.h"

#include "core/family/adapter_keys.h"
#include "core/family/known_families.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <unordered_set>

namespace ql {
namespace {

/// What comes before a diffusion model's own layer names. ComfyUI reads the first two for every family.
constexpr auto kStemPrefixes = std::to_array<std::string_view>(
    {"lora_unet_", "diffusion_model.", "transformer.", "base_model.model.", "lycoris_", "lora_transformer_"});
constexpr std::size_t kUniversalPrefixes = 2;

/// Makes the spellings of one layer equal in any block: "blocks.3.attn.q" and "blocks_7_attn_q" give "blocks_#_attn_q".
std::string outline_of(std::string_view layer) {
    std::string outline;
    outline.reserve(layer.size());
    for (std::size_t start = 0; start <= layer.size();) {
        const auto is_separator = [](char c) { return c == '.' || c == '_'; };
        const std::string_view word(layer.begin() + start,
                                    std::find_if(layer.begin() + start, layer.end(), is_separator));
        if (start > 0) outline += '_';
        outline += is_number(word) ? "#" : word;
        start += word.size() + 1;
    }
    return outline;
}

std::unordered_set<std::string> layer_outlines(const Family& family) {
    std::unordered_set<std::string> outlines;
    for (const TensorGroup& group : family.tensors) {
        for (const std::string& member : members_of(group)) {
            const std::string key = group.scope.empty() ? member : group.scope + "." + member;
            outlines.insert(outline_of(key.substr(0, key.rfind('.'))));
        }
    }
    return outlines;
}

/// The same layers as diffusers and the trainers name them.
std::unordered_set<std::string> other_outlines(const Family& family) {
    std::unordered_set<std::string> outlines;
    for (const auto* groups : {&family.diffusers_names, &family.adapter_names}) {
        const NameMap map(*groups, [](const std::string&) { return false; });
        for (const std::string& name : map.diffusers_patterns()) outlines.insert(outline_of(name));
    }
    return outlines;
}

struct FamilyOutlines {
    const Family* family;
    std::unordered_set<std::string> native;
    std::unordered_set<std::string> all;
};

std::vector<FamilyOutlines> outlines_of_diffusion_families() {
    std::vector<FamilyOutlines> families;
    for (const Family& family : known_families()) {
        if (family.kind != ModelKind::DiffusionModel) continue;
        FamilyOutlines& outlines =
            families.emplace_back(FamilyOutlines{&family, layer_outlines(family), other_outlines(family)});
        outlines.all.insert(outlines.native.begin(), outlines.native.end());
    }
    return families;
}

void find_fitting_families(std::span<const AdapterModule> modules, AdapterFacts& facts) {
    std::map<std::string, std::size_t> uses;
    std::size_t universal = 0;
    for (const AdapterModule& module : modules) {
        if (is_encoder_stem(module.stem)) continue;
        std::string_view stem = module.stem;
        const auto* prefix = std::ranges::find_if(kStemPrefixes, [&](auto text) { return stem.starts_with(text); });
        if (prefix != kStemPrefixes.end()) stem.remove_prefix(prefix->size());
        if (prefix < kStemPrefixes.begin() + kUniversalPrefixes) ++universal;
        ++uses[outline_of(stem)];
    }

    const std::size_t total = facts.targets.size() - facts.encoder_targets;
    const auto uses_of = [&](const std::unordered_set<std::string>& outlines) {
        std::size_t sum = 0;
        for (const auto& [outline, count] : uses) sum += outlines.contains(outline) ? count : 0;
        return sum;
    };
    std::size_t most = 0;
    std::size_t most_native = 0;
    static const std::vector<FamilyOutlines> families = outlines_of_diffusion_families();
    for (const FamilyOutlines& outlines : families) {
        const std::size_t native = uses_of(outlines.native);
        if (2 * native > total) most_native = std::max(most_native, native);
        const std::size_t matched = uses_of(outlines.all);
        if (2 * matched <= total || matched < most) continue;
        if (matched > most) facts.fits.clear();
        most = matched;
        facts.fits.push_back(outlines.family);
    }
    facts.doubtful_targets = total - std::min(most_native, universal);
}

}  // namespace

std::optional<AdapterFacts> describe_adapter(const Checkpoint& checkpoint, const Detection& detected) {
    if (detected.family != &lora_family()) return std::nullopt;

    AdapterFacts facts;
    AdapterKeys keys = read_adapter_keys(checkpoint);
    std::set<std::uint64_t> ranks;
    for (const AdapterModule& module : keys.modules) {
        facts.targets.push_back(module.stem);
        for (const std::string_view method : module.methods) {
            if (std::ranges::count(facts.methods, method) == 0) facts.methods.emplace_back(method);
        }
        if (is_encoder_stem(module.stem)) ++facts.encoder_targets;
        if (module.defect()) facts.broken_targets.push_back(module.stem);
        else if (module.rank() > 0) ranks.insert(module.rank());
    }
    facts.unread_keys = std::move(keys.unread);
    facts.unread_keys.insert(facts.unread_keys.end(), keys.unknown.begin(), keys.unknown.end());
    if (!ranks.empty()) {
        facts.lowest_rank = *ranks.begin();
        facts.highest_rank = *ranks.rbegin();
    }
    find_fitting_families(keys.modules, facts);
    return facts;
}

}  // namespace ql
