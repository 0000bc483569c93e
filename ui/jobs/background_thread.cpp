#include "ui/jobs/background_thread.h"

#include "core/os/system.h"

#include <chrono>
#include <mutex>

namespace ql::ui {
namespace {

void run_and_tidy_up(std::function<void()> task) {
    const auto started = std::chrono::steady_clock::now();
    task();
    task = nullptr;

    // Each thread has a heap of its own, so the program would otherwise grow to the sum of all their peaks.
    // A short task cannot have used much.
    if (std::chrono::steady_clock::now() - started > std::chrono::milliseconds(100)) os::return_freed_memory();
}

}  // namespace

BackgroundThread::~BackgroundThread() {
    {
        const std::scoped_lock lock(monitor_);
        closing_ = true;
        monitor_.notify_all();
    }
    if (thread_.joinable()) thread_.join();
}

void BackgroundThread::post(std::function<void()> task) {
    const std::scoped_lock lock(monitor_);
    tasks_.push_back(std::move(task));
    monitor_.notify_all();
    if (closing_ || thread_.joinable()) return;

    thread_ = std::thread([this] {
        os::lower_thread_priority();
        while (std::function<void()> next = next_task()) run_and_tidy_up(std::move(next));
    });
}

std::function<void()> BackgroundThread::next_task() {
    const std::scoped_lock lock(monitor_);
    while (tasks_.empty() && !closing_) monitor_.wait();
    if (tasks_.empty()) return {};

    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
}

void release_in_background(std::shared_ptr<const void> object) {
    static BackgroundThread thread;
    thread.post([object = std::move(object)] {});
}

}  // namespace ql::ui
