#pragma once

#include "core/calibration/calibration_pass.h"
#include "core/compare/compare.h"
#include "core/runtime/workspace.h"

namespace ql {

/// What some rows or tensors of a pair have shown.
struct PairTally {
    LayerErrors errors;
    double expected_squares = 0;  ///< What the formats of the two sides account for of the squared error.
    Agreement codes;
    Agreement scales;
    std::uint64_t scale_ulps = 0;  ///< The greatest distance between two scales, in steps of their last bit.
    bool extras_differ = false;    ///< A rotation, a codebook or an activation scale.

    void merge(const PairTally& other) {
        errors.merge(other.errors);
        expected_squares += other.expected_squares;
        codes.merge(other.codes);
        scales.merge(other.scales);
        scale_ulps = std::max(scale_ulps, other.scale_ulps);
        extras_differ = extras_differ || other.extras_differ;
    }
};

/// Compares one pair: by value where both sides decode, and by stored bytes where the formats agree.
/// It is handed the reference's rows, which other candidates may need too.
class PairMeter {
public:
    PairMeter(const LayerPair& pair, const CalibrationPass& calibration);

    /// Otherwise it wants no rows.
    bool is_decodable() const { return decodable_; }
    /// Reads the candidate's side of the reference's rows from `first` on, which lie in that band. `values` are
    /// those rows, perhaps decoded. Any thread may call it.
    void tally(PairTally& tally, Workspace& space, Slice band, std::uint64_t first, const Rows& reference,
               const Rows& values) const;
    /// In the order of the rows.
    void merge(const PairTally& band) { total_.merge(band); }
    PairResult finish(Workspace& space);

private:
    bool whole() const { return pair_.reference.whole() && pair_.candidate.whole(); }
    double expected_squares(Workspace& space, const ErrorSums& sums, const Rows& a, const Rows& b) const;
    Agreement compare_tensors(Workspace& space, const Tensor* a, const Tensor* b);
    void compare_stored(Workspace& space);
    void explain(PairResult& result, bool same_data) const;

    const LayerPair& pair_;
    const Layer& a_;
    const Layer& b_;
    const CalibrationPass& calibration_;
    bool same_format_;
    bool decodable_;
    bool by_rows_;  ///< Whether the rows that are read for their values also bring the stored codes and scales.
    PairTally total_;
};

}  // namespace ql
