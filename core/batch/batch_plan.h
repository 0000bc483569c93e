// What a batch will do, before it does any of it.
#pragma once

#include "core/batch/batch.h"
#include "core/request/order.h"

#include <optional>

namespace ql {

enum class JobFate : std::uint8_t {
    Write,
    Replace,
    Skip,  ///< If its hashes still hold when its turn comes.
    Refuse,
};

/// It holds no file open.
struct BatchJob {
    Source source;
    std::string variant;
    JobFate fate = JobFate::Refuse;
    Order order{};
    OrderOutline outline{};           ///< Without a destination if it could not be planned.
    std::optional<Error> obstacle{};  ///< Why it is refused. The other jobs can run all the same.
};

struct BatchPlan {
    Path folder{};
    std::vector<std::string> base_models{};
    std::vector<BatchJob> jobs{};    ///< All variants of the first source, and so on.
    std::vector<Path> inputs{};      ///< All that its jobs read.
    std::uint64_t needed_bytes = 0;  ///< The most that the folder's drive must have free.
    std::optional<std::uint64_t> free_bytes{};
    std::vector<std::string> warnings{};
    std::optional<Error> obstacle{};  ///< Why none of it may start.

    std::size_t count(JobFate fate) const;
    bool can_start() const { return !obstacle && count(JobFate::Refuse) < jobs.size(); }
    /// Whether a job is refused for a cause that this remedy would remove.
    bool offers(RemedyKind remedy) const;
};

/// With `replace`, other files of the outputs' names make way. A fit is measured now, into the context's cache.
/// Throws for a batch that is incomplete or misspelt.
BatchPlan plan_batch(const Batch& batch, bool replace, const JobContext& context);

}  // namespace ql
