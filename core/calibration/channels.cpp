#include "core/calibration/channels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ql {

InputChannels channels_of(const CalibrationEntry& entry) {
    std::vector<float> squares = entry.read_squares();
    const double total = std::accumulate(squares.begin(), squares.end(), 0.0);
    InputChannels channels;
    for (const double square : squares)
        channels.sizes.push_back(total > 0 ? std::sqrt(square * static_cast<double>(squares.size()) / total) : 0);

    std::ranges::sort(squares, std::greater());
    for (double held = 0; held < total / 2;) held += squares[channels.holding_half++];
    return channels;
}

}  // namespace ql
