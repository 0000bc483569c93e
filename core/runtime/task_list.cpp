#include "core/runtime/task_list.h"

#include "core/os/system.h"

#include <atomic>
#include <thread>

namespace ql {
namespace {

constexpr std::uint64_t kMemoryForThreads = 150'000'000;

}  // namespace

void TaskList::add(std::string_view item, std::uint64_t bytes, std::function<void(Workspace&)> work) {
    progress_.total += bytes;
    tasks_.push_back({item, bytes, std::move(work)});
}

void TaskList::add_bands(const Layer& layer, std::span<const RowRange> bands,
                         const std::function<void(Workspace&, std::size_t, RowRange)>& work) {
    expect_columns(layer.layout.columns);
    for (std::size_t index = 0; index < bands.size(); ++index) {
        const RowRange band = bands[index];
        const auto bytes = static_cast<double>(layer.bytes()) * static_cast<double>(band.count) /
                           static_cast<double>(bands.back().end());
        add(layer.name, static_cast<std::uint64_t>(bytes),
            [work, index, band](Workspace& space) { work(space, index, band); });
    }
}

unsigned TaskList::thread_count() const {
    // Per thread: a handful of f32 copies of a run, and the scales of a band.
    const std::uint64_t per_thread =
        (20 * std::max<std::uint64_t>(columns_, context_.backend->weights_per_run())) + (32 * columns_);
    const std::uint64_t wanted = context_.threads != 0 ? context_.threads : os::usable_cores();
    const auto most = std::min<std::uint64_t>(
        {wanted, tasks_.size(), context_.backend->max_workers(), kMemoryForThreads / per_thread});
    return static_cast<unsigned>(std::max<std::uint64_t>(most, 1));
}

void TaskList::report(const Task& task) {
    if (!context_.on_progress) return;
    const std::scoped_lock lock(mutex_);
    const bool first = progress_.done == 0;
    progress_.done += task.bytes;
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
    if (seconds - progress_.seconds < 0.05 && progress_.done < progress_.total && !first) return;
    progress_.seconds = seconds;
    progress_.item = task.item;
    context_.on_progress(progress_);
}

void TaskList::run() {
    started_ = std::chrono::steady_clock::now();
    std::stop_source stop;
    const std::stop_callback forward(context_.stop, [&] { stop.request_stop(); });
    std::atomic<std::size_t> next{0};
    std::exception_ptr failure;
    const auto work = [&] {
        try {
            Workspace space(*context_.backend, stop.get_token());
            for (std::size_t index = next++; index < tasks_.size(); index = next++) {
                space.check_stop();
                tasks_[index].work(space);
                report(tasks_[index]);
            }
        } catch (...) {
            const std::scoped_lock lock(mutex_);
            if (!failure) failure = std::current_exception();
            stop.request_stop();
        }
    };
    {
        std::vector<std::jthread> helpers;
        for (unsigned i = 1; i < thread_count(); ++i) helpers.emplace_back(work);
        work();
    }
    if (failure) std::rethrow_exception(failure);
    if (context_.stop.stop_requested()) fail(ErrorCode::Cancelled, "cancelled");
}

bool earlier_in_file(const Tensor* a, const Tensor* b) {
    const InputFile* file_of_a = a != nullptr ? a->file() : nullptr;
    const InputFile* file_of_b = b != nullptr ? b->file() : nullptr;
    if (file_of_b == nullptr) return false;
    if (file_of_a == nullptr) return true;
    if (file_of_a != file_of_b) return file_of_a->path() < file_of_b->path();
    return a->offset < b->offset;
}

}  // namespace ql
