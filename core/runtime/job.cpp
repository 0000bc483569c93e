#include "core/runtime/job.h"

#include "core/base/units.h"
#include "core/runtime/measurement_cache.h"

namespace ql {

std::string Progress::pace_text() const {
    if (seconds < 0.3 || done == 0) return "";
    const double rate = static_cast<double>(done) / seconds;
    return fmt::format("{}/s, about {} left", size_text(static_cast<std::uint64_t>(rate)),
                       duration_text(static_cast<double>(total - done) / rate));
}

void throw_if_stopped(const std::stop_token& stop) {
    if (stop.stop_requested()) fail(ErrorCode::Cancelled, "cancelled");
}

DeviceUse run_logged(JobContext context, const std::function<void(const JobContext&)>& job) {
    const std::shared_ptr<void> awake = context.hold_gpu();
    context.log = std::make_shared<WorkLog>();
    try {
        job(context);
    } catch (const Error& error) {
        if (error.code() != ErrorCode::Device) throw;
        // What a faulty device gave before its fault was noticed cannot be trusted either.
        if (context.measurements) context.measurements->clear();
        if (!context.gpu || context.demands_gpu) throw;
        context.gpu = nullptr;
        context.log = std::make_shared<WorkLog>();
        context.log->note_fallback(error.what());
        job(context);
    }

    const std::string gpu_name = context.gpu ? context.gpu->name() : "";
    DeviceUse use = context.log->use(context.backend->name(), gpu_name);
    if (context.demands_gpu) use.name = gpu_name;
    return use;
}

}  // namespace ql
