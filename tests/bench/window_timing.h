#pragma once

#include "tests/support/window_driver.h"

// What the window's benchmarks share.
namespace ql::test {

/// Until the action's result is painted.
double milliseconds(const std::function<void()>& action);
/// The longest gap between two turns of the event loop, in milliseconds.
double longest_stall(const std::function<void()>& action);

/// Runs the event loop for that many milliseconds. Unlike QTest::qWait it never sleeps, which would count as a stall.
void pause(int duration);

// These are 0, or do nothing, on other systems than Linux.
double peak_megabytes();
void forget_peak_memory();
double thread_count();

void report(std::string_view what, double value, std::string_view unit = "ms");

/// It needs a run of its own, since it reports the peak memory.
void bench_library(Folder& folder);
/// Works every page at 15,000 tensors.
void bench_stalls(Folder& folder);

}  // namespace ql::test
