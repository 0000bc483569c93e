#pragma once

#include "core/runtime/workspace.h"

#include <chrono>
#include <mutex>

namespace ql {

/// Tasks that threads take strictly in the order added. That keeps reads in file order, and lets a
/// task wait for earlier ones. The first failure stops the rest and is thrown from `run`.
class TaskList {
public:
    TaskList(const JobContext& context, std::string stage)
        : context_(context), progress_{.stage = std::move(stage), .item = {}} {}

    /// `item` must outlive the list. `bytes` is the task's share of the progress.
    void add(std::string_view item, std::uint64_t bytes, std::function<void(Workspace&)> work);
    /// A task for each band of a layer's rows; `work` gets the band's index.
    void add_bands(const Layer& layer, std::span<const RowRange> bands,
                   const std::function<void(Workspace&, std::size_t, RowRange)>& work);
    /// Fewer threads run where rows are very long, to keep the memory bounded.
    void expect_columns(std::uint64_t columns) { columns_ = std::max(columns_, columns); }
    void run();

private:
    struct Task {
        std::string_view item;
        std::uint64_t bytes;
        std::function<void(Workspace&)> work;
    };

    unsigned thread_count() const;
    void report(const Task& task);

    const JobContext& context_;
    std::vector<Task> tasks_;
    std::uint64_t columns_ = 0;
    std::mutex mutex_;
    Progress progress_;
    std::chrono::steady_clock::time_point started_;
};

/// Orders by shard, then by offset, which is the order in which a disk reads fastest. What is in no file comes first.
bool earlier_in_file(const Tensor* a, const Tensor* b);

}  // namespace ql
