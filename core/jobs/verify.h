// The proof that a receipt gives: hashes of both files, and that what was only copied is unchanged.
#pragma once

#include "core/plan/plan.h"
#include "core/runtime/task_list.h"

#include <span>
#include <string>
#include <vector>

namespace ql {

struct Verification {
    std::vector<std::string> source_hashes;                ///< One per shard.
    std::vector<std::vector<std::string>> adapter_hashes;  ///< The same for each adapter.
    std::string calibration_hash;
    std::string output_hash;
    std::size_t identical_tensors = 0;
};

/// A single file's own SHA-256, or for shards the SHA-256 of their hexadecimal digests end to end.
std::string checkpoint_hash(std::span<const std::string> shard_hashes);
void schedule_source_hashes(TaskList& tasks, const Checkpoint& source, std::vector<std::string>& digests);
/// Of its source, unless `verification` has those, its adapters and its calibration.
void schedule_input_hashes(TaskList& tasks, const Plan& plan, Verification& verification);

/// Hashes the output and reads its untouched tensors back. It hashes the sources too, unless `verification` has them.
/// `header` stands for the start of the output, if that is not written yet.
void verify(const Plan& plan, std::string_view header, const os::File& output, const JobContext& context,
            Verification& verification);
/// The same for an output that was finished earlier.
Verification verify_output(const Plan& plan, const Path& output, const JobContext& context);

}  // namespace ql
