#pragma once

#include <cstdint>

namespace ql {

/// Decides from the times of a job's bands how many threads should feed the GPU, and how many should compute.
/// All times are seconds, and `now` counts from any start.
class Balance {
public:
    /// `weights` are all that either device could take.
    Balance(unsigned cpu_threads, unsigned most_feeders, std::uint64_t weights);

    void add_cpu_band(std::uint64_t weights, double seconds);
    /// `host_seconds` is the part in which the thread did not sleep.
    void add_gpu_band(std::uint64_t weights, double seconds, double host_seconds, double now);
    /// For a band whose time says nothing of the next.
    void add_untimed_band(std::uint64_t weights);
    /// For a band that a feeder had to compute itself.
    void add_declined_band(std::uint64_t weights);
    void add_late_band();

    /// What the rest would take without the GPU.
    double cpu_seconds_left() const;
    /// How long to wait for a band of the GPU before the CPU does it.
    double patience(std::uint64_t weights) const;
    unsigned feeders() const { return feeders_; }
    /// The feeders need cores to read and write. And a band that the CPU starts near the end would finish last.
    unsigned cpu_threads(double now) const;

private:
    double cpu_seconds_for(std::uint64_t weights) const;
    void drop_feeders(unsigned count);

    unsigned cpu_threads_;
    unsigned most_feeders_;
    unsigned feeders_;
    std::uint64_t weights_left_;

    // Sums over the CPU's bands, in which the older ones count less.
    double cpu_seconds_ = 0;
    double cpu_weights_ = 0;
    double cpu_bands_ = 0;

    // Rates of the GPU's bands at the time of the last, which fade from then on.
    double last_gpu_band_ = 0;
    double busy_cores_ = 0;
    double gpu_weights_per_second_ = 0;

    std::uint64_t pause_ = 0;  ///< In bands of the CPU, until the GPU gets another try.
    std::uint64_t pause_left_ = 0;
};

}  // namespace ql
