#include "core/jobs/knapsack.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace ql::knapsack {
namespace {

constexpr std::size_t kMostStates = 20'000;

/// A move from one option of an item to a larger one that costs less.
struct Upgrade {
    std::size_t item;
    std::size_t from;
    std::size_t to;
    double gain_per_byte;
};

bool smaller(const Option& a, const Option& b) { return std::tie(a.bytes, a.cost) < std::tie(b.bytes, b.cost); }

std::vector<std::size_t> smallest_choice(std::span<const Item> items) {
    std::vector<std::size_t> choice;
    for (const Item& item : items)
        choice.push_back(static_cast<std::size_t>(std::ranges::min_element(item, smaller) - item.begin()));
    return choice;
}

Option total_of(std::span<const Item> items, const std::vector<std::size_t>& choice) {
    Option total;
    for (std::size_t i = 0; i < items.size(); ++i)
        total = {total.bytes + items[i][choice[i]].bytes, total.cost + items[i][choice[i]].cost};
    return total;
}

/// The steps along each item's convex hull, the most rewarding first.
std::vector<Upgrade> upgrades_from(std::span<const Item> items, const std::vector<std::size_t>& start) {
    std::vector<Upgrade> upgrades;
    for (std::size_t i = 0; i < items.size(); ++i) {
        const Item& item = items[i];
        for (std::size_t at = start[i];;) {
            Upgrade best{i, at, at, 0};
            for (std::size_t to = 0; to < item.size(); ++to) {
                if (item[to].bytes <= item[at].bytes) continue;
                const double gain =
                    (item[at].cost - item[to].cost) / static_cast<double>(item[to].bytes - item[at].bytes);
                if (gain > best.gain_per_byte) best = {i, at, to, gain};
            }
            if (best.to == at) break;
            // Rounding must not put an item's later step before its earlier one.
            if (at != start[i]) best.gain_per_byte = std::min(best.gain_per_byte, upgrades.back().gain_per_byte);
            upgrades.push_back(best);
            at = best.to;
        }
    }
    std::ranges::stable_sort(upgrades, std::greater(), &Upgrade::gain_per_byte);
    return upgrades;
}

/// A choice for the first few open items: its total, the state before its last item, and that item's option.
struct State {
    Option total;
    std::size_t parent;
    std::size_t option;
};

/// The states after one more item, less those that another beats in both bytes and cost.
std::vector<State> extended(const std::vector<State>& states, const Item& item, std::uint64_t budget) {
    std::vector<State> all;
    for (std::size_t s = 0; s < states.size(); ++s) {
        for (std::size_t o = 0; o < item.size(); ++o) {
            const Option total{states[s].total.bytes + item[o].bytes, states[s].total.cost + item[o].cost};
            if (total.bytes <= budget) all.push_back({total, s, o});
        }
    }
    std::ranges::stable_sort(all, smaller, &State::total);

    // Where the states grow too many, those of nearly equal size are thinned out.
    const std::uint64_t spacing = states.size() > kMostStates ? budget / kMostStates : 0;
    std::vector<State> front;
    for (const State& state : all) {
        if (front.empty() ||
            (state.total.cost < front.back().total.cost && state.total.bytes >= front.back().total.bytes + spacing))
            front.push_back(state);
    }
    return front;
}

/// The kExactItems items that have an upgrade closest to the margin.
std::vector<std::size_t> nearest_to_margin(std::size_t item_count, const std::vector<Upgrade>& upgrades,
                                           std::size_t margin) {
    std::vector<std::size_t> distance(item_count, SIZE_MAX);
    for (std::size_t u = 0; u < upgrades.size(); ++u) {
        std::size_t& least = distance[upgrades[u].item];
        least = std::min(least, std::max(u, margin) - std::min(u, margin));
    }

    std::vector<std::size_t> nearest(item_count);
    std::iota(nearest.begin(), nearest.end(), std::size_t{0});
    std::ranges::stable_sort(nearest, {}, [&](std::size_t item) { return distance[item]; });
    nearest.resize(std::min(nearest.size(), kExactItems));
    return nearest;
}

/// Finds the best options for the `open` items, with the others as they are.
void settle_exactly(std::span<const Item> items, const std::vector<std::size_t>& open, std::uint64_t budget,
                    std::vector<std::size_t>& choice) {
    std::uint64_t room = budget - total_of(items, choice).bytes;
    double cost = 0;
    for (const std::size_t i : open) {
        room += items[i][choice[i]].bytes;
        cost += items[i][choice[i]].cost;
    }
    std::vector<std::vector<State>> levels{{State{{}, 0, 0}}};
    for (const std::size_t i : open) levels.push_back(extended(levels.back(), items[i], room));
    if (levels.back().back().total.cost >= cost) return;

    // The last state costs least. Its parents give the options, from the last item to the first.
    std::size_t at = levels.back().size() - 1;
    for (std::size_t level = open.size(); level > 0; --level) {
        choice[open[level - 1]] = levels[level][at].option;
        at = levels[level][at].parent;
    }
}

}  // namespace

std::optional<std::vector<std::size_t>> solve(std::span<const Item> items, std::uint64_t budget) {
    std::vector<std::size_t> choice = smallest_choice(items);
    std::uint64_t used = total_of(items, choice).bytes;
    if (used > budget) return std::nullopt;

    // Take every upgrade that fits, the most rewarding first. The margin is the first that does not.
    const auto upgrades = upgrades_from(items, choice);
    std::size_t margin = upgrades.size();
    for (std::size_t u = 0; u < upgrades.size(); ++u) {
        const Upgrade& step = upgrades[u];
        const std::uint64_t extra = items[step.item][step.to].bytes - items[step.item][step.from].bytes;
        if (choice[step.item] == step.from && used + extra <= budget) {
            choice[step.item] = step.to;
            used += extra;
        } else {
            margin = std::min(margin, u);
        }
    }

    // Greed errs only around the margin, so the items there are chosen again, exactly.
    settle_exactly(items, nearest_to_margin(items.size(), upgrades, margin), budget, choice);
    return choice;
}

std::vector<Option> curve(std::span<const Item> items) {
    const auto start = smallest_choice(items);
    std::vector<Option> points{total_of(items, start)};
    for (const Upgrade& step : upgrades_from(items, start)) {
        const Option& from = items[step.item][step.from];
        const Option& to = items[step.item][step.to];
        points.push_back(
            {points.back().bytes + to.bytes - from.bytes, std::max(0.0, points.back().cost + to.cost - from.cost)});
    }
    return points;
}

}  // namespace ql::knapsack
