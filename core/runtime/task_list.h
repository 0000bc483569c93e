#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/runtime/job.h"

#include <chrono>
#include <mutex>

namespace ql {

struct RowRange {
    std::uint64_t first = 0;
    std::size_t count = 0;
    std::uint64_t end() const { return first + count; }
};

/// A layer's rows as tasks of a few million weights. The cut depends on the shape alone, so sums merged
/// in band order are the same for any thread count, and it falls on whole tiles of swizzled scales.
std::vector<RowRange> bands_of(std::uint64_t rows, std::uint64_t columns);

/// One thread's device and memory.
class Workspace {
public:
    Workspace(const Backend& backend, std::stop_token stop) : backend_(backend), stop_(std::move(stop)) {}

    Worker& worker();
    void check_stop() const;

    /// A band in runs of the size that the backend likes.
    std::vector<RowRange> runs_of(RowRange band, std::uint64_t columns) const;
    /// The run as a dense source, decoded first if the layer is quantized.
    Rows read_dense(const Layer& layer, RowRange run);
    /// Replaces sums that f32 could not be trusted with by exact ones.
    ErrorSums settled(const ErrorSums& sums, const Rows& reference, const Rows& candidate);
    std::span<float> decode(const Rows& rows, RowBuffer& into);

    ReadBuffer source;
    ReadBuffer other;
    RowBuffer target;
    RowBuffer first_values;
    RowBuffer second_values;
    std::vector<std::uint8_t> bytes;

private:
    const Backend& backend_;
    std::stop_token stop_;
    std::unique_ptr<Worker> worker_;
};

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

/// Orders by shard, then by offset.
bool earlier_in_file(const Tensor* a, const Tensor* b);

}  // namespace ql
