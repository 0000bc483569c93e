#include "core/compare/compare.h"

#include "core/compare/pair_meter.h"
#include "core/compare/paired_rows.h"
#include "core/runtime/task_list.h"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

namespace ql {
namespace {

/// The comparisons of one job. A candidate that fails drops out, and the others go on.
class Contestants {
public:
    Contestants(std::span<const Comparison> lined_up, const PairListener& on_pair) : on_pair_(on_pair) {
        for (const Comparison& comparison : lined_up) outcome_.candidates.push_back({comparison});
    }

    const Comparison& comparison(std::size_t candidate) const { return outcome_.candidates[candidate].comparison; }

    /// A failure of the work is put down to that candidate.
    void attempt(std::size_t candidate, const std::function<void()>& work) {
        if (has_failed(candidate)) return;
        try {
            work();
        } catch (const Error& error) {
            if (error.code() == ErrorCode::Cancelled || error.code() == ErrorCode::Device) throw;
            const std::scoped_lock lock(mutex_);
            outcome_.candidates[candidate].failure = error;
        }
    }

    void settle(std::size_t candidate, std::size_t pair, PairResult result) {
        PairResult& place = outcome_.candidates[candidate].comparison.results[pair];
        place = std::move(result);
        if (on_pair_) on_pair_(candidate, pair, place);
    }

    void require_intact() {
        for (std::size_t candidate = 0; candidate < outcome_.candidates.size(); ++candidate) {
            const Comparison& own = comparison(candidate);
            own.reference->require_intact();
            attempt(candidate, [&] { own.candidate->require_intact(); });
            if (own.calibration) own.calibration->file().require_unchanged();
        }
    }

    bool has_failed(std::size_t candidate) {
        const std::scoped_lock lock(mutex_);
        return outcome_.candidates[candidate].failure.has_value();
    }

    Comparisons take_outcome() { return std::move(outcome_); }

private:
    Comparisons outcome_;
    const PairListener& on_pair_;
    std::mutex mutex_;  ///< For the failures.
};

/// Reads some rows of the reference once, for all the candidates that have them.
class SharedReading {
public:
    SharedReading(Contestants& contestants, const LayerView& view, const CalibrationPtr& calibration)
        : contestants_(contestants), view_(view), calibration_(calibration, view.first_layer()) {}

    const Tensor* weight() const { return view_.first_layer().stored.weight; }

    void add(std::size_t candidate, std::size_t pair) {
        members_.push_back(
            {candidate, pair, PairMeter(contestants_.comparison(candidate).alignment->pairs[pair], calibration_)});
    }

    void schedule(TaskList& tasks) {
        const Layer& layer = view_.first_layer();
        const bool is_read = std::ranges::any_of(members_, &PairMeter::is_decodable, &Member::meter);
        Stage stage = is_read ? stage_over(layer, bands_of(view_.rows(), view_.columns())) : Stage{.item = layer.name};
        stage.suits_gpu = true;
        if (is_read) calibration_.schedule_before(stage, tasks, {});
        stage.finish = std::bind_front(&SharedReading::finish, this);
        tasks.add(std::move(stage), std::bind_front(&SharedReading::compare_band, this),
                  [this](const std::vector<PairTally>& band) {
                      for (std::size_t m = 0; m < members_.size(); ++m) members_[m].meter.merge(band[m]);
                  });
    }

private:
    struct Member {
        std::size_t candidate;
        std::size_t pair;
        PairMeter meter;
    };

    std::vector<PairTally> compare_band(Workspace& space, Slice band) const {
        std::vector<PairTally> tallies(members_.size());
        const auto has_failed = [&](const Member& member) { return contestants_.has_failed(member.candidate); };
        if (std::ranges::all_of(members_, has_failed)) return tallies;

        const auto tally_run = [&](std::uint64_t first, const Rows& reference) {
            const Rows values =
                members_.size() > 1 ? float_rows(space.decode(reference, space.target), reference.rows) : reference;
            for (std::size_t m = 0; m < members_.size(); ++m) {
                const Member& member = members_[m];
                if (!member.meter.is_decodable()) continue;
                contestants_.attempt(member.candidate,
                                     [&] { member.meter.tally(tallies[m], space, band, first, reference, values); });
            }
        };
        for_each_run(view_, band, space, tally_run, calibration_.rows_together());
        return tallies;
    }

    void finish(Workspace& space) {
        calibration_.release();
        for (Member& member : members_) {
            contestants_.attempt(member.candidate, [&] {
                contestants_.settle(member.candidate, member.pair, member.meter.finish(space));
            });
        }
    }

    Contestants& contestants_;
    const LayerView& view_;
    CalibrationPass calibration_;
    std::vector<Member> members_;
};

Comparisons compare_on_device(std::span<const Comparison> lined_up, const JobContext& context,
                              const PairListener& on_pair) {
    Contestants contestants(lined_up, on_pair);
    contestants.require_intact();

    std::deque<SharedReading> readings;
    // A reference is renamed for some candidates and not for others, and only its fingerprint tells which are the same.
    std::map<std::string, std::map<std::string, SharedReading*>> by_reference_and_rows;
    for (std::size_t candidate = 0; candidate < lined_up.size(); ++candidate) {
        if (contestants.has_failed(candidate)) continue;
        const Comparison& comparison = lined_up[candidate];
        auto& by_rows = by_reference_and_rows[comparison.reference->fingerprint()];
        for (std::size_t pair = 0; pair < comparison.results.size(); ++pair) {
            if (comparison.results[pair].state != PairState::Pending) continue;
            const LayerView& view = comparison.alignment->pairs[pair].reference;
            SharedReading*& reading = by_rows[view.key()];
            if (reading == nullptr) reading = &readings.emplace_back(contestants, view, comparison.calibration);
            reading->add(candidate, pair);
        }
    }

    std::vector<SharedReading*> in_file_order;
    for (SharedReading& reading : readings) in_file_order.push_back(&reading);
    std::ranges::stable_sort(in_file_order, earlier_in_file, &SharedReading::weight);
    TaskList tasks(context, "Comparing");
    for (SharedReading* reading : in_file_order) reading->schedule(tasks);
    tasks.run();
    contestants.require_intact();
    return contestants.take_outcome();
}

}  // namespace

Comparisons compare_all(std::span<const Comparison> lined_up, const JobContext& context, const PairListener& on_pair) {
    Comparisons outcome = run_on_device(
        context, [&](const JobContext& on_device) { return compare_on_device(lined_up, on_device, on_pair); });
    for (Comparisons::Candidate& candidate : outcome.candidates) candidate.comparison.device = outcome.device;
    return outcome;
}

Comparison compare(const Comparison& lined_up, const JobContext& context) {
    Comparisons::Candidate only = std::move(compare_all({&lined_up, 1}, context).candidates.front());
    if (only.failure) throw Error(*only.failure);
    return std::move(only.comparison);
}

}  // namespace ql
