#include "core/runtime/task_list.h"

#include "core/base/clock.h"
#include "core/os/system.h"

#include <exception>
#include <stdexcept>
#include <thread>
#include <utility>

namespace ql {
namespace {

constexpr std::uint64_t kMemoryForThreads = 150'000'000;
constexpr std::uint64_t kMemoryForEarlyStages = 64'000'000;
constexpr unsigned kMostThreads = 64;
/// A thread that feeds a GPU sleeps for part of the time, so a few more than there are cores keep those busy.
constexpr unsigned kSpareFeeders = 2;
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
    if (std::ranges::any_of(stage.after, [&](StageId earlier) { return earlier >= stages_.size(); }))
        throw std::logic_error("a stage can wait only for an earlier one");
    progress_.total += stage.bytes;
    columns_ = std::max(columns_, stage.columns * stage.rows_together);
    for (const Slice band : stage.slices) gpu_weights_ += stage.suits_gpu ? band.count * stage.columns : 0;
    if (stage.bytes_if_early > 0) early_stages_.push_back(stages_.size());
    stages_.push_back({std::move(stage), std::move(work)});
    total_turns_ += stages_.back().turns();
    return stages_.size() - 1;
}

unsigned TaskList::thread_count() const {
    // A thread holds five f32 copies of a run, and the scales of a band.
    const std::uint64_t run_weights = std::max<std::uint64_t>(columns_, kWeightsPerRun);
    const std::uint64_t bytes_per_thread = (5 * sizeof(float) * run_weights) + (32 * columns_);

    std::uint64_t wanted = context_.threads != 0 ? context_.threads : os::usable_cores();
    if (context_.demands_gpu) wanted = std::max<std::uint64_t>(wanted, feeder_count());
    const auto most =
        std::min<std::uint64_t>({wanted, total_turns_, kMostThreads, kMemoryForThreads / bytes_per_thread});
    return static_cast<unsigned>(std::max<std::uint64_t>(most, 1));
}

unsigned TaskList::feeder_count() const {
    if (!context_.gpu || gpu_weights_ == 0) return 0;
    return std::min(context_.threads != 0 ? context_.threads : os::usable_cores() + kSpareFeeders, Gpu::kMostLeases);
}

/// Both conditions wait only for turns that other threads have taken already, so the wait always ends.
bool TaskList::may_start(const Turn& turn) const {
    if (!std::ranges::all_of(turn.state->stage.after, [&](StageId earlier) { return stages_[earlier].finished; }))
        return false;
    return turn.index < turn.state->reduced + look_ahead_;
}

std::optional<TaskList::Turn> TaskList::early_turn() {
    while (!early_stages_.empty() && early_stages_.front() < next_stage_) early_stages_.pop_front();
    std::uint64_t bytes = 0;
    for (const StageId id : early_stages_) {
        StageState& state = stages_[id];
        bytes += state.stage.bytes_if_early;
        if (bytes > kMemoryForEarlyStages) break;
        if (!std::exchange(state.is_taken_early, true)) return Turn{&state, 0};
    }
    return std::nullopt;
}

std::optional<TaskList::Turn> TaskList::next_turn(const Workspace& space) {
    const std::scoped_lock lock(monitor_);
    space.check_stop();
    while (next_stage_ < stages_.size() && stages_[next_stage_].is_taken_early) ++next_stage_;
    if (next_stage_ == stages_.size()) return std::nullopt;

    const Turn turn{&stages_[next_stage_], next_index_};
    if (!may_start(turn)) {
        if (const std::optional<Turn> early = early_turn()) return early;
    }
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
    const double seconds = seconds_since(started_);
    if (!first && !last && seconds - progress_.seconds < kSecondsBetweenReports) return;

    progress_.seconds = seconds;
    progress_.item = stage.item;
    context_.on_progress(progress_);
}

/// False when none is left.
bool TaskList::take_turn(Workspace& space, std::unique_ptr<Lease> lease) {
    const std::optional<Turn> turn = next_turn(space);
    if (!turn) return false;

    const Stage& stage = turn->state->stage;
    Reduction reduction;
    const auto work = [&] { reduction = turn->state->work(space, stage.slices[turn->index]); };
    if (stage.suits_gpu && !stage.slices.empty()) {
        sharing_->run_band(space, std::move(lease), stage.slices[turn->index].count * stage.columns, work);
    } else {
        lease.reset();
        if (!stage.slices.empty()) work();
    }
    hand_in(*turn, std::move(reduction), space);
    report(*turn);
    return true;
}

void TaskList::compute(unsigned number, Workspace& space) {
    while (take_turn(space, nullptr)) {
        if (sharing_->should_start_feeders()) {
            for (unsigned i = 0; i < feeder_count(); ++i)
                feeders_.emplace_back([this, i] { run_thread(std::bind_front(&TaskList::feed_gpu, this, i)); });
        }
        sharing_->wait_as_cpu_thread(number);
    }
    sharing_->end();
}

void TaskList::feed_gpu(unsigned number, Workspace& space) {
    while (std::unique_ptr<Lease> lease = sharing_->wait_as_feeder(number)) {
        if (!take_turn(space, std::move(lease))) sharing_->end();
    }
}

void TaskList::run_thread(const std::function<void(Workspace&)>& body) {
    try {
        Workspace space(*context_.backend, stop_.get_token());
        body(space);
    } catch (...) {
        // Only the first request returns true, so the cancellations that it causes are not kept.
        if (stop_.request_stop()) first_failure_ = std::current_exception();
    }
}

void TaskList::run() {
    started_ = Clock::now();
    const unsigned threads = thread_count();
    look_ahead_ = kLookAheadPerThread * (threads + feeder_count());
    sharing_.emplace(context_, threads, feeder_count(), gpu_weights_);

    const std::stop_callback wake_all(stop_.get_token(), [this] {
        sharing_->end();
        const std::scoped_lock lock(monitor_);
        monitor_.notify_all();
    });
    const std::stop_callback forward(context_.stop, [this] { stop_.request_stop(); });

    const auto computing_thread = [this, priority = os::thread_priority()](unsigned number) {
        os::inherit_thread_priority(priority);
        run_thread(std::bind_front(&TaskList::compute, this, number));
    };
    std::vector<std::jthread> helpers;
    for (unsigned i = 1; i < threads; ++i) helpers.emplace_back(computing_thread, i);
    computing_thread(0);
    // A helper may still start the feeders.
    helpers.clear();
    feeders_.clear();

    if (first_failure_) std::rethrow_exception(first_failure_);
    throw_if_stopped(context_.stop);
    sharing_->require_sound_bands();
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
