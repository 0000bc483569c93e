#pragma once

#include "core/base/error.h"
#include "core/compute/backend.h"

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
    bool fall_back = false;                            ///< Start again on the CPU if the backend fails.
    std::shared_ptr<MeasurementCache> measurements{};  ///< May be null.
};

void throw_if_stopped(const std::stop_token& stop);

/// Which device did a job, and why if it was not the one intended.
struct DeviceUse {
    std::string name;
    std::string fallback_reason{};
};

/// Runs `job(context)`, whose result has a `device` field. A failed device's work is never kept.
template <class Job>
auto run_on_device(JobContext context, const Job& job) {
    std::string reason;
    for (;;) {
        try {
            auto result = job(context);
            result.device = {context.backend->name(), reason};
            return result;
        } catch (const Error& error) {
            if (error.code() != ErrorCode::Device || !context.fall_back) throw;
            reason = error.what();
        }
        context.backend = cpu_backend();
        context.fall_back = false;
    }
}

}  // namespace ql
