#include "core/family/alignment.h"

#include "core/base/error.h"
#include "core/checkpoint/names.h"
#include "core/family/known_families.h"

#include <algorithm>

namespace ql {
namespace {

/// Layers not yet paired, by key.
using Pool = std::map<std::string, const Layer*, std::less<>>;

/// How many layers each pair of prefixes would match.
using Votes = std::map<Prefixes, std::size_t>;

Pool pool_of(const Checkpoint& checkpoint) {
    Pool pool;
    for (const Layer& layer : checkpoint.layers()) pool.emplace(layer.key(), &layer);
    return pool;
}

std::optional<std::string> translated(std::string_view key, std::string_view from, std::string_view to) {
    if (!key.starts_with(from)) return std::nullopt;
    return std::string(to) + std::string(key.substr(from.size()));
}

bool is_model_prefix(std::string_view prefix) {
    return prefix.empty() || std::ranges::find(kModelPrefixes, prefix) != kModelPrefixes.end();
}

/// Counts, for each prefix of a key in `longer`, the layers of `shorter` that match without it.
void vote(const Pool& longer, const Pool& shorter, bool longer_is_reference, Votes& votes) {
    constexpr int kMostSegments = 5;
    for (const auto& [key, layer] : longer) {
        std::size_t end = 0;
        for (int depth = 0; depth < kMostSegments; ++depth) {
            const std::size_t dot = key.find('.', end);
            // A block number is no prefix: layers.0 must never pair with layers.1.
            if (dot == std::string::npos || is_number(std::string_view(key).substr(end, dot - end))) break;
            end = dot + 1;
            const std::string prefix = key.substr(0, end);
            const std::string rest = key.substr(end);
            const auto vote_for = [&](std::string_view replacement) {
                const std::string other(replacement);
                if (!shorter.contains(other + rest)) return;
                ++votes[longer_is_reference ? Prefixes{prefix, other} : Prefixes{other, prefix}];
            };
            vote_for("");
            // One of ComfyUI's prefixes may also stand for another. Counting that from one side is enough.
            if (longer_is_reference && is_model_prefix(prefix)) std::ranges::for_each(kModelPrefixes, vote_for);
        }
    }
}

class Aligner {
public:
    Aligner(const Checkpoint& reference, const Checkpoint& candidate)
        : references_(pool_of(reference)), candidates_(pool_of(candidate)) {}

    Alignment run() {
        // Equal names first. Then, as an all-in-one file has several parts, a few rounds of the best prefixes.
        constexpr int kMostRounds = 4;
        std::vector<Prefixes> used{{}};
        pair_up(used.back());
        for (int round = 0; round < kMostRounds; ++round) {
            const auto prefixes = best_prefixes();
            if (!prefixes) break;
            pair_up(*prefixes);
            used.push_back(*prefixes);
            result_.notes.push_back(fmt::format("names are matched across the prefixes '{}' and '{}'",
                                                prefixes->reference, prefixes->candidate));
        }

        // Fused layers cast no votes, so the usual prefixes are tried for them in any case.
        for (const auto prefix : kModelPrefixes)
            used.insert(used.end(), {{std::string(prefix), ""}, {"", std::string(prefix)}});
        for (const Prefixes& prefixes : used) {
            pair_fused(references_, candidates_, prefixes.reference, prefixes.candidate, true);
            pair_fused(candidates_, references_, prefixes.candidate, prefixes.reference, false);
        }

        for (const auto& [key, layer] : references_) result_.pairs.push_back({layer->name, LayerView(*layer), {}});
        for (const auto& [key, layer] : candidates_) result_.pairs.push_back({layer->name, {}, LayerView(*layer)});
        std::ranges::stable_sort(result_.pairs, natural_less, &LayerPair::name);
        result_.prefixes = std::move(used);
        return std::move(result_);
    }

private:
    void pair_up(const Prefixes& prefixes) {
        std::erase_if(references_, [&](const auto& entry) {
            const auto key = translated(entry.first, prefixes.reference, prefixes.candidate);
            const auto other = key ? candidates_.find(*key) : candidates_.end();
            if (other == candidates_.end()) return false;
            result_.pairs.push_back({entry.second->name, LayerView(*entry.second), LayerView(*other->second)});
            candidates_.erase(other);
            return true;
        });
    }

    std::optional<Prefixes> best_prefixes() const {
        if (references_.empty() || candidates_.empty()) return std::nullopt;
        Votes votes;
        vote(references_, candidates_, true, votes);
        vote(candidates_, references_, false, votes);
        std::optional<Prefixes> best;
        std::size_t most = 0;
        for (const auto& [prefixes, count] : votes) {
            // An unusual prefix must explain more than the names did by themselves, or it is a coincidence.
            const bool usual = is_model_prefix(prefixes.reference) && is_model_prefix(prefixes.candidate);
            const bool believable = usual || count > result_.pairs.size();
            if (believable && count > most) {
                most = count;
                best = prefixes;
            }
        }
        return best;
    }

    /// The layers that `fused` stacks, if `pool` has them with fitting shapes.
    static std::vector<const Layer*> parts_of(const Layer& fused, const std::string& key, const Pool& pool) {
        // The name to replace is the last but one: "qkv" in "attn.qkv.weight" or "attn.qkv.bias".
        const std::size_t end = key.rfind('.');
        if (end == std::string::npos || end == 0 || fused.layout.shape.empty() || fused.layout.shape.size() > 2)
            return {};
        const std::size_t start = key.rfind('.', end - 1) + 1;
        for (const Fusion& fusion : known_fusions()) {
            if (std::string_view(key).substr(start, end - start) != fusion.fused) continue;
            std::vector<const Layer*> parts;
            for (const std::string& part : fusion.parts) {
                const auto found = pool.find(std::string(key).replace(start, end - start, part));
                if (found != pool.end() && can_stack(*found->second, fused)) parts.push_back(found->second);
            }
            if (parts.size() == fusion.parts.size() && can_stack(fused, fused) &&
                LayerView::stacked(parts).shape() == fused.layout.shape)
                return parts;
        }
        return {};
    }

    static bool can_stack(const Layer& part, const Layer& fused) {
        const Shape& shape = part.layout.shape;
        if (!part.layout.readable() || shape.size() != fused.layout.shape.size() || element_count(shape) == 0)
            return false;
        // A bias is cut by elements, which works only for plain values.
        if (shape.size() == 1) return part.stored.companions.empty();
        return part.layout.columns == shape[1] && shape[1] == fused.layout.shape[1];
    }

    void pair_fused(Pool& fused_side, Pool& split_side, std::string_view from, std::string_view to,
                    bool fused_is_reference) {
        std::erase_if(fused_side, [&](const auto& entry) {
            const Layer& fused = *entry.second;
            const auto key = translated(entry.first, from, to);
            if (!key) return false;
            const std::vector<const Layer*> parts = parts_of(fused, *key, split_side);
            if (parts.empty()) return false;

            if (fused_is_reference) add_stacked_pair(fused, parts);
            else add_pair_per_part(parts, fused);
            for (const Layer* part : parts) split_side.erase(part->key());
            return true;
        });
    }

    // The pairs follow the reference: one if it has the fused layer, else one for each part.

    void add_stacked_pair(const Layer& reference, const std::vector<const Layer*>& parts) {
        const LayerView whole = LayerView::part_of(reference, 0, reference.layout.shape[0]);
        result_.pairs.push_back({reference.name, whole, LayerView::stacked(parts)});
    }

    void add_pair_per_part(const std::vector<const Layer*>& references, const Layer& fused) {
        std::uint64_t first = 0;
        for (const Layer* part : references) {
            const std::uint64_t length = part->layout.shape[0];
            result_.pairs.push_back(
                {part->name, LayerView::part_of(*part, 0, length), LayerView::part_of(fused, first, length)});
            first += length;
        }
    }

    Pool references_;
    Pool candidates_;
    Alignment result_;
};

}  // namespace

Alignment align(const Checkpoint& reference, const Checkpoint& candidate) {
    return Aligner(reference, candidate).run();
}

}  // namespace ql
