#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

namespace ql {

struct DeviceShare {
    std::string name;
    double share = 0;  ///< Of the weights that either device could have taken.
};

/// Which devices did a job.
struct DeviceUse {
    std::string name;                   ///< The one that did most, or the one that was demanded.
    std::string fallback_reason{};      ///< Why the GPU dropped out, if it did.
    std::vector<DeviceShare> shares{};  ///< The largest first.

    /// "A", or "A for 70% and B for 30%".
    std::string text() const;
    /// Empty unless the GPU dropped out.
    std::string fallback_warning() const {
        return fallback_reason.empty() ? "" : "the CPU took over from the GPU: " + fallback_reason;
    }
};

/// Counts what each device does, over all the task lists of a job. Any thread may call it.
class WorkLog {
public:
    void add(bool on_gpu, std::uint64_t weights);
    /// The first is kept.
    void note_fallback(const std::string& reason);
    bool has_used_gpu() const;
    DeviceUse use(const std::string& cpu_name, const std::string& gpu_name) const;

private:
    mutable std::mutex mutex_;
    std::uint64_t cpu_weights_ = 0;
    std::uint64_t gpu_weights_ = 0;
    std::string fallback_reason_;
};

}  // namespace ql
