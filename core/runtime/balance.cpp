#include "core/runtime/balance.h"

#include <algorithm>
#include <cmath>

namespace ql {
namespace {

constexpr double kKeptOfOlderBands = 15.0 / 16;
constexpr double kFadeSeconds = 0.05;
/// Later bands wait for an earlier one, so even a GPU that spares the cores may take only this many times the CPU's
/// time.
constexpr double kSlowestUseful = 2;
constexpr double kPatienceFactor = 4;
/// A thread may lose its core for about that long.
constexpr double kLeastPatience = 0.02;
/// A card stalls while it tests itself and reserves memory. A long job can afford to wait for that.
constexpr double kPatienceAsShareLeft = 0.02;
constexpr double kMostPatienceAsShare = 0.25;
constexpr std::uint64_t kPauseGrowth = 4;
constexpr std::uint64_t kFirstPause = 64;

}  // namespace

Balance::Balance(unsigned cpu_threads, unsigned most_feeders, std::uint64_t weights)
    : cpu_threads_(cpu_threads), most_feeders_(most_feeders), feeders_(most_feeders), weights_left_(weights) {}

void Balance::add_untimed_band(std::uint64_t weights) { weights_left_ -= weights; }

void Balance::add_cpu_band(std::uint64_t weights, double seconds) {
    add_untimed_band(weights);
    cpu_seconds_ = (cpu_seconds_ * kKeptOfOlderBands) + seconds;
    cpu_weights_ = (cpu_weights_ * kKeptOfOlderBands) + static_cast<double>(weights);
    cpu_bands_ = (cpu_bands_ * kKeptOfOlderBands) + 1;
    if (feeders_ == 0 && --pause_left_ == 0) feeders_ = 1;
}

void Balance::add_gpu_band(std::uint64_t weights, double seconds, double host_seconds, double now) {
    add_untimed_band(weights);
    const double kept = std::exp((last_gpu_band_ - now) / kFadeSeconds);
    last_gpu_band_ = now;
    busy_cores_ = (busy_cores_ * kept) + (host_seconds / kFadeSeconds);
    gpu_weights_per_second_ = (gpu_weights_per_second_ * kept) + (static_cast<double>(weights) / kFadeSeconds);

    const double on_cpu = cpu_seconds_for(weights);
    if (host_seconds > on_cpu || seconds > kSlowestUseful * on_cpu) drop_feeders(1);
    else if (feeders_ < most_feeders_) ++feeders_;
    else pause_ = 0;
}

void Balance::add_declined_band(std::uint64_t weights) {
    add_untimed_band(weights);
    drop_feeders(1);
}

void Balance::add_late_band() { drop_feeders((feeders_ + 1) / 2); }

void Balance::drop_feeders(unsigned count) {
    if (feeders_ == 0) return;
    feeders_ -= count;
    if (feeders_ == 0) pause_left_ = pause_ = std::max(kPauseGrowth * pause_, kFirstPause);
}

double Balance::cpu_seconds_for(std::uint64_t weights) const {
    return cpu_weights_ == 0 ? 0 : static_cast<double>(weights) * cpu_seconds_ / cpu_weights_;
}

double Balance::cpu_seconds_left() const { return cpu_seconds_for(weights_left_) / cpu_threads_; }

double Balance::patience(std::uint64_t weights) const {
    const double affordable =
        std::clamp(kPatienceAsShareLeft * cpu_seconds_left(), kLeastPatience, kMostPatienceAsShare);
    return affordable + (kPatienceFactor * cpu_seconds_for(weights));
}

unsigned Balance::cpu_threads(double now) const {
    if (feeders_ == 0 || cpu_bands_ == 0 || weights_left_ == 0) return cpu_threads_;
    const double kept = std::exp((last_gpu_band_ - now) / kFadeSeconds);
    const double gpu_weights_in_a_cpu_band = gpu_weights_per_second_ * kept * cpu_seconds_ / cpu_bands_;
    if (gpu_weights_in_a_cpu_band > static_cast<double>(weights_left_)) return 0;
    return cpu_threads_ - static_cast<unsigned>(std::min<double>(busy_cores_ * kept, cpu_threads_));
}

}  // namespace ql
