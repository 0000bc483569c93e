#pragma once

#include "core/runtime/job.h"

namespace ql {

/// In bytes read and written per second.
struct KernelSpeed {
    double encode = 0;
    double decode = 0;
    double copy = 0;
};

/// An entry of the device list.
struct Device {
    std::string id;  ///< "cpu" or "cuda:N".
    std::string name;
    std::uint64_t memory = 0;
    std::string problem{};                     ///< Why it cannot be used; then it has no backend.
    std::shared_ptr<const Backend> backend{};  ///< For a GPU, what does the rest of a job.
    std::shared_ptr<Gpu> gpu{};
    /// For a GPU: times its kernels on this many rows of 4096 BF16 weights.
    std::function<KernelSpeed(const Encoding&, std::size_t rows)> time_kernels{};
};

Device cpu_device();

/// Points the context at "auto", "cpu", "cuda" or "cuda:N". Under "auto" the first GPU shares the work with the CPU.
void choose_device(JobContext& context, std::span<const Device> devices, const std::string& id);

}  // namespace ql
