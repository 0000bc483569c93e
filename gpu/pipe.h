#pragma once

#include "core/os/monitor.h"
#include "core/runtime/gpu.h"
#include "gpu/resources.h"

#include <map>
#include <optional>
#include <thread>

namespace ql::gpu {

/// Thrown where a wait is given up at its deadline.
class Overdue : public std::exception {};

/// The calibration tables that a pipe holds on the device, by their serial numbers.
struct ResidentTables {
    Arena memory;
    std::map<std::uint64_t, Feedback> feedbacks{};
    std::map<std::uint64_t, InputMoment> moments{};
};

/// A stream with a thread of its own, which alone calls the driver. So a job can always stop waiting, whatever the
/// card does. The pipe is then busy until the steps have run after all.
class Pipe {
public:
    /// The memory of one that takes runs of that many weights.
    static StreamSize size_for(std::size_t weights_per_run);

    Pipe(std::shared_ptr<const Context> context, std::size_t weights_per_run);
    Pipe(const Pipe&) = delete;
    Pipe& operator=(const Pipe&) = delete;
    /// Waits for the steps that are under way.
    ~Pipe();

    std::size_t weights_per_run() const { return weights_per_run_; }
    Arena pinned_memory() const { return Arena(stream_.pinned_memory()); }
    Arena work_memory() const;
    ResidentTables& tables() { return tables_; }
    void forget_tables();

    /// Neither busy nor failed.
    bool is_ready();
    /// Null unless the driver has failed it. Copies may then still be queued, so its memory is of no more use.
    std::exception_ptr failure();
    void start(std::vector<Step> steps);
    /// Throws the driver's error, Overdue, or that the job was cancelled.
    void wait(const std::stop_token& stop, Clock::time_point deadline);

private:
    void serve();

    std::size_t weights_per_run_;
    Stream stream_;
    ResidentTables tables_;

    os::Monitor monitor_;                     ///< Guards these three.
    std::optional<std::vector<Step>> steps_;  ///< Until they have run.
    std::exception_ptr failure_;
    bool is_ending_ = false;

    std::jthread thread_;
};

}  // namespace ql::gpu
