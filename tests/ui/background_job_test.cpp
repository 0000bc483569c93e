#include "tests/ui/state_test.h"

#include <QTest>

#include <set>

namespace ql::test {

void StateTest::a_job_runs_the_first_and_the_last_of_many_requests() {
    Gate gate;
    std::vector<int> ran;
    std::vector<int> delivered;
    std::set<std::thread::id> threads;
    bool first_was_stopped = false;
    ui::BackgroundJob job;
    for (int request = 0; request < 100; ++request) {
        const auto work = [&, request](const JobContext& context) {
            gate.pass();
            if (request == 0) first_was_stopped = context.stop.stop_requested();
            threads.insert(std::this_thread::get_id());
            ran.push_back(request);
            return request;
        };
        job.start({}, work, [&](int result) { delivered.push_back(result); });
        wait_for("the first to start", [&] { return gate.reached(); });
    }
    gate.open();
    wait_for("the job", [&] { return !job.running(); });

    QCOMPARE(ran, (std::vector{0, 99}));
    QCOMPARE(delivered, std::vector{99});
    QCOMPARE(threads.size(), 1U);
    QVERIFY(first_was_stopped);
}

void StateTest::a_cancelled_job_is_silent_and_an_interrupted_one_reports() {
    Gate gate;
    std::vector<std::string> heard;
    ui::BackgroundJob job;
    connect(&job, &ui::BackgroundJob::failed, this,
            [&](const Error& error) { heard.emplace_back(code_name(error.code())); });
    const auto start = [&] {
        const auto work = [&](const JobContext&, const ui::BackgroundJob::Publish& publish) {
            gate.pass();
            publish([&] { heard.emplace_back("published"); });
            return 0;
        };
        job.start({}, work, [&](int) { heard.emplace_back("done"); });
    };

    start();
    wait_for("the job to start", [&] { return gate.reached(); });
    job.cancel();
    QVERIFY(!job.running());

    // This one is still waiting when it is interrupted.
    start();
    job.interrupt();
    QVERIFY(job.running());
    gate.open();
    wait_for("the job", [&] { return !job.running(); });
    QCOMPARE(join(heard, " "), "cancelled");

    start();
    wait_for("the job", [&] { return !job.running(); });
    QCOMPARE(join(heard, " "), "cancelled published done");
}

void StateTest::large_objects_are_released_off_the_window_thread() {
    std::atomic<std::thread::id> released_on{};
    const int object = 0;
    const auto note_thread = [&](const int*) { released_on = std::this_thread::get_id(); };
    ui::released_in_background(std::shared_ptr<const int>(&object, note_thread)).reset();
    wait_for("the release", [&] { return released_on != std::thread::id(); });
    QVERIFY(released_on != std::this_thread::get_id());
}

}  // namespace ql::test
