#pragma once

#include "core/os/monitor.h"

#include <deque>
#include <functional>
#include <memory>
#include <thread>

namespace ql::ui {

/// Runs tasks one after another, on a thread of low priority that starts with the first of them.
/// Destruction waits until all have run.
class BackgroundThread {
public:
    BackgroundThread() = default;
    BackgroundThread(const BackgroundThread&) = delete;
    BackgroundThread& operator=(const BackgroundThread&) = delete;
    ~BackgroundThread();

    /// The task must not throw.
    void post(std::function<void()> task);

private:
    /// Empty once there are no more to come.
    std::function<void()> next_task();

    os::Monitor monitor_;
    std::deque<std::function<void()>> tasks_;
    bool closing_ = false;
    std::thread thread_;
};

void release_in_background(std::shared_ptr<const void> object);

/// The same object, which is destroyed in the background whoever lets go of it last.
/// Closing a file can wait for its drive, and freeing a large plan takes long too.
template <class Object>
std::shared_ptr<const Object> released_in_background(std::shared_ptr<const Object> object) {
    const Object* address = object.get();
    return {address, [owner = std::move(object)](const Object*) mutable { release_in_background(std::move(owner)); }};
}

/// The same for a value.
template <class Object>
std::shared_ptr<const Object> shared_for_window(Object object) {
    return released_in_background(std::make_shared<const Object>(std::move(object)));
}

}  // namespace ql::ui
