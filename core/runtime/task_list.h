#pragma once

#include "core/os/monitor.h"
#include "core/runtime/work_sharing.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace ql {

using StageId = std::size_t;

/// One step of a job, such as encoding a layer or copying a tensor, cut into slices that threads take one by one.
struct Stage {
    std::string_view item;  ///< Names it in the progress. The text must outlive the list.
    std::vector<Slice> slices{};
    std::uint64_t bytes = 0;    ///< Its share of the progress.
    std::uint64_t columns = 0;  ///< The length of its rows. Fewer threads run where that is great, to bound memory.
    std::uint64_t rows_together = 1;  ///< The fewest that a thread holds at once.
    bool suits_gpu = false;        ///< Its slices are bands of rows that a GPU may take, and that may be started twice.
    std::vector<StageId> after{};  ///< Earlier stages that must have finished before this one starts.
    /// If not 0, a thread with nothing else to do may run this stage before its turn, which holds that much memory
    /// until then. Such a stage has no slices, and waits for none.
    std::uint64_t bytes_if_early = 0;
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
        bool is_taken_early = false;

        /// A stage without slices still takes one turn, for its `finish`.
        std::size_t turns() const { return std::max<std::size_t>(stage.slices.size(), 1); }
    };

    struct Turn {
        StageState* state;
        std::size_t index;
    };

    StageId add_erased(Stage stage, ErasedWork work);
    unsigned thread_count() const;
    unsigned feeder_count() const;
    void run_thread(const std::function<void(Workspace&)>& body);
    void compute(unsigned number, Workspace& space);
    void feed_gpu(unsigned number, Workspace& space);
    bool take_turn(Workspace& space, std::unique_ptr<Lease> lease);
    std::optional<Turn> next_turn(const Workspace& space);
    std::optional<Turn> early_turn();
    bool may_start(const Turn& turn) const;
    void hand_in(const Turn& turn, Reduction reduction, Workspace& space);
    void report(const Turn& turn);

    const JobContext& context_;
    std::deque<StageState> stages_;
    std::size_t total_turns_ = 0;
    std::uint64_t columns_ = 0;
    std::uint64_t gpu_weights_ = 0;
    std::size_t look_ahead_ = 0;

    /// The user's cancellation and a thread's failure both stop all threads, those that wait included.
    std::stop_source stop_;
    std::exception_ptr first_failure_;
    std::optional<WorkSharing> sharing_;
    std::vector<std::jthread> feeders_;

    os::Monitor monitor_;  ///< Guards these three, and the changing fields of every StageState.
    std::size_t next_stage_ = 0;
    std::size_t next_index_ = 0;
    std::deque<StageId> early_stages_;  ///< Those that may run early, from next_stage_ on.

    std::mutex progress_mutex_;
    Progress progress_;
    std::chrono::steady_clock::time_point started_;
};

/// Orders by shard, then by offset, which is the order in which a disk reads fastest. What is in no file comes first.
bool earlier_in_file(const Tensor* a, const Tensor* b);

}  // namespace ql
