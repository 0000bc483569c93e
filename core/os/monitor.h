#pragma once

#include <memory>

namespace ql::os {

/// A mutex with a condition to wait on. It stands in for std::condition_variable, which in MinGW's library can
/// hang a program as it exits.
class Monitor {
public:
    Monitor();
    Monitor(const Monitor&) = delete;
    Monitor& operator=(const Monitor&) = delete;
    ~Monitor();

    void lock();
    void unlock();
    /// Call it with the lock held. It may return for no reason, so test what you wait for in a loop.
    void wait();
    /// The same, for at most that long.
    void wait_for(double seconds);
    void notify_all();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace ql::os
