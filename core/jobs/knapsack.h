#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

// Choosing one option per item so that the cost is least and the bytes fit.
namespace ql::knapsack {

struct Option {
    std::uint64_t bytes = 0;
    double cost = 0;
};
using Item = std::vector<Option>;

/// An option's index for each item, or nothing if even the smallest do not fit. Exact for up to
/// kExactItems items; beyond that, exact among the items nearest the margin and greedy for the rest.
std::optional<std::vector<std::size_t>> solve(std::span<const Item> items, std::uint64_t budget);
constexpr std::size_t kExactItems = 16;

/// The totals along the greedy path from the smallest choice to the cheapest.
std::vector<Option> curve(std::span<const Item> items);

}  // namespace ql::knapsack
