#include "core/os/monitor.h"

#include <condition_variable>
#include <mutex>

namespace ql::os {

struct Monitor::State {
    std::mutex mutex;
    std::condition_variable changed;
};

Monitor::Monitor() : state_(std::make_unique<State>()) {}

Monitor::~Monitor() = default;

void Monitor::lock() { state_->mutex.lock(); }

void Monitor::unlock() { state_->mutex.unlock(); }

void Monitor::wait() {
    std::unique_lock held(state_->mutex, std::adopt_lock);
    state_->changed.wait(held);
    held.release();
}

void Monitor::wait_for(double seconds) {
    std::unique_lock held(state_->mutex, std::adopt_lock);
    state_->changed.wait_for(held, std::chrono::duration<double>(seconds));
    held.release();
}

void Monitor::notify_all() { state_->changed.notify_all(); }

}  // namespace ql::os
