// How long a row of jobs will still take.
#pragma once

#include "core/runtime/job.h"

#include <cstdint>
#include <optional>
#include <span>

namespace ql {

struct JobLoad {
    std::uint64_t source_bytes = 0;  ///< 0 if it is not known.
    double seconds = 0;              ///< That it has run for.
};

struct Workload {
    std::vector<JobLoad> finished{};
    JobLoad running{};
    Progress progress{};                   ///< Of the running one's present activity.
    std::vector<std::uint64_t> waiting{};  ///< Their source bytes.
};

/// By the pace of the finished jobs, or else of the running one. Nothing until there is enough to go by.
std::optional<double> seconds_left(const Workload& work);

}  // namespace ql
