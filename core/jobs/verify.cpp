#include "core/jobs/verify.h"

#include "core/jobs/byte_tasks.h"
#include "core/os/system.h"

#include <unordered_set>

namespace ql {

std::string checkpoint_hash(std::span<const std::string> shard_hashes) {
    return shard_hashes.size() == 1 ? shard_hashes.front() : os::sha256_of(join(shard_hashes, ""));
}

void schedule_source_hashes(TaskList& tasks, const Checkpoint& source, std::vector<std::string>& digests) {
    digests.resize(source.shards().size());
    for (std::size_t i = 0; i < digests.size(); ++i) schedule_hash(tasks, *source.shards()[i].file, digests[i]);
}

void schedule_input_hashes(TaskList& tasks, const Plan& plan, Verification& verification) {
    if (verification.source_hashes.empty()) schedule_source_hashes(tasks, *plan.source, verification.source_hashes);
    const std::vector<MergedAdapter>& adapters = plan.source->lineage().adapters;
    verification.adapter_hashes.resize(adapters.size());
    for (std::size_t i = 0; i < adapters.size(); ++i)
        schedule_source_hashes(tasks, *adapters[i].file, verification.adapter_hashes[i]);
    if (plan.calibration) schedule_hash(tasks, plan.calibration->file(), verification.calibration_hash);
}

void verify(const Plan& plan, std::string_view header, const os::File& output, const JobContext& context,
            Verification& verification) {
    TaskList tasks(context, "Verifying");
    schedule_hash(tasks, header, output, plan.file.size, verification.output_hash);
    schedule_input_hashes(tasks, plan, verification);

    // The untouched tensors are those that come from the source's own data, and not markers that the plan made.
    std::unordered_set<const ByteSource*> inputs;
    for (const Tensor& tensor : plan.source->tensors()) inputs.insert(tensor.source.get());
    for (std::size_t i = 0; i < plan.tensors.size(); ++i) {
        const Tensor& tensor = plan.tensors[i];
        if (!inputs.contains(tensor.source.get())) continue;
        if (!tensor.has_exact_values()) ++verification.identical_tensors;
        schedule_read_back(tasks, tensor, output, plan.file.offsets[i]);
    }
    tasks.run();
}

Verification verify_output(const Plan& plan, const Path& output, const JobContext& context) {
    const InputFile file(output);
    if (file.size() != plan.file.size)
        fail(ErrorCode::Io, "{} is no longer the file that was written; convert again", file.name());
    Verification verification;
    verify(plan, "", *file.handle(), context, verification);
    plan.source->require_intact();
    file.require_unchanged();
    return verification;
}

}  // namespace ql
