#include "ui/jobs/background_thread.h"

#include "core/os/system.h"

#include <mutex>

namespace ql::ui {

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
        while (const std::function<void()> next = next_task()) next();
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
