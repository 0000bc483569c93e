#include "core/family/alignment.h"

#include "core/base/error.h"
#include "core/checkpoint/names.h"
#include "core/family/known_families.h"

#include <algorithm>
#include <set>

namespace ql {
namespace {

/// Layers not yet paired, by key.
using Pool = std::map<std::string, const Layer*, std::less<>>;

struct Prefixes {
    std::string reference;
    std::string candidate;
};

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
void vote(const Pool& longer, const Pool& shorter, bool longer_is_reference,
          std::map<std::pair<std::string, std::string>, std::size_t>& votes) {
    constexpr int kMostSegments = 5;
    for (const auto& [key, layer] : longer) {
        std::size_t end = 0;
        for (int depth = 0; depth < kMostSegments; ++depth) {
            const std::size_t dot = key.find('.', end);
            // A block number is no prefix: layers.0 must never pair with layers.1.
            if (dot == std::string::npos || is_number(std::string_view(key).substr(end, dot - end))) break;
            end = dot + 1;
            const std::string prefix = key.substr(0, end);
            const auto count = [&](std::string_view other) {
                if (!shorter.contains(std::string(other) + key.substr(end))) return;
                ++votes[longer_is_reference ? std::pair(prefix, std::string(other))
                                            : std::pair(std::string(other), prefix)];
            };
            count("");
            if (longer_is_reference && is_model_prefix(prefix)) std::ranges::for_each(kModelPrefixes, count);
        }
    }
}

class Aligner {
public:
    Aligner(const Checkpoint& reference, const Checkpoint& candidate)
        : references_(pool_of(reference)), candidates_(pool_of(candidate)) {}

    Alignment run() {
        std::vector<Prefixes> used{{}};
        pair_up(used.back());
        for (int round = 0; round < 4; ++round) {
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
        std::map<std::pair<std::string, std::string>, std::size_t> votes;
        vote(references_, candidates_, true, votes);
        vote(candidates_, references_, false, votes);
        std::optional<Prefixes> best;
        std::size_t most = 0;
        for (const auto& [pair, count] : votes) {
            // An unusual prefix must explain more than the names did by themselves, or it is a coincidence.
            const bool believable =
                (is_model_prefix(pair.first) && is_model_prefix(pair.second)) || count > result_.pairs.size();
            if (believable && count > most) {
                most = count;
                best = {pair.first, pair.second};
            }
        }
        return best;
    }

    /// The three layers that `fused` stacks, if `pool` has them with fitting shapes.
    static std::vector<const Layer*> parts_of(const Layer& fused, const std::string& key, const Pool& pool) {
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
        return shape.size() == 1 ? part.stored.companions.empty()
                                 : part.layout.columns == shape[1] && shape[1] == fused.layout.shape[1];
    }

    void pair_fused(Pool& fused_side, Pool& split_side, std::string_view from, std::string_view to,
                    bool fused_is_reference) {
        std::erase_if(fused_side, [&](const auto& entry) {
            const Layer& fused = *entry.second;
            const auto key = translated(entry.first, from, to);
            const auto parts = key ? parts_of(fused, *key, split_side) : std::vector<const Layer*>();
            if (parts.empty()) return false;
            if (fused_is_reference)
                result_.pairs.push_back(
                    {fused.name, LayerView::part_of(fused, 0, fused.layout.shape[0]), LayerView::stacked(parts)});
            std::uint64_t first = 0;
            for (const Layer* part : parts) {
                const std::uint64_t length = part->layout.shape[0];
                if (!fused_is_reference)
                    result_.pairs.push_back(
                        {part->name, LayerView::part_of(*part, 0, length), LayerView::part_of(fused, first, length)});
                first += length;
                split_side.erase(part->key());
            }
            return true;
        });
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
