#include "core/runtime/task_list.h"

#include "core/os/system.h"

#include <exception>
#include <stdexcept>
#include <thread>

namespace ql {
namespace {

constexpr std::uint64_t kMemoryForThreads = 150'000'000;
/// Partial results wait in memory for the slices before theirs, so threads may get only so far ahead of a slow one.
constexpr std::size_t kLookAheadPerThread = 4;
constexpr double kSecondsBetweenReports = 0.05;

/// A stage's bytes are shared evenly among its turns, and add up exactly.
std::uint64_t share_of(std::uint64_t bytes, std::size_t index, std::size_t turns) {
    return (bytes / turns) + (index < bytes % turns ? 1 : 0);
}

}  // namespace

Stage stage_over(const Layer& layer, std::vector<Slice> bands) {
    return {.item = layer.name, .slices = std::move(bands), .bytes = layer.bytes(), .columns = layer.layout.columns};
}

Stage stage_over(const Layer& layer) { return stage_over(layer, bands_of(layer.layout.rows, layer.layout.columns)); }

TaskList::TaskList(const JobContext& context, std::string activity)
    : context_(context), progress_{.activity = std::move(activity), .item = {}} {}

StageId TaskList::add_erased(Stage stage, ErasedWork work) {
    if (stage.after && *stage.after >= stages_.size())
        throw std::logic_error("a stage can wait only for an earlier one");
    progress_.total += stage.bytes;
    columns_ = std::max(columns_, stage.columns * stage.rows_together);
    stages_.push_back({std::move(stage), std::move(work)});
    total_turns_ += stages_.back().turns();
    return stages_.size() - 1;
}

unsigned TaskList::thread_count() const {
    // A thread holds five f32 copies of a run, and the scales of a band.
    const std::uint64_t run_weights = std::max<std::uint64_t>(columns_, context_.backend->weights_per_run());
    const std::uint64_t bytes_per_thread = (5 * sizeof(float) * run_weights) + (32 * columns_);

    const std::uint64_t wanted = context_.threads != 0 ? context_.threads : os::usable_cores();
    const auto most = std::min<std::uint64_t>(
        {wanted, total_turns_, context_.backend->max_workers(), kMemoryForThreads / bytes_per_thread});
    return static_cast<unsigned>(std::max<std::uint64_t>(most, 1));
}

/// Both conditions wait only for turns that other threads have taken already, so the wait always ends.
bool TaskList::may_start(const Turn& turn) const {
    const std::optional<StageId> after = turn.state->stage.after;
    if (after && !stages_[*after].finished) return false;
    return turn.index < turn.state->reduced + look_ahead_;
}

std::optional<TaskList::Turn> TaskList::next_turn(const Workspace& space) {
    const std::scoped_lock lock(monitor_);
    if (next_stage_ == stages_.size()) return std::nullopt;

    const Turn turn{&stages_[next_stage_], next_index_};
    if (++next_index_ == turn.state->turns()) {
        ++next_stage_;
        next_index_ = 0;
    }
    for (space.check_stop(); !may_start(turn); space.check_stop()) monitor_.wait();
    return turn;
}

/// Whichever thread finds the next reduction ready runs it, and those after it, without holding the lock.
void TaskList::hand_in(const Turn& turn, Reduction reduction, Workspace& space) {
    StageState& state = *turn.state;
    std::unique_lock lock(monitor_);
    state.waiting.emplace(turn.index, std::move(reduction));
    if (state.reducing) return;

    state.reducing = true;
    while (auto next = state.waiting.extract(state.reduced)) {
        if (next.mapped()) {
            lock.unlock();
            next.mapped()();
            lock.lock();
        }
        ++state.reduced;
    }
    state.reducing = false;

    if (state.reduced == state.turns()) {
        lock.unlock();
        if (state.stage.finish) state.stage.finish(space);
        lock.lock();
        state.finished = true;
    }
    monitor_.notify_all();
}

void TaskList::report(const Turn& turn) {
    if (!context_.on_progress) return;
    const Stage& stage = turn.state->stage;
    const std::scoped_lock lock(progress_mutex_);
    const bool first = progress_.done == 0;
    progress_.done += share_of(stage.bytes, turn.index, turn.state->turns());

    const bool last = progress_.done == progress_.total;
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
    if (!first && !last && seconds - progress_.seconds < kSecondsBetweenReports) return;

    progress_.seconds = seconds;
    progress_.item = stage.item;
    context_.on_progress(progress_);
}

void TaskList::take_turns(Workspace& space) {
    while (const std::optional<Turn> turn = next_turn(space)) {
        const std::vector<Slice>& slices = turn->state->stage.slices;
        hand_in(*turn, slices.empty() ? Reduction() : turn->state->work(space, slices[turn->index]), space);
        report(*turn);
    }
}

void TaskList::run() {
    started_ = std::chrono::steady_clock::now();
    const unsigned threads = thread_count();
    look_ahead_ = kLookAheadPerThread * threads;

    // The user's cancellation and a thread's failure both stop all threads, those that wait included.
    std::stop_source stop;
    const std::stop_callback wake_all(stop.get_token(), [this] {
        const std::scoped_lock lock(monitor_);
        monitor_.notify_all();
    });
    const std::stop_callback forward(context_.stop, [&] { stop.request_stop(); });

    std::exception_ptr first_failure;
    const auto work = [&] {
        try {
            Workspace space(*context_.backend, stop.get_token());
            take_turns(space);
        } catch (...) {
            // Only the first request returns true, so the cancellations that it causes are not kept.
            if (stop.request_stop()) first_failure = std::current_exception();
        }
    };
    {
        std::vector<std::jthread> helpers;
        for (unsigned i = 1; i < threads; ++i) helpers.emplace_back(work);
        work();
    }

    if (first_failure) std::rethrow_exception(first_failure);
    throw_if_stopped(context_.stop);
}

bool earlier_in_file(const Tensor* a, const Tensor* b) {
    const InputFile* file_of_a = a != nullptr ? a->file() : nullptr;
    const InputFile* file_of_b = b != nullptr ? b->file() : nullptr;
    if (file_of_b == nullptr) return false;
    if (file_of_a == nullptr) return true;
    if (file_of_a != file_of_b) return file_of_a->path() < file_of_b->path();
    return a->offset < b->offset;
}

}  // namespace ql
