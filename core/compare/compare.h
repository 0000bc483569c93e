#pragma once

#include "core/calibration/calibration.h"
#include "core/family/alignment.h"
#include "core/runtime/job.h"

namespace ql {

constexpr const char* kCalibratedRoundingNote =
    "Calibrated rounding raises the error of the weights on purpose, to lower that of the output.";

enum class PairState : std::uint8_t { Pending, Identical, Differs, ShapeDiffers, OnlyReference, OnlyCandidate };
constexpr std::size_t kPairStateCount = 6;
std::string_view state_name(PairState state);

struct Agreement {
    std::uint64_t equal = 0;
    std::uint64_t total = 0;

    void merge(const Agreement& other) { *this = {equal + other.equal, total + other.total}; }
    bool whole() const { return equal == total; }
    std::optional<double> share() const;
};

struct PairResult {
    PairState state = PairState::Pending;
    std::optional<ErrorSums> sums{};     ///< If both sides can be decoded.
    std::optional<OutputSums> output{};  ///< If the calibration has the layer too.
    Agreement codes{};                   ///< These three only with the same format on both sides.
    Agreement scales{};
    std::uint64_t scale_ulps = 0;
    bool markers_equal = true;
    double reference_squares = 0;  ///< Also of an identical pair, whose sums are zero.
    double expected_error = 0;     ///< The relative L2 that the formats of the two sides give on these weights.
    std::string note{};
    std::optional<std::uint32_t> true_rotation{};  ///< See Diagnosis.
};

/// An error may be this many times the expected one, which covers other tools' ways of choosing scales.
/// Quantizing twice at four bits gives some 1.25 times.
constexpr double kGradeAllowance = 1.2;

struct MetadataDifference {
    std::string key;
    std::optional<std::string> reference;
    std::optional<std::string> candidate;
};

struct Comparison {
    CheckpointPtr reference;
    CheckpointPtr candidate;
    std::shared_ptr<const Alignment> alignment;
    std::vector<PairResult> results;  ///< One per pair.
    std::vector<MetadataDifference> metadata;
    DeviceUse device;
    CalibrationPtr calibration{};  ///< For the reference; may be null.

    std::size_t count(PairState state) const;
    /// Of all the weights that were compared, taken as one vector. Nothing if there are none.
    std::optional<double> rel_l2() const;
    /// Whether every layer is identical or, given a tolerance, within that relative L2.
    bool agrees(std::optional<double> tolerance) const;
    /// Throws if a layer that differs holds codes in a layout that is not decoded, so that its error is unknown.
    void require_errors_known() const;
    /// One line that also says what could not be compared.
    std::string verdict() const;
};

/// From headers alone: pairs that need their data compared are Pending.
Comparison line_up(CheckpointPtr reference, CheckpointPtr candidate);

/// Settles the pending pairs.
Comparison compare(const Comparison& lined_up, const JobContext& context);

struct Comparisons {
    struct Candidate {
        Comparison comparison;
        std::optional<Error> failure{};  ///< It could not be read to its end, and some pairs are still pending.
    };
    std::vector<Candidate> candidates;
    DeviceUse device;
};

/// It is called from any of the job's threads.
using PairListener = std::function<void(std::size_t candidate, std::size_t pair, const PairResult&)>;
/// The same for several candidates of one reference, which is read only once. Only its own faults are thrown.
Comparisons compare_all(std::span<const Comparison> lined_up, const JobContext& context,
                        const PairListener& on_pair = {});

/// The error that is usual between two formats, from the table; 0 if both are dense or unknown.
double usual_error(const LayerPair& pair);

struct Diagnosis {
    std::string text{};
    /// If the candidate's int8 marker is all that is wrong: the group that its data is rotated in, or 0 for none.
    std::optional<std::uint32_t> true_rotation{};
};

/// For a layer far from its reference, the usual mistake whose undoing brings it back, if there is one.
Diagnosis diagnose(const LayerPair& given, double rel_l2);

}  // namespace ql
