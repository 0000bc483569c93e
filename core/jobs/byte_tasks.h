// Work on bytes, whatever they mean. Every argument must outlive the task list.
#pragma once

#include "core/os/file.h"
#include "core/runtime/task_list.h"

#include <cstdint>
#include <string>

namespace ql {

/// Copies the tensor's bytes to `offset` in the output.
void schedule_copy(TaskList& tasks, const Tensor& tensor, const os::File& output, std::uint64_t offset);
/// Fails unless the output holds the tensor's bytes at `offset`.
void schedule_read_back(TaskList& tasks, const Tensor& tensor, const os::File& output, std::uint64_t offset);
/// Sets `digest` to the SHA-256 of the file's first `size` bytes.
void schedule_hash(TaskList& tasks, const os::File& file, std::uint64_t size, std::string& digest);

}  // namespace ql
