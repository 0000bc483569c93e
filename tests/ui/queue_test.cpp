#include "tests/ui/state_test.h"

#include <QAbstractItemModelTester>
#include <QTest>

namespace ql::test {
namespace {

using JobState = ui::ConversionQueue::State;

std::vector<JobState> states_of(const ui::ConversionQueue& queue) {
    std::vector<JobState> states;
    for (const auto& entry : queue.entries()) states.push_back(entry.state);
    return states;
}

bool is_open(const Path& file) {
    return std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/fd"), [&](const auto& descriptor) {
        std::error_code closed_meanwhile;
        return std::filesystem::equivalent(descriptor.path(), file, closed_meanwhile);
    });
}

}  // namespace

void StateTest::the_queue_goes_on_past_failures_and_cancels() {
    ui::ConversionQueue& queue = session_->queue();
    const QAbstractItemModelTester tester(&queue);
    write_bytes(*folder_ / "taken.sft", "mine");
    QVERIFY(queue.add(order_for("stopped.sft"), {.backend = held_}));
    for (const char* name : {"taken.sft", "dropped.sft", "good.sft"}) QVERIFY(queue.add(order_for(name), {}));
    QVERIFY(!queue.add(order_for("good.sft"), {}));
    wait_for("the first job", [&] { return held_->holding(); });
    QCOMPARE(states_of(queue),
             (std::vector{JobState::Running, JobState::Waiting, JobState::Waiting, JobState::Waiting}));

    // Rows move when one is cleared, and the running job must still find its own.
    const auto dropped = queue.entries()[2].id;
    queue.cancel(dropped);
    queue.remove(dropped);
    queue.remove(queue.entries()[0].id);
    queue.cancel(queue.entries()[0].id);
    held_->open();
    wait_for_queue();

    QCOMPARE(states_of(queue), (std::vector{JobState::Cancelled, JobState::Failed, JobState::Done}));
    QCOMPARE(queue.entries()[1].failure->code(), ErrorCode::Exists);
    QCOMPARE(queue.entries()[2].summary->outline.bytes, std::filesystem::file_size(*folder_ / "good.sft"));
    QCOMPARE(queue.index(2, ui::ConversionQueue::kFileColumn).data().toString(), "good.sft");
    QCOMPARE(join(folder_->names(), " "), "good.sft model_bf16.safetensors taken.sft");
}

void StateTest::only_the_running_job_holds_files_open() {
#ifndef __linux__
    QSKIP("This system does not list a process's open files.");
#endif
    const Path other = *folder_ / "other.safetensors";
    model_.write(other);
    ui::ConversionQueue& queue = session_->queue();
    queue.add(order_for("a.sft"), {.backend = held_});
    queue.add({ConvertRequest{.input = {.source = {other}, .like = {*folder_ / "a.sft"}}}}, {});
    wait_for("the first job", [&] { return held_->holding(); });
    QVERIFY(is_open(source_));
    QVERIFY(!is_open(other));

    held_->open();
    wait_for_queue();
    QCOMPARE(states_of(queue), (std::vector{JobState::Done, JobState::Done}));
    for (const std::string& name : folder_->names()) QVERIFY2(!is_open(*folder_ / name), name.c_str());

    open(source_);
    QVERIFY(is_open(source_));
    session_->close();
    wait_for("the source to be closed", [&] { return !is_open(source_); });
}

void StateTest::a_retry_takes_the_row_of_its_job() {
    write_bytes(*folder_ / "taken.sft", "mine");
    session_->enqueue(order_for("taken.sft"));
    wait_for_queue();
    const ui::Offer replace = notices_.back().offers.at(0);
    QCOMPARE(replace.text, "Replace it and retry");
    replace.action();
    wait_for_queue();
    QCOMPARE(states_of(session_->queue()), std::vector{JobState::Done});

    write_bytes(*folder_ / "taken.sft", "mine again");
    replace.action();
    QCOMPARE(session_->queue().unfinished(), 0U);
    QCOMPARE(notices_.back().tone, ui::Tone::Warning);
}

void StateTest::a_file_that_arrives_mid_job_is_spared() {
    const Path taken = *folder_ / "taken.sft";
    write_bytes(taken, "agreed to");
    Order order = order_for("taken.sft");
    order.replaces = os::state_of(taken);
    session_->queue().add(order, {.backend = held_});
    wait_for("the job", [&] { return held_->holding(); });
    write_bytes(taken, "a download that came later");
    held_->open();
    wait_for_queue();
    QCOMPARE(read_bytes(taken), "a download that came later");

    ui::Offer(notices_.back().offers.at(0)).action();
    wait_for_queue();
    QCOMPARE(states_of(session_->queue()), std::vector{JobState::Done});
}

void StateTest::a_job_tells_the_warnings_that_nobody_saw() {
    Order seen = order_for("seen.sft");
    seen.plan_digest = digest_of(*make_plan(Checkpoint::open(source_), {}));
    session_->enqueue(seen);
    session_->enqueue(order_for("unseen.sft"));
    wait_for_queue();
    QCOMPARE(states_of(session_->queue()), (std::vector{JobState::Done, JobState::Done}));
    QCOMPARE(notices_.size(), 1U);
    QVERIFY(notices_[0].text.startsWith("unseen.sft: the model's family is not recognised"));
}

}  // namespace ql::test
