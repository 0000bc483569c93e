#pragma once

#include <algorithm>
#include <vector>

namespace ql {

/// The upper one, for an even count. There must be a value.
template <class T>
T median_of(std::vector<T> values) {
    const auto middle = values.begin() + (std::ssize(values) / 2);
    std::ranges::nth_element(values, middle);
    return *middle;
}

}  // namespace ql
