#include "core/request/time_left.h"

#include <algorithm>

namespace ql {

std::optional<double> seconds_left(const Workload& work) {
    std::optional<double> rest_of_activity;
    if (const Progress& progress = work.progress; !progress.pace_text().empty())
        rest_of_activity = progress.seconds * (1 - progress.share()) / progress.share();

    std::vector<JobLoad> timed = work.finished;
    if (timed.empty() && rest_of_activity)
        timed.push_back({work.running.source_bytes, work.running.seconds + *rest_of_activity});
    if (timed.empty()) return std::nullopt;

    double bytes = 0;
    double seconds = 0;
    for (const JobLoad& job : timed) {
        bytes += static_cast<double>(job.source_bytes);
        seconds += job.seconds;
    }
    const auto expected = [&](std::uint64_t source_bytes) {
        const bool has_size = source_bytes > 0 && bytes > 0;
        return has_size ? seconds * static_cast<double>(source_bytes) / bytes
                        : seconds / static_cast<double>(timed.size());
    };

    double left = std::max(rest_of_activity.value_or(0), expected(work.running.source_bytes) - work.running.seconds);
    for (const std::uint64_t source_bytes : work.waiting) left += expected(source_bytes);
    return left;
}

}  // namespace ql
