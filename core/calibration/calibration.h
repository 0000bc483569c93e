#pragma once

#include "core/calibration/calibration_file.h"
#include "core/checkpoint/checkpoint.h"

namespace ql {

/// A calibration, lined up with the layers of one model.
class Calibration {
public:
    /// Throws if the file is for another model.
    Calibration(CalibrationFile file, const Checkpoint& model);
    Calibration(const Calibration&) = delete;
    Calibration& operator=(const Calibration&) = delete;
    ~Calibration() = default;

    const InputFile& file() const { return *file_.file; }
    const std::string& fingerprint() const { return fingerprint_; }
    const std::vector<std::string>& warnings() const { return warnings_; }

    /// Null if it lacks the layer.
    const CalibrationEntry* find(const Layer& layer) const;
    std::size_t layer_count() const { return matches_.size(); }

    /// Without any, each layer counts by its share of the model's weights, as in a fit without a calibration.
    bool has_sensitivities() const { return usual_sensitivity_ > 0; }
    /// The layer's own, or else the median, or else that share.
    double sensitivity(const Layer& layer) const;
    /// For a fit, which must take no layer for free: one that the recorded runs did not need, others may.
    double importance(const Layer& layer) const;
    /// The model's predicted error if only this layer had any. The squares of several layers' harm add up.
    double harm(const Layer& layer, const LayerErrors& errors) const;

private:
    struct Match {
        const CalibrationEntry* entry = nullptr;
        std::optional<double> sensitivity{};
    };
    class Matcher;

    void require_same_model(const Checkpoint& model, const std::vector<std::string>& unused) const;

    CalibrationFile file_;
    std::string fingerprint_;
    std::unordered_map<std::string, Match> matches_;  ///< By the layer's key.
    double usual_sensitivity_ = 0;
    double model_weights_ = 0;
    std::vector<std::string> warnings_;
};

using CalibrationPtr = std::shared_ptr<const Calibration>;

/// Empty without one.
inline std::string_view fingerprint_of(const CalibrationPtr& calibration) {
    return calibration ? std::string_view(calibration->fingerprint()) : "";
}

/// Null for an empty path.
CalibrationPtr open_calibration(const Path& path, const Checkpoint& model, const std::stop_token& stop = {});

}  // namespace ql
