#pragma once

#include "core/os/monitor.h"
#include "core/runtime/workspace.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ql {

using StageId = std::size_t;

/// One step of a job, such as encoding a layer or copying a tensor, cut into slices that threads take one by one.
struct Stage {
    std::string_view item;  ///< Names it in the progress. The text must outlive the list.
    std::vector<Slice> slices{};
    std::uint64_t bytes = 0;    ///< Its share of the progress.
    std::uint64_t columns = 0;  ///< The length of its rows. Fewer threads run where that is great, to bound memory.
    std::uint64_t rows_together = 1;           ///< The fewest that a thread holds at once.
    std::optional<StageId> after{};            ///< An earlier stage that must have finished before this one starts.
    std::function<void(Workspace&)> finish{};  ///< Runs once, after the last slice has been reduced.
};

/// A stage over these bands of a layer's rows.
Stage stage_over(const Layer& layer, std::vector<Slice> bands);
/// The same over all its rows.
Stage stage_over(const Layer& layer);

/// Runs the stages of a job. Threads take slices strictly in the order added, which keeps reads in file order,
/// and go on to the next stage while the last slices of one are still under way.
/// The first failure stops the rest and is thrown from `run`.
class TaskList {
public:
    /// `activity` names the job in the progress, as in "Converting".
    TaskList(const JobContext& context, std::string activity);

    /// `work(space, slice)` runs on any thread and returns a partial result. `reduce(partial)` gets those one at a
    /// time in the order of the slices, so that sums of floats come out the same for any number of threads.
    template <class Work, class Reduce>
    StageId add(Stage stage, Work work, Reduce reduce) {
        return add_erased(std::move(stage), [work, reduce](Workspace& space, Slice slice) -> Reduction {
            return [&reduce, partial = work(space, slice)]() mutable { reduce(std::move(partial)); };
        });
    }

    /// For work that has no result.
    template <class Work>
    StageId add(Stage stage, Work work) {
        return add_erased(std::move(stage), [work](Workspace& space, Slice slice) {
            work(space, slice);
            return Reduction();
        });
    }

    /// For a stage that has no slices, and so is only its `finish`.
    StageId add(Stage stage) { return add_erased(std::move(stage), nullptr); }

    void run();

private:
    /// Merges one slice's partial result. Empty if there is none.
    using Reduction = std::function<void()>;
    using ErasedWork = std::function<Reduction(Workspace&, Slice)>;

    struct StageState {
        Stage stage;
        ErasedWork work;
        std::map<std::size_t, Reduction> waiting{};  ///< By slice: done, and not yet reduced.
        std::size_t reduced = 0;
        bool reducing = false;
        bool finished = false;

        /// A stage without slices still takes one turn, for its `finish`.
        std::size_t turns() const { return std::max<std::size_t>(stage.slices.size(), 1); }
    };

    struct Turn {
        StageState* state;
        std::size_t index;
    };

    StageId add_erased(Stage stage, ErasedWork work);
    unsigned thread_count() const;
    void take_turns(Workspace& space);
    std::optional<Turn> next_turn(const Workspace& space);
    bool may_start(const Turn& turn) const;
    void hand_in(const Turn& turn, Reduction reduction, Workspace& space);
    void report(const Turn& turn);

    const JobContext& context_;
    std::deque<StageState> stages_;
    std::size_t total_turns_ = 0;
    std::uint64_t columns_ = 0;
    std::size_t look_ahead_ = 0;

    os::Monitor monitor_;  ///< Guards these two, and the changing fields of every StageState.
    std::size_t next_stage_ = 0;
    std::size_t next_index_ = 0;

    std::mutex progress_mutex_;
    Progress progress_;
    std::chrono::steady_clock::time_point started_;
};

/// Orders by shard, then by offset, which is the order in which a disk reads fastest. What is in no file comes first.
bool earlier_in_file(const Tensor* a, const Tensor* b);

}  // namespace ql
