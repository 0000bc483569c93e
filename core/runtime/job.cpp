#include "core/runtime/job.h"

#include "core/base/units.h"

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

}  // namespace ql
