#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

// Runs a CUDA thread block on the CPU: a fiber per thread, yielding at barriers and shuffles.
namespace ql::shim {

struct Schedule {
    bool backwards = false;
    int ignored_barrier = -1;  ///< To show that a missing one is noticed: counted per thread and launch.
};

/// Each warp runs as far as it can before the next one starts, which is as unfair as hardware may be.
/// Returns what went wrong, such as threads of a warp parting ways around a shuffle, or nothing.
std::string run_block(unsigned threads, const Schedule& schedule, const std::function<void()>& kernel);

unsigned thread_index();
void barrier();
/// The value that this thread of the same warp offers.
float shuffle(float value, unsigned from_thread);

/// A kernel of kernels.cu by name, as a function of its parameter block; null if there is none.
using Kernel = void (*)(const void* arguments);
Kernel find_kernel(const std::string& name);
void set_block(unsigned index, unsigned threads);
std::span<std::uint8_t> shared_bytes();

}  // namespace ql::shim
