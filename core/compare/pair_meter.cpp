#include "core/compare/pair_meter.h"

#include "core/compare/paired_rows.h"
#include "core/math/block_layout.h"

#include <algorithm>
#include <cstring>

namespace ql {
namespace {

template <class T>
std::uint64_t count_equal(const std::uint8_t* a, const std::uint8_t* b, std::size_t count) {
    if (count == 0 || std::memcmp(a, b, count * sizeof(T)) == 0) return count;
    std::uint64_t equal = 0;
    for (std::size_t i = 0; i < count; ++i)
        equal += std::memcmp(a + (i * sizeof(T)), b + (i * sizeof(T)), sizeof(T)) == 0 ? 1 : 0;
    return equal;
}

Agreement equal_elements(const std::uint8_t* a, const std::uint8_t* b, std::size_t bytes, unsigned bits) {
    if (bits == 16) return {count_equal<std::uint16_t>(a, b, bytes / 2), bytes / 2};
    if (bits == 32) return {count_equal<std::uint32_t>(a, b, bytes / 4), bytes / 4};
    if (bits == 64) return {count_equal<std::uint64_t>(a, b, bytes / 8), bytes / 8};
    return {count_equal<std::uint8_t>(a, b, bytes), bytes};
}

/// Takes the bits of two scales, which count up with the values.
void tally_scale(PairTally& tally, std::int64_t a, std::int64_t b) {
    tally.scales.merge({.equal = a == b ? 1U : 0U, .total = 1});
    tally.scale_ulps = std::max(tally.scale_ulps, static_cast<std::uint64_t>(std::abs(a - b)));
}

Agreement equal_codes(const Rows& a, const Rows& b, std::vector<std::uint8_t>& scratch) {
    if (a.encoding.bits >= 8 && !is_in_blocks(a.encoding.codec))
        return equal_elements(a.codes, b.codes, a.code_bytes(), a.encoding.bits);

    scratch.resize(2 * a.columns);
    std::uint8_t* unpacked_a = scratch.data();
    std::uint8_t* unpacked_b = scratch.data() + a.columns;
    Agreement agreement;
    for (std::size_t row = 0; row < a.rows; ++row) {
        unpack_codes(a.slice(row, 1), unpacked_a);
        unpack_codes(b.slice(row, 1), unpacked_b);
        agreement.merge(equal_elements(unpacked_a, unpacked_b, a.columns, 8));
    }
    return agreement;
}

/// A group's scale is the product of two stored numbers, so there is no distance in steps of one.
void tally_groups(PairTally& tally, const Rows& a, const Rows& b) {
    std::vector<std::pair<float, float>> groups;
    for_each_group(a, [&](float step, float offset) { groups.emplace_back(step, offset); });
    auto next = groups.begin();
    for_each_group(b, [&](float step, float offset) {
        tally.scales.merge({.equal = *next++ == std::pair(step, offset) ? 1U : 0U, .total = 1});
    });
}

/// Holds the stored codes and scales of the same rows against each other.
void tally_rows(PairTally& tally, const Rows& a, const Rows& b, bool first_rows, std::vector<std::uint8_t>& scratch) {
    const bool comparable = a.encoding.codec == b.encoding.codec && a.encoding.bits == b.encoding.bits &&
                            a.encoding.block == b.encoding.block && a.encoding.block_type == b.encoding.block_type;
    const bool same_levels =
        std::ranges::equal(a.encoding.levels, b.encoding.levels, {}, scalar::bits_of, scalar::bits_of);
    if (!comparable || !same_levels || a.encoding.rotation != b.encoding.rotation) tally.extras_differ = true;
    if (!comparable) return;

    if (is_in_blocks(a.encoding.codec) && same_bytes(a, b)) {
        const std::uint64_t groups = a.count() / layout_of(a.encoding.block_type).group;
        tally.codes.merge({a.count(), a.count()});
        tally.scales.merge({groups, groups});
        return;
    }
    if (is_in_blocks(a.encoding.codec)) tally_groups(tally, a, b);
    tally.codes.merge(equal_codes(a, b, scratch));
    for (std::size_t i = 0; i < a.row_scale_count(); ++i) {
        tally_scale(tally, scalar::bits_of(a.row_scales[i]), scalar::bits_of(b.row_scales[i]));
    }
    for (std::size_t i = 0; i < a.block_scale_count(); ++i) tally_scale(tally, a.block_scales[i], b.block_scales[i]);
    if (first_rows && has_tensor_scale(a.encoding.codec)) {
        tally_scale(tally, scalar::bits_of(a.encoding.tensor_scale), scalar::bits_of(b.encoding.tensor_scale));
    }
}

bool same_marker(const Layer& a, const Layer& b) {
    if (!a.marker || !b.marker) return !a.marker && !b.marker;
    return a.marker->same_as(*b.marker);
}

/// The squared error that the layer's format gives on these very values; 0 if Quantlens cannot write that format.
double squares_of_own_rounding(Workspace& space, const Layer& layer, const Rows& stored, const Rows& values) {
    const Layout& layout = layer.layout;
    const bool is_bare_cast = layout.scheme == Scheme::Plain && layer.stored.weight->dtype == DType::F8E4M3;
    const Format* format = is_bare_cast ? &fp8_cast_format() : layout.format;
    if (format == nullptr || format->dense() || values.columns % format->column_multiple != 0 ||
        values.columns > kMaxColumns)
        return 0;

    Encoding encoding = format->encoding_with(layout.encoding.rotation, ScaleMode::Standard);
    encoding.tensor_scale = stored.encoding.tensor_scale;
    const Rows dense = float_rows(space.decode(values, space.first_values), values.rows);
    const double squares = measured_sums(space.worker(), dense, encoding).error_squares;
    return std::isfinite(squares) ? squares : 0;
}

}  // namespace

PairMeter::PairMeter(const LayerPair& pair, const CalibrationPass& calibration)
    : pair_(pair),
      a_(pair.reference.first_layer()),
      b_(pair.candidate.first_layer()),
      calibration_(calibration),
      same_format_(a_.layout.name == b_.layout.name && a_.layout.encoding.block == b_.layout.encoding.block),
      decodable_(pair.reference.readable() && pair.candidate.readable() &&
                 pair.reference.rows() == pair.candidate.rows()),
      by_rows_(same_format_ && decodable_ && ((a_.layout.reads_as_stored && b_.layout.reads_as_stored) || !whole())) {}

void PairMeter::tally(PairTally& tally, Workspace& space, Slice band, std::uint64_t first, const Rows& reference,
                      const Rows& values) const {
    const std::uint64_t run = rows_per_run(reference.columns, calibration_.rows_together());
    Gauge gauge = calibration_.gauge();
    const auto tally_piece = [&](std::uint64_t first_row, const Rows& a, const Rows& b) {
        space.worker().compare(values.slice(first_row - first, a.rows), b, gauge);
        gauge.add_to(tally.errors);
        if (by_rows_) tally_rows(tally, a, b, first_row == 0, space.bytes);

        // A GPU takes several of the CPU's runs at once, and must judge them as the CPU would.
        for (std::size_t row = 0, count = 0; row < a.rows; row += count) {
            count = std::min(run - ((first_row + row - band.first) % run), a.rows - row);
            ErrorSums sums;
            for (const LayerErrors& errors : std::span(gauge.by_row).subspan(row, count)) sums.merge(errors.sums);
            tally.expected_squares += expected_squares(space, sums, a.slice(row, count), b.slice(row, count));
        }
    };
    for_each_piece(pair_.candidate, first, reference, space, tally_piece);
}

/// Outliers can raise a format's error to many times its usual one. So rows with too much are rounded anew, to see
/// whether the format is to blame or the file.
double PairMeter::expected_squares(Workspace& space, const ErrorSums& sums, const Rows& a, const Rows& b) const {
    const auto squares_at = [&](double error) { return error * error * sums.reference_squares; };
    const double usual = squares_at(usual_error(pair_));
    if (!(sums.error_squares > kGradeAllowance * kGradeAllowance * usual)) return usual;
    return std::max(usual, squares_of_own_rounding(space, b_, b, a) + squares_of_own_rounding(space, a_, a, b));
}

Agreement PairMeter::compare_tensors(Workspace& space, const Tensor* a, const Tensor* b) {
    if (a == nullptr || b == nullptr || a->dtype != b->dtype || a->shape != b->shape) {
        if (a != b) total_.extras_differ = true;
        return {};
    }
    constexpr std::uint64_t kPiece = std::uint64_t{1} << 19U;
    Agreement agreement;
    for (std::uint64_t at = 0; at < a->bytes(); at += kPiece) {
        space.check_stop();
        const std::size_t size = std::min(kPiece, a->bytes() - at);
        space.bytes.resize(2 * size);
        a->read(at, std::span(space.bytes).first(size));
        b->read(at, std::span(space.bytes).last(size));
        agreement.merge(equal_elements(space.bytes.data(), space.bytes.data() + size, size, info(a->dtype).bits));
    }
    return agreement;
}

/// What the rows did not bring: everything for a foreign layout, else extras such as input_scale.
void PairMeter::compare_stored(Workspace& space) {
    if (!by_rows_) total_.codes = compare_tensors(space, a_.stored.weight, b_.stored.weight);
    for (const Role role : all_roles()) {
        const bool activation_scale = traits_of(role).scales_activations;
        if (role == Role::Marker || (by_rows_ && !activation_scale)) continue;
        const Agreement agreement = compare_tensors(space, a_.stored.companion(role), b_.stored.companion(role));
        if (!activation_scale) total_.scales.merge(agreement);
        else if (!agreement.whole()) total_.extras_differ = true;
    }
}

PairResult PairMeter::finish(Workspace& space) {
    if (same_format_ && whole()) compare_stored(space);

    const ErrorSums& sums = total_.errors.sums;
    PairResult result{.state = PairState::Differs,
                      .codes = total_.codes,
                      .scales = total_.scales,
                      .scale_ulps = total_.scale_ulps,
                      .markers_equal = same_marker(a_, b_),
                      .reference_squares = sums.reference_squares};
    const bool same_data = same_format_ && total_.codes.whole() && total_.scales.whole() && !total_.extras_differ;
    if (same_data && result.markers_equal) {
        result.state = PairState::Identical;
        // Equal bytes have no error, even where they are NaN or cannot be decoded.
        result.sums = ErrorSums();
        if (calibration_.has_layer()) result.output = OutputSums();
        return result;
    }

    if (decodable_) result.sums = sums;
    if (sums.reference_squares > 0) result.expected_error = std::sqrt(total_.expected_squares / sums.reference_squares);
    result.output = total_.errors.output;
    explain(result, same_data);
    return result;
}

void PairMeter::explain(PairResult& result, bool same_data) const {
    if (!result.sums) {
        const Layout& unreadable = a_.layout.readable() ? b_.layout : a_.layout;
        result.note =
            "not decoded: " + (unreadable.problem.empty() ? "its dtype has no real values" : unreadable.problem);
    } else if (!result.sums->finite()) {
        result.note = "holds NaN or infinity";
    } else if (result.sums->error_squares == 0) {
        result.note = same_data ? "only the markers differ" : "the same values, stored another way";
    } else if (result.sums->rel_l2() > (2 * result.expected_error) + 0.02) {
        Diagnosis diagnosis = diagnose(pair_, result.sums->rel_l2());
        result.note = std::move(diagnosis.text);
        result.true_rotation = diagnosis.true_rotation;
    } else {
        result.note = a_.layout.assumption.empty() ? b_.layout.assumption : a_.layout.assumption;
    }
}

}  // namespace ql
