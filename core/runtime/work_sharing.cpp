#include "core/runtime/work_sharing.h"

#include <mutex>

namespace ql {
namespace {

/// The first bands meet cold caches, so the job is watched for this share of the time that waking takes.
constexpr double kShareWatched = 0.03;
/// The balance also changes by time alone.
constexpr double kSecondsBetweenLooks = 0.01;

}  // namespace

WorkSharing::WorkSharing(const JobContext& context, unsigned cpu_threads, unsigned feeders, std::uint64_t weights)
    : context_(context),
      log_(context.log ? context.log : std::make_shared<WorkLog>()),
      balance_(cpu_threads, feeders, weights) {}

bool WorkSharing::should_start_feeders() {
    if (!is_shared()) return false;
    const std::scoped_lock lock(monitor_);
    if (has_feeders_) return false;
    const double waking = context_.gpu->seconds_to_wake();
    has_feeders_ = seconds_since(started_) >= kShareWatched * waking && balance_.cpu_seconds_left() > waking;
    return has_feeders_;
}

void WorkSharing::wait_as_cpu_thread(unsigned number) {
    if (!is_shared()) return;
    const std::scoped_lock lock(monitor_);
    while (!ended_.stop_requested() && number >= balance_.cpu_threads(seconds_since(started_)))
        monitor_.wait_for(kSecondsBetweenLooks);
}

std::unique_ptr<Lease> WorkSharing::wait_as_feeder(unsigned number) {
    {
        const std::scoped_lock lock(monitor_);
        while (!ended_.stop_requested() && number >= balance_.feeders()) monitor_.wait_for(kSecondsBetweenLooks);
    }
    try {
        return ended_.stop_requested() ? nullptr : context_.gpu->lease(ended_.get_token());
    } catch (const Error& error) {
        log_->note_fallback(error.what());
        return nullptr;
    }
}

void WorkSharing::end() {
    ended_.request_stop();
    const std::scoped_lock lock(monitor_);
    monitor_.notify_all();
}

void WorkSharing::require_sound_bands() const {
    if (context_.gpu && log_->has_used_gpu()) context_.gpu->require_sound();
}

void WorkSharing::run_band(Workspace& space, std::unique_ptr<Lease> lease, std::uint64_t weights,
                           const std::function<void()>& work) {
    if (context_.demands_gpu) return run_on_demanded_gpu(space, weights, work);
    if (lease && try_on_gpu(space, *lease, weights, work)) return;
    lease.reset();

    const auto start = Clock::now();
    work();
    log_->add(false, weights);
    const std::scoped_lock lock(monitor_);
    balance_.add_cpu_band(weights, seconds_since(start));
}

void WorkSharing::run_on_demanded_gpu(Workspace& space, std::uint64_t weights, const std::function<void()>& work) {
    const std::unique_ptr<Lease> lease = context_.gpu->lease(space.stop());
    space.check_stop();
    if (!lease) fail_with({{RemedyKind::UseCpu}}, ErrorCode::Device, "there is no GPU; use the CPU");

    lease->set_limits(space.stop(), Clock::time_point::max());
    const Workspace::OnGpu on_gpu(space, *lease);
    work();
    log_->add(lease->report().has_computed, weights);
}

bool WorkSharing::try_on_gpu(Workspace& space, Lease& lease, std::uint64_t weights, const std::function<void()>& work) {
    const auto start = Clock::now();
    std::unique_lock lock(monitor_);
    const std::chrono::duration<double> patience(balance_.patience(weights));
    lock.unlock();

    lease.set_limits(space.stop(), start + std::chrono::duration_cast<Clock::duration>(patience));
    try {
        const Workspace::OnGpu on_gpu(space, lease);
        work();
    } catch (const Error& error) {
        if (error.code() != ErrorCode::Device) throw;
        const GpuTrouble trouble = lease.report().trouble;
        // Its other bands were only sampled, so the whole job starts again.
        if (trouble == GpuTrouble::Wrong) throw;
        if (trouble != GpuTrouble::Late) log_->note_fallback(error.what());
        lock.lock();
        balance_.add_late_band();
        return false;
    }

    const LeaseReport report = lease.report();
    const double seconds = seconds_since(start);
    log_->add(report.has_computed, weights);
    lock.lock();
    if (!report.has_computed) balance_.add_declined_band(weights);
    else if (report.has_warmed_up) balance_.add_untimed_band(weights);
    else balance_.add_gpu_band(weights, seconds, seconds - report.seconds_asleep, seconds_since(started_));
    return true;
}

}  // namespace ql
