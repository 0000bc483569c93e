#include "core/compare/grade.h"

#include "core/base/regex.h"
#include "core/base/units.h"
#include "core/checkpoint/names.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <tuple>

namespace ql {
namespace {

/// The most that a cast between dense types changes a value.
constexpr double kCastError = 0x1p-8;
constexpr std::uint64_t kFewWeights = 4096;
/// No format's rounding does this much, but for the 2-bit ones.
constexpr double kRuinedMatrix = 0.3;
/// Training can move a small bias by much of its size.
constexpr double kRuinedVector = 0.9;

Grade grade_of_values(const LayerPair& pair, const PairResult& result) {
    // Whether such a layer works is for the checks to say.
    if (!result.sums || !std::isfinite(result.reference_squares)) return Grade::Worse;
    if (!result.sums->finite()) return Grade::Broken;

    const auto is_calibrated = [](const LayerView& view) {
        return view.first_layer().rounding == Rounding::Calibrated;
    };
    const bool may_rise = is_calibrated(pair.reference) || is_calibrated(pair.candidate);
    // The error of a few values strays far from that of many.
    const bool is_small = element_count(pair.reference.shape()) < kFewWeights;
    const double factor = may_rise || is_small ? kCalibratedAllowance : kGradeAllowance;
    const double allowed = std::hypot(factor * result.expected_error, kCastError);
    const double ruined = pair.reference.shape().size() >= 2 ? kRuinedMatrix : std::max(kRuinedVector, allowed);

    const double error = result.sums->rel_l2();
    // A scale that is wrong for the whole tensor spoils rounding anew just as much, so that excuses no ruin.
    if (error > std::max(ruined, kCalibratedAllowance * usual_error(pair))) return Grade::Broken;
    return error > allowed ? Grade::Worse : Grade::Expected;
}

/// Patterns that match these int8 layers and no other, few enough to be typed where whole roles are affected.
std::vector<std::string> patterns_for(const std::vector<std::string>& layers, const Checkpoint& file) {
    const auto role_pattern = [](const std::string& name) {
        const auto parts = block_name(name);
        if (!parts) return literal_pattern(name);
        const std::string_view start = std::string_view(name).substr(0, parts->block.data() - name.data());
        return literal_pattern(start) + R"(\d+\.)" + literal_pattern(parts->role);
    };
    const std::set<std::string> wanted(layers.begin(), layers.end());
    std::set<std::string> mixed_roles;
    for (const Layer& layer : file.layers()) {
        const bool is_int8 = layer.layout.quantized && layer.layout.encoding.codec == Codec::Int8;
        if (is_int8 && !wanted.contains(layer.name)) mixed_roles.insert(role_pattern(layer.name));
    }
    if (mixed_roles.empty()) return {"."};

    std::set<std::string> patterns;
    for (const std::string& name : layers) {
        const std::string role = role_pattern(name);
        patterns.insert("^" + (mixed_roles.contains(role) ? literal_pattern(name) : role) + "$");
    }
    return {patterns.begin(), patterns.end()};
}

using LayersByRotation = std::map<std::uint32_t, std::vector<std::string>>;

class Grader {
public:
    explicit Grader(const Comparison& comparison)
        : comparison_(comparison),
          of_reference_(check_headers(*comparison.reference)),
          of_candidate_(check_headers(*comparison.candidate)) {
        for (std::size_t i = 0; i < comparison.results.size(); ++i) grades_.push_back(grade_of(i));
    }

    Assessment assessment() const {
        Assessment result{.worst_pair = worst_pair()};
        if (result.worst_pair && !comparison_.rel_l2() && comparison_.count(PairState::Identical) == 0 &&
            comparison_.count(PairState::Differs) == 0) {
            return {Grade::Broken,
                    "It has no layer in common with the original, by name and shape, so it is another model.",
                    result.worst_pair};
        }

        if (const auto worst = result.worst_pair) {
            result.grade = grades_[*worst];
            if (result.grade >= Grade::Worse) result.cause = cause_in(*worst);
        }
        const LayersByRotation by_rotation = layers_by_true_rotation();
        result.mending = marker_mending(by_rotation);

        if (const std::vector<const Finding*> faults = own_faults(); !faults.empty()) {
            result.grade = Grade::Broken;
            result.cause = faults.front()->message;
            if (const auto place = first_pair_of(*faults.front())) result.worst_pair = place;
            if (!result.mending && std::ranges::any_of(faults, &Finding::repairable)) result.mending.emplace();
        }
        if (by_rotation.size() > 1)
            result.cause +=
                " A repair mends one size of rotation group, and this file has several, so compare its result again.";
        return result;
    }

private:
    const LayerPair& pair_at(std::size_t index) const { return comparison_.alignment->pairs[index]; }

    Grade grade_of(std::size_t index) const {
        const LayerPair& pair = pair_at(index);
        const PairResult& result = comparison_.results[index];
        if (result.state == PairState::Identical) return Grade::Identical;
        // Conversions add and drop these two kinds of flag on purpose.
        if (is_attention_config(pair.name) || is_legacy_flag(pair.name)) return Grade::Expected;

        switch (result.state) {
            case PairState::Differs: return grade_of_values(pair, result);
            case PairState::OnlyCandidate: return Grade::Expected;
            case PairState::OnlyReference:
                // The download of a model seldom has the VAE and the text encoders of an all-in-one file.
                if (!of_reference_.detected.scope.contains(pair.name)) return Grade::Expected;
                return of_candidate_.verdict() == Verdict::Loads ? Grade::Worse : Grade::Broken;
            case PairState::Pending:
            case PairState::Identical:
            case PairState::ShapeDiffers: break;
        }
        return Grade::Broken;
    }

    std::optional<std::size_t> worst_pair() const {
        const auto gravity = [&](std::size_t index) {
            const std::optional<ErrorSums>& sums = comparison_.results[index].sums;
            const double error = !sums ? 0 : sums->rel_l2();
            return std::tuple(grades_[index], std::isnan(error) ? std::numeric_limits<double>::infinity() : error);
        };
        std::optional<std::size_t> worst;
        for (std::size_t i = 0; i < grades_.size(); ++i) {
            if (grades_[i] != Grade::Identical && (!worst || gravity(i) > gravity(*worst))) worst = i;
        }
        return worst;
    }

    std::string fault_of(std::size_t index) const {
        const PairResult& result = comparison_.results[index];
        if (result.state == PairState::OnlyReference) return "is missing";
        if (result.state == PairState::ShapeDiffers) return "has another shape: " + result.note;
        if (!result.sums) return "differs, and is " + result.note;
        if (!std::isfinite(result.reference_squares)) return "holds NaN or infinity in the original itself";
        if (!result.sums->finite()) return result.note;
        if (result.sums->candidate_squares() <= 1e-6 * result.sums->reference_squares)
            return "holds only zeros, as after a download that was cut short";

        std::string text = "has an error of " + percent_text(result.sums->rel_l2());
        if (result.expected_error > 0)
            text += fmt::format(" where its format gives {}", percent_text(result.expected_error));
        if (grades_[index] == Grade::Broken) return result.note.empty() ? text : text + "; " + result.note;
        return text + (result.expected_error > 0
                           ? "; it may have been quantized twice, come from another version, have a LoRA merged, or be "
                             "rounded "
                             "by a calibration"
                           : "; it may be from another version, have a LoRA merged, or have been quantized before");
    }

    std::string cause_in(std::size_t index) const {
        const auto alike = static_cast<std::size_t>(std::ranges::count(grades_, grades_[index])) - 1;
        const std::string others = alike == 0 ? ""
                                              : fmt::format(" {} {} this grade too.", counted(alike, "other layer"),
                                                            alike == 1 ? "has" : "have");
        return fmt::format("Layer {} {}.{}", shortened(pair_at(index).name, 200), fault_of(index), others);
    }

    /// The errors that the reference has too say nothing about how the candidate was made.
    std::vector<const Finding*> own_faults() const {
        std::vector<const Finding*> faults;
        for (const Finding& finding : of_candidate_.findings) {
            const auto is_as_bad = [&](const Finding& own) {
                return own.rule == finding.rule && own.severity == Severity::Error &&
                       own.layers.size() >= finding.layers.size();
            };
            if (finding.severity == Severity::Error && std::ranges::none_of(of_reference_.findings, is_as_bad))
                faults.push_back(&finding);
        }
        return faults;
    }

    std::optional<std::size_t> first_pair_of(const Finding& finding) const {
        for (std::size_t i = 0; i < grades_.size() && !finding.layers.empty(); ++i) {
            const LayerPair& pair = pair_at(i);
            if (!pair.candidate.empty() && pair.candidate.first_layer().name == finding.layers.front()) return i;
        }
        return std::nullopt;
    }

    LayersByRotation layers_by_true_rotation() const {
        LayersByRotation by_rotation;
        for (std::size_t i = 0; i < grades_.size(); ++i) {
            if (const auto rotation = comparison_.results[i].true_rotation)
                by_rotation[*rotation].push_back(pair_at(i).candidate.first_layer().name);
        }
        return by_rotation;
    }

    /// One repair takes one assumption, so it is the one that mends most layers.
    std::optional<Mending> marker_mending(const LayersByRotation& by_rotation) const {
        if (by_rotation.empty()) return std::nullopt;
        const auto& [rotation, layers] =
            *std::ranges::max_element(by_rotation, {}, [](const auto& entry) { return entry.second.size(); });
        const Format& format = format_named(rotation == 0 ? "int8-rowwise" : "int8-convrot");
        return Mending{{&format, rotation}, patterns_for(layers, *comparison_.candidate)};
    }

    const Comparison& comparison_;
    CheckReport of_reference_;
    CheckReport of_candidate_;
    std::vector<Grade> grades_;  ///< One for each pair.
};

}  // namespace

std::string_view grade_name(Grade grade) {
    switch (grade) {
        case Grade::Identical: return "identical";
        case Grade::Expected: return "expected";
        case Grade::Worse: return "worse";
        case Grade::Broken: break;
    }
    return "broken";
}

Assessment assess(const Comparison& comparison) { return Grader(comparison).assessment(); }

}  // namespace ql
