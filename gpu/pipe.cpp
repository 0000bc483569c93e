#include "gpu/pipe.h"

#include "core/runtime/job.h"

#include <algorithm>
#include <mutex>

namespace ql::gpu {
namespace {

// In bytes for each weight of a run.

/// The most is f32 rows, their rotated copy, its second pass, and the codes.
constexpr std::size_t kWorkBytes = 14;
/// At the largest size, enough for 16,384 columns at rank 128.
constexpr std::size_t kTableBytes = 16;
/// The most is merged f32 rows, an adapter's product and factors, and the codes.
constexpr std::size_t kPinnedBytes = 14;

}  // namespace

StreamSize Pipe::size_for(std::size_t weights_per_run) {
    return {.device = (kWorkBytes + kTableBytes) * weights_per_run, .pinned = kPinnedBytes * weights_per_run};
}

Pipe::Pipe(std::shared_ptr<const Context> context, std::size_t weights_per_run)
    : weights_per_run_(weights_per_run),
      stream_(std::move(context), size_for(weights_per_run)),
      thread_([this] { serve(); }) {
    forget_tables();
}

Pipe::~Pipe() {
    const std::scoped_lock lock(monitor_);
    is_ending_ = true;
    monitor_.notify_all();
}

Arena Pipe::work_memory() const { return Arena(stream_.device_memory().first(kWorkBytes * weights_per_run_)); }

void Pipe::forget_tables() { tables_ = {Arena(stream_.device_memory().last(kTableBytes * weights_per_run_))}; }

bool Pipe::is_ready() {
    const std::scoped_lock lock(monitor_);
    return !steps_ && !failure_;
}

std::exception_ptr Pipe::failure() {
    const std::scoped_lock lock(monitor_);
    return failure_;
}

void Pipe::start(std::vector<Step> steps) {
    const std::scoped_lock lock(monitor_);
    if (steps_) throw std::logic_error("a busy pipe was given more work");
    if (failure_) std::rethrow_exception(failure_);
    steps_ = std::move(steps);
    monitor_.notify_all();
}

void Pipe::wait(const std::stop_token& stop, Clock::time_point deadline) {
    const std::stop_callback wake(stop, [this] {
        const std::scoped_lock lock(monitor_);
        monitor_.notify_all();
    });
    const std::scoped_lock lock(monitor_);
    while (steps_) {
        throw_if_stopped(stop);
        const double seconds_left = -seconds_since(deadline);
        if (seconds_left <= 0) throw Overdue();
        monitor_.wait_for(std::min(seconds_left, 1.0));
    }
    if (failure_) std::rethrow_exception(failure_);
}

void Pipe::serve() {
    std::unique_lock lock(monitor_);
    for (;;) {
        while (!steps_ && !is_ending_) monitor_.wait();
        if (!steps_) return;

        const std::span<const Step> steps = *steps_;
        std::exception_ptr failure;
        lock.unlock();
        try {
            stream_.run(steps);
        } catch (...) {
            failure = std::current_exception();
        }
        lock.lock();
        failure_ = failure;
        steps_.reset();
        monitor_.notify_all();
    }
}

}  // namespace ql::gpu
