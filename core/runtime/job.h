#pragma once

#include "core/base/error.h"
#include "core/runtime/device_use.h"
#include "core/runtime/gpu.h"

#include <functional>
#include <optional>
#include <stop_token>

namespace ql {

class MeasurementCache;

struct Progress {
    std::string activity;  ///< Such as "Converting".
    std::string item;
    std::uint64_t done = 0;  ///< In bytes read.
    std::uint64_t total = 0;
    double seconds = 0;

    double share() const { return total == 0 ? 0 : static_cast<double>(done) / static_cast<double>(total); }
    /// "1.20 GB/s, about 20 s left", once there is enough to go by.
    std::string pace_text() const;
};

/// What every job is given. Jobs block, and throw ErrorCode::Cancelled once `stop` is requested.
struct JobContext {
    std::stop_token stop{};
    /// Called from any of the job's threads, one at a time and at most some twenty times a second.
    std::function<void(const Progress&)> on_progress{};
    unsigned threads = 0;  ///< 0 for all cores.
    std::shared_ptr<const Backend> backend = cpu_backend();
    std::shared_ptr<Gpu> gpu{};  ///< May be null.
    /// The GPU takes all that it can, and its failure is the job's. Otherwise it shares the work with the CPU.
    bool demands_gpu = false;
    std::shared_ptr<WorkLog> log{};                    ///< run_on_device sets it.
    std::shared_ptr<MeasurementCache> measurements{};  ///< May be null.

    /// As Gpu::hold. Each job does this, and so should whatever runs several in a row.
    std::shared_ptr<void> hold_gpu() const { return gpu ? gpu->hold() : nullptr; }
};

void throw_if_stopped(const std::stop_token& stop);

/// Calls `job(context)`, and says which devices did the work. If a GPU that only shares the work is caught with a
/// wrong result, the job starts again without it.
DeviceUse run_logged(JobContext context, const std::function<void(const JobContext&)>& job);

/// The same for a job whose result has a `device` field.
template <class Job>
auto run_on_device(const JobContext& context, const Job& job) {
    std::invoke_result_t<Job, const JobContext&> result{};
    const DeviceUse use = run_logged(context, [&](const JobContext& logged) { result = job(logged); });
    result.device = use;
    return result;
}

}  // namespace ql
