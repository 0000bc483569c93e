#include "core/compare/compare.h"

#include "core/calibration/calibration_pass.h"
#include "core/compare/paired_rows.h"
#include "core/math/block_layout.h"
#include "core/runtime/task_list.h"
#include "core/source/comfyui_names.h"

#include <algorithm>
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

/// What some rows or tensors of a pair have shown.
struct PairTally {
    LayerErrors errors;
    Agreement codes;
    Agreement scales;
    std::uint64_t scale_ulps = 0;  ///< The greatest distance between two scales, in steps of their last bit.
    bool extras_differ = false;    ///< A rotation, a codebook or an activation scale.

    void merge(const PairTally& other) {
        errors.merge(other.errors);
        codes.merge(other.codes);
        scales.merge(other.scales);
        scale_ulps = std::max(scale_ulps, other.scale_ulps);
        extras_differ = extras_differ || other.extras_differ;
    }
};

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

/// A layer that cannot be understood has only its stored shape, which says nothing against a logical one.
bool shapes_differ(const LayerPair& pair) {
    const bool comparable =
        pair.reference.first_layer().layout.problem.empty() == pair.candidate.first_layer().layout.problem.empty();
    return pair.reference.shape() != pair.candidate.shape() &&
           (comparable || (pair.reference.readable() && pair.candidate.readable()));
}

bool same_marker(const Layer& a, const Layer& b) {
    if (!a.marker || !b.marker) return !a.marker && !b.marker;
    return a.marker->same_as(*b.marker);
}

/// Compares one pair: by value where both sides decode, and by stored bytes where the formats agree.
class PairMeter {
public:
    PairMeter(const LayerPair& pair, const CalibrationPtr& calibration, PairResult& result,
              std::function<void()> on_done)
        : pair_(pair),
          a_(pair.reference.first_layer()),
          b_(pair.candidate.first_layer()),
          result_(result),
          on_done_(std::move(on_done)),
          same_format_(a_.layout.name == b_.layout.name && a_.layout.encoding.block == b_.layout.encoding.block),
          decodable_(pair.reference.readable() && pair.candidate.readable() &&
                     pair.reference.rows() == pair.candidate.rows()),
          by_rows_(same_format_ && decodable_ &&
                   ((a_.layout.reads_as_stored && b_.layout.reads_as_stored) || !whole())),
          calibration_(calibration, a_) {}

    void schedule(TaskList& tasks) {
        const LayerView& view = pair_.reference;
        Stage stage = decodable_ ? stage_over(a_, bands_of(view.rows(), view.columns())) : Stage{.item = a_.name};
        if (decodable_) calibration_.schedule_before(stage, tasks, {});
        stage.finish = std::bind_front(&PairMeter::finish, this);
        tasks.add(std::move(stage), std::bind_front(&PairMeter::compare_band, this),
                  [this](const PairTally& band) { total_.merge(band); });
    }

private:
    bool whole() const { return pair_.reference.whole() && pair_.candidate.whole(); }

    PairTally compare_band(Workspace& space, Slice band) const {
        PairTally tally;
        const auto tally_run = [&](std::uint64_t first_row, const Rows& a, const Rows& b) {
            const ErrorSums quick_sums = space.worker().compare(a, b, nullptr);
            tally.errors.merge({space.exact_if_needed(quick_sums, a, b), calibration_.weigh(space, a, b)});
            if (by_rows_) tally_rows(tally, a, b, first_row == 0, space.bytes);
        };
        for_each_run(pair_, band, space, tally_run, calibration_.rows_together());
        return tally;
    }

    Agreement compare_tensors(Workspace& space, const Tensor* a, const Tensor* b) {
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
    void compare_stored(Workspace& space) {
        if (!by_rows_) total_.codes = compare_tensors(space, a_.stored.weight, b_.stored.weight);
        for (const Role role : all_roles()) {
            const bool activation_scale = traits_of(role).scales_activations;
            if (role == Role::Marker || (by_rows_ && !activation_scale)) continue;
            const Agreement agreement = compare_tensors(space, a_.stored.companion(role), b_.stored.companion(role));
            if (!activation_scale) total_.scales.merge(agreement);
            else if (!agreement.whole()) total_.extras_differ = true;
        }
    }

    void finish(Workspace& space) {
        calibration_.release();
        if (same_format_ && whole()) compare_stored(space);

        PairResult result{.state = PairState::Differs,
                          .codes = total_.codes,
                          .scales = total_.scales,
                          .scale_ulps = total_.scale_ulps,
                          .markers_equal = same_marker(a_, b_)};
        const bool same_data = same_format_ && total_.codes.whole() && total_.scales.whole() && !total_.extras_differ;
        if (same_data && result.markers_equal) {
            result.state = PairState::Identical;
            // Equal bytes have no error, even where they are NaN or cannot be decoded.
            result.sums = ErrorSums();
            if (calibration_.has_layer()) result.output = OutputSums();
        } else {
            if (decodable_) result.sums = total_.errors.sums;
            result.output = total_.errors.output;
            result.note = note_for(result, same_data);
        }
        result_ = std::move(result);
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

        const bool beyond_rounding = total.sums->rel_l2() > (2 * usual_error(pair_)) + 0.02;
        if (beyond_rounding) return diagnose(pair_, total.sums->rel_l2());
        return a_.layout.assumption.empty() ? b_.layout.assumption : a_.layout.assumption;
    }

    const LayerPair& pair_;
    const Layer& a_;
    const Layer& b_;
    PairResult& result_;
    std::function<void()> on_done_;
    bool same_format_;
    bool decodable_;
    bool by_rows_;  ///< Whether the rows that are read for their values also bring the stored codes and scales.
    CalibrationPass calibration_;
    PairTally total_;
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

/// If just one side has the names of diffusers, it gets ComfyUI's. The result is a note on that.
std::optional<std::string> rename_diffusers_twin(CheckpointPtr& reference, CheckpointPtr& candidate) {
    const Detection first = detect_family(*reference);
    const Detection second = detect_family(*candidate);
    const bool renames_first = static_cast<bool>(diffusers_model_in(*reference, first));
    if (renames_first == static_cast<bool>(diffusers_model_in(*candidate, second))) return std::nullopt;
    if ((renames_first ? second : first).family == nullptr) return std::nullopt;

    CheckpointPtr& twin = renames_first ? reference : candidate;
    try {
        twin = with_comfyui_names(twin);
    } catch (const Error& error) {
        return fmt::format("the names of diffusers could not be lined up: {}", error.what());
    }
    return fmt::format("{} has the names of diffusers, and is compared under ComfyUI's", twin->name());
}

}  // namespace

Comparison line_up(CheckpointPtr reference, CheckpointPtr candidate) {
    const std::optional<std::string> renaming = rename_diffusers_twin(reference, candidate);
    Alignment alignment = align(*reference, *candidate);
    if (renaming) alignment.notes.insert(alignment.notes.begin(), *renaming);
    Comparison comparison{reference,
                          candidate,
                          std::make_shared<const Alignment>(std::move(alignment)),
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
        if (lined_up.calibration) lined_up.calibration->file().require_unchanged();
    };
    require_intact();
    return run_on_device(context, [&](const JobContext& on_device) {
        Comparison comparison = lined_up;
        const std::vector<LayerPair>& pairs = comparison.alignment->pairs;
        std::vector<std::size_t> pending;
        for (std::size_t i = 0; i < pairs.size(); ++i) {
            if (comparison.results[i].state == PairState::Pending) pending.push_back(i);
        }
        const auto weight_of = [&](std::size_t i) { return pairs[i].reference.first_layer().stored.weight; };
        std::ranges::stable_sort(pending, earlier_in_file, weight_of);

        std::deque<PairMeter> meters;
        TaskList tasks(on_device, "Comparing");
        for (const std::size_t i : pending) {
            const auto announce = [&, i] {
                if (on_pair) on_pair(i, comparison.results[i]);
            };
            meters.emplace_back(pairs[i], comparison.calibration, comparison.results[i], announce).schedule(tasks);
        }
        tasks.run();
        require_intact();
        return comparison;
    });
}

}  // namespace ql
