// A calibration as it lies in its file: ours, or an importance matrix of llama.cpp.
#pragma once

#include "core/compute/layer_inputs.h"
#include "core/container/tensor.h"

#include <optional>
#include <stop_token>

namespace ql {

constexpr int kCalibrationVersion = 1;

/// What a calibration has on one layer.
struct CalibrationEntry {
    std::string name;
    Tensor squares;
    std::optional<Tensor> sketch{};
    std::optional<float> peak{};
    std::optional<float> sensitivity{};
    std::optional<std::uint64_t> samples{};

    std::uint64_t width() const { return squares.count(); }
    /// The rows of the sketch that are used.
    std::uint64_t rank() const;
    // These two refuse values that are negative or not finite.
    std::vector<float> read_squares() const;
    LayerInputs read_inputs() const;
};

struct CalibrationFile {
    std::shared_ptr<const InputFile> file;
    std::vector<CalibrationEntry> entries;

    /// Reads all of it once, so that a bad value is refused before any work is done.
    static CalibrationFile open(const Path& path, const std::stop_token& stop = {});

    /// Equal for two openings of the same, unchanged file.
    std::string fingerprint() const;
};

}  // namespace ql
