#include "core/runtime/task_list.h"
#include "core/jobs/analyse.h"
#include "tests/support/check.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

namespace ql::test {
namespace {

Stage stage_of(std::size_t slices) { return {.item = "test", .slices = slices_of({0, slices}, 1), .bytes = 1000}; }

void wait_until(const std::atomic<int>& counter, int count) {
    while (counter < count) std::this_thread::yield();
}

TEST_CASE("partial results are reduced in order, even if the first is the last to be ready") {
    const JobContext context{.threads = 3};
    TaskList tasks(context, "Testing");
    std::atomic<int> done = 0;
    std::vector<std::uint64_t> order;
    std::vector<std::uint64_t> order_at_finish;

    Stage stage = stage_of(6);
    stage.finish = [&](Workspace&) { order_at_finish = order; };
    const auto work = [&](Workspace&, Slice slice) {
        if (slice.first == 0) wait_until(done, 5);
        ++done;
        return slice.first;
    };
    tasks.add(stage, work, [&](std::uint64_t first) { order.push_back(first); });
    tasks.run();
    CHECK(order_at_finish == std::vector<std::uint64_t>{0, 1, 2, 3, 4, 5});
}

TEST_CASE("a stage starts only when the one that it comes after has finished, and the progress adds up") {
    Progress last;
    const JobContext context{.on_progress = [&](const Progress& progress) { last = progress; }, .threads = 4};
    TaskList tasks(context, "Testing");
    std::atomic<int> finished = 0;
    std::atomic<int> early = 0;

    std::optional<StageId> previous;
    for (int number = 0; number < 200; ++number) {
        Stage stage = stage_of(number % 7);
        if (previous) stage.after = {*previous};
        stage.finish = [&](Workspace&) { ++finished; };
        previous = tasks.add(stage, [&, number](Workspace&, Slice) { early += finished != number ? 1 : 0; });
    }
    tasks.run();
    CHECK(finished == 200);
    CHECK(early == 0);
    CHECK(last.done == 200'000);
}

TEST_CASE("a thread that would wait runs later stages early, as far as their memory allows") {
    const JobContext context{.threads = 2};
    TaskList tasks(context, "Testing");
    std::array<std::atomic<int>, 6> runs{};
    for (std::size_t i = 0; i < runs.size(); ++i) {
        const auto prepare = [&, i](Workspace&) {
            ++runs[i];
            if (i > 0) return;
            // The other thread cannot get past the stage that waits for this one, unless it goes ahead.
            while (runs[2] == 0) std::this_thread::yield();
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
            CHECK(runs[3] == 0);
        };
        Stage stage = stage_of(3);
        stage.after = {tasks.add({.item = "tables", .bytes_if_early = 30'000'000, .finish = prepare})};
        tasks.add(stage, [&, i](Workspace&, Slice) { CHECK(runs[i] == 1); });
    }
    tasks.run();
    for (const std::atomic<int>& count : runs) CHECK(count == 1);
}

TEST_CASE("a failure or a cancellation frees the threads that wait") {
    std::stop_source user;
    const auto run_with = [&](const std::function<void()>& ending) {
        const JobContext context{.stop = user.get_token(), .threads = 4};
        TaskList tasks(context, "Testing");
        Stage waiting = stage_of(8);
        waiting.after = {tasks.add(stage_of(1), [&](Workspace& space, Slice) {
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
            ending();
            space.check_stop();
        })};
        tasks.add(waiting, [](Workspace&, Slice) { fail(ErrorCode::Io, "it ran all the same"); });
        tasks.run();
    };
    CHECK_FAILS(run_with([] { fail(ErrorCode::BadValues, "the cause"); }), BadValues, "the cause");
    CHECK_FAILS(run_with([&] { user.request_stop(); }), Cancelled, "");
}

TEST_CASE("an analysis gives the same figures for any number of threads") {
    Folder folder;
    const auto source = Model{{weight(kLayer, {64, 1024})}}.save(folder);
    // A sample has sixteen bands, however small the layer is.
    const AnalysisRequest request{.layer = &layer_of(*source), .formats = {&format_named("nvfp4")}, .sample = true};
    const LayerAnalysis alone = analyse(*source, request, {.threads = 1});
    for (int round = 0; round < 10; ++round) {
        const LayerAnalysis shared = analyse(*source, request, {.threads = 8});
        CHECK(shared.by_column == alone.by_column);
        CHECK(shared.kurtosis == alone.kurtosis);
        CHECK(shared.formats[0].sums.error_squares == alone.formats[0].sums.error_squares);
    }
}

}  // namespace

}  // namespace ql::test
