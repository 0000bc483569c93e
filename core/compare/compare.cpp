#include "core/compare/compare.h"

#include "core/math/packing.h"
#include "core/runtime/task_list.h"

#include <algorithm>
#include <atomic>
#include <deque>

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

void tally_scale(PairResult& result, std::int64_t a, std::int64_t b) {
    result.scales.merge({a == b ? 1U : 0U, 1});
    result.scale_ulps = std::max(result.scale_ulps, static_cast<std::uint64_t>(std::abs(a - b)));
}

void tally_rows(PairResult& result, const Rows& a, const Rows& b, std::vector<std::uint8_t>& scratch) {
    if (a.encoding.bits >= 8) {
        result.codes.merge(equal_elements(a.codes, b.codes, a.code_bytes(), a.encoding.bits));
    } else {
        scratch.resize(2 * a.columns);
        for (std::size_t row = 0; row < a.rows; ++row) {
            unpack_row(a.encoding, a.slice(row, 1).codes, a.columns, scratch.data());
            unpack_row(b.encoding, b.slice(row, 1).codes, a.columns, scratch.data() + a.columns);
            result.codes.merge(equal_elements(scratch.data(), scratch.data() + a.columns, a.columns, 8));
        }
    }
    for (std::size_t i = 0; i < a.row_scale_count(); ++i)
        tally_scale(result, scalar::bits_of(a.row_scales[i]), scalar::bits_of(b.row_scales[i]));
    for (std::size_t i = 0; i < a.block_scale_count(); ++i) tally_scale(result, a.block_scales[i], b.block_scales[i]);
}

/// A layer that cannot be understood has only its stored shape, which says nothing against a logical one.
bool shapes_differ(const LayerPair& pair) {
    const bool comparable =
        pair.reference.first_layer().layout.problem.empty() == pair.candidate.first_layer().layout.problem.empty();
    return pair.reference.shape() != pair.candidate.shape() &&
           (comparable || (pair.reference.readable() && pair.candidate.readable()));
}

bool same_marker(const Layer& a, const Layer& b) {
    return a.marker && b.marker ? a.marker->same_as(*b.marker) : !a.marker && !b.marker;
}

/// Compares one pair: by value where both sides decode, and by stored bytes where the formats agree.
class PairMeter {
public:
    PairMeter(const LayerPair& pair, PairResult& result, std::function<void()> on_done)
        : pair_(pair),
          a_(pair.reference.first_layer()),
          b_(pair.candidate.first_layer()),
          result_(result),
          on_done_(std::move(on_done)),
          same_format_(a_.layout.name == b_.layout.name && a_.layout.encoding.block == b_.layout.encoding.block),
          decodable_(pair.reference.readable() && pair.candidate.readable() &&
                     pair.reference.rows() == pair.candidate.rows()),
          by_rows_(same_format_ && decodable_ &&
                   ((a_.layout.reads_as_stored && b_.layout.reads_as_stored) || !whole())) {}

    const Tensor* weight() const { return a_.stored.weight; }

    void schedule(TaskList& tasks) {
        const auto bands =
            decodable_ ? bands_of(pair_.reference.rows(), pair_.reference.columns()) : std::vector<RowRange>();
        parts_.resize(bands.size() + 1);
        pending_ = parts_.size();
        tasks.add_bands(a_, bands, [this](Workspace& space, std::size_t index, RowRange band) {
            compare_band(space, band, parts_[index]);
            finish_part();
        });
        tasks.add(a_.name, 0, [this](Workspace& space) {
            if (same_format_ && whole()) compare_stored(space, parts_.back());
            finish_part();
        });
    }

private:
    bool whole() const { return pair_.reference.whole() && pair_.candidate.whole(); }

    void compare_band(Workspace& space, RowRange band, PairResult& part) {
        part.sums.emplace();
        for (const RowRange run : space.runs_of(band, pair_.reference.columns())) {
            for (std::uint64_t first = run.first; first < run.end();) {
                space.check_stop();
                const auto count = std::min(
                    {run.end() - first, pair_.reference.rows_together(first), pair_.candidate.rows_together(first)});
                const Rows a = pair_.reference.read(first, count, space.source);
                const Rows b = pair_.candidate.read(first, count, space.other);
                part.sums->merge(space.exact_if_needed(space.worker().compare(a, b, nullptr), a, b));
                const bool alike = a.encoding.codec == b.encoding.codec && a.encoding.bits == b.encoding.bits &&
                                   a.encoding.block == b.encoding.block;
                if (by_rows_ && alike) tally_rows(part, a, b, space.bytes);
                const bool same_levels =
                    std::ranges::equal(a.encoding.levels, b.encoding.levels, {}, scalar::bits_of, scalar::bits_of);
                if (by_rows_ && (!alike || !same_levels || a.encoding.rotation != b.encoding.rotation))
                    extras_differ_ = true;
                if (by_rows_ && alike && first == 0 && has_tensor_scale(a.encoding.codec)) {
                    tally_scale(part, scalar::bits_of(a.encoding.tensor_scale),
                                scalar::bits_of(b.encoding.tensor_scale));
                }
                first += count;
            }
        }
    }

    Agreement compare_tensors(Workspace& space, const Tensor* a, const Tensor* b) {
        if (a == nullptr || b == nullptr || a->dtype != b->dtype || a->shape != b->shape) {
            if (a != b) extras_differ_ = true;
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
    void compare_stored(Workspace& space, PairResult& part) {
        if (!by_rows_) part.codes = compare_tensors(space, a_.stored.weight, b_.stored.weight);
        for (const Role role : all_roles()) {
            const bool activation_scale = traits_of(role).scales_activations;
            if (role == Role::Marker || (by_rows_ && !activation_scale)) continue;
            const Agreement agreement = compare_tensors(space, a_.stored.companion(role), b_.stored.companion(role));
            if (!activation_scale) part.scales.merge(agreement);
            else if (!agreement.whole()) extras_differ_ = true;
        }
    }

    void finish_part() {
        if (--pending_ > 0) return;
        PairResult total;
        if (decodable_) total.sums.emplace();
        for (const PairResult& part : parts_) {
            if (total.sums && part.sums) total.sums->merge(*part.sums);
            total.codes.merge(part.codes);
            total.scales.merge(part.scales);
            total.scale_ulps = std::max(total.scale_ulps, part.scale_ulps);
        }
        total.markers_equal = same_marker(a_, b_);
        const bool same_data = same_format_ && total.codes.whole() && total.scales.whole() && !extras_differ_;
        total.state = same_data && total.markers_equal ? PairState::Identical : PairState::Differs;
        // Equal bytes are equal even where they are NaN.
        if (total.state == PairState::Identical) total.sums = ErrorSums();
        else total.note = note_for(total, same_data);
        result_ = std::move(total);
        on_done_();
    }

    std::string note_for(const PairResult& total, bool same_data) const {
        if (!total.sums) {
            const Layout& unreadable = a_.layout.readable() ? b_.layout : a_.layout;
            return "not decoded: " + (unreadable.problem.empty() ? "its dtype has no real values" : unreadable.problem);
        }
        if (!total.sums->finite()) return "holds NaN or infinity";
        if (total.sums->error_squares == 0)
            return same_data ? "only the markers differ" : "the same values, stored another way";
        if (total.sums->rel_l2() > (2 * usual_error(pair_)) + 0.02) return diagnose(pair_, total.sums->rel_l2());
        return a_.layout.assumption.empty() ? b_.layout.assumption : a_.layout.assumption;
    }

    const LayerPair& pair_;
    const Layer& a_;
    const Layer& b_;
    PairResult& result_;
    std::function<void()> on_done_;
    bool same_format_;
    bool decodable_;
    bool by_rows_;
    std::vector<PairResult> parts_;
    std::atomic<std::size_t> pending_{0};
    std::atomic<bool> extras_differ_{false};
};

std::vector<MetadataDifference> metadata_differences(const Metadata& reference, const Metadata& candidate) {
    std::map<std::string, MetadataDifference> all;
    for (const auto& [key, value] : reference) all[key].reference = value;
    for (const auto& [key, value] : candidate) all[key].candidate = value;
    std::vector<MetadataDifference> differences;
    for (auto& [key, entry] : all) {
        // The markers in the header are compared layer by layer.
        if (key != kMarkerHeaderKey && entry.reference != entry.candidate)
            differences.push_back({key, std::move(entry.reference), std::move(entry.candidate)});
    }
    return differences;
}

}  // namespace

Comparison line_up(const CheckpointPtr& reference, const CheckpointPtr& candidate) {
    Comparison comparison{reference,
                          candidate,
                          std::make_shared<const Alignment>(align(*reference, *candidate)),
                          {},
                          metadata_differences(reference->metadata(), candidate->metadata()),
                          {}};
    for (const LayerPair& pair : comparison.alignment->pairs) {
        PairResult& result = comparison.results.emplace_back();
        if (pair.candidate.empty()) result.state = PairState::OnlyReference;
        else if (pair.reference.empty()) result.state = PairState::OnlyCandidate;
        else if (shapes_differ(pair)) result.state = PairState::ShapeDiffers;
        if (result.state == PairState::ShapeDiffers)
            result.note =
                fmt::format("{} against {}", shape_text(pair.reference.shape()), shape_text(pair.candidate.shape()));
    }
    return comparison;
}

Comparison compare(const Comparison& lined_up, const JobContext& context,
                   const std::function<void(std::size_t, const PairResult&)>& on_pair) {
    const auto require_intact = [&] {
        lined_up.reference->require_intact();
        lined_up.candidate->require_intact();
    };
    require_intact();
    return run_on_device(context, [&](const JobContext& on_device) {
        Comparison comparison = lined_up;
        std::deque<PairMeter> meters;
        std::vector<PairMeter*> order;
        for (std::size_t i = 0; i < comparison.results.size(); ++i) {
            if (comparison.results[i].state != PairState::Pending) continue;
            order.push_back(&meters.emplace_back(comparison.alignment->pairs[i], comparison.results[i], [&, i] {
                if (on_pair) on_pair(i, comparison.results[i]);
            }));
        }
        std::ranges::stable_sort(order, earlier_in_file, &PairMeter::weight);
        TaskList tasks(on_device, "Comparing");
        for (PairMeter* meter : order) meter->schedule(tasks);
        tasks.run();
        require_intact();
        return comparison;
    });
}

}  // namespace ql
