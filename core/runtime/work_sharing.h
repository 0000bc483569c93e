#pragma once

#include "core/os/monitor.h"
#include "core/runtime/balance.h"
#include "core/runtime/workspace.h"

#include <functional>

namespace ql {

/// Takes the bands of a task list to the CPU or the GPU. The list has threads that compute, and once the GPU is worth
/// waking it gets feeders too: threads that take a lease first and a band second, so no band waits for the GPU to wake.
class WorkSharing {
public:
    WorkSharing(const JobContext& context, unsigned cpu_threads, unsigned feeders, std::uint64_t weights);

    /// True once, when the feeders should be started.
    bool should_start_feeders();
    /// Returns when the computing thread of that number is of use.
    void wait_as_cpu_thread(unsigned number);
    /// Returns when the feeder of that number is of use and has a lease. Null if it should end.
    std::unique_ptr<Lease> wait_as_feeder(unsigned number);
    /// Ends those waits, for good.
    void end();
    /// Another job may have caught the GPU with a wrong result, and its bands of this job were only sampled.
    void require_sound_bands() const;

    /// Calls `work` on the lease if there is one, and on the CPU if there is none or it lets the band down.
    void run_band(Workspace& space, std::unique_ptr<Lease> lease, std::uint64_t weights,
                  const std::function<void()>& work);

private:
    bool is_shared() const { return context_.gpu && !context_.demands_gpu; }
    void run_on_demanded_gpu(Workspace& space, std::uint64_t weights, const std::function<void()>& work);
    bool try_on_gpu(Workspace& space, Lease& lease, std::uint64_t weights, const std::function<void()>& work);

    const JobContext& context_;
    std::shared_ptr<WorkLog> log_;
    Clock::time_point started_ = Clock::now();
    std::stop_source ended_;

    os::Monitor monitor_;  ///< Guards these two.
    Balance balance_;
    bool has_feeders_ = false;
};

}  // namespace ql
