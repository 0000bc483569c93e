#include "core/os/monitor.h"

#include <windows.h>

namespace ql::os {

struct Monitor::State {
    SRWLOCK lock = SRWLOCK_INIT;
    CONDITION_VARIABLE changed = CONDITION_VARIABLE_INIT;
};

Monitor::Monitor() : state_(std::make_unique<State>()) {}

Monitor::~Monitor() = default;

void Monitor::lock() { AcquireSRWLockExclusive(&state_->lock); }

void Monitor::unlock() { ReleaseSRWLockExclusive(&state_->lock); }

void Monitor::wait() { SleepConditionVariableSRW(&state_->changed, &state_->lock, INFINITE, 0); }

void Monitor::wait_for(double seconds) {
    const auto milliseconds = static_cast<DWORD>(seconds * 1000) + 1;
    SleepConditionVariableSRW(&state_->changed, &state_->lock, milliseconds, 0);
}

void Monitor::notify_all() { WakeAllConditionVariable(&state_->changed); }

}  // namespace ql::os
