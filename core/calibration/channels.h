#pragma once

#include "core/calibration/calibration_file.h"

namespace ql {

/// How much each input channel of a layer matters: an error in its column is multiplied by its size.
struct InputChannels {
    std::vector<double> sizes;     ///< Root mean squares, against that of all channels.
    std::size_t holding_half = 0;  ///< How few of them have half of the squares.
};

InputChannels channels_of(const CalibrationEntry& entry);

}  // namespace ql
