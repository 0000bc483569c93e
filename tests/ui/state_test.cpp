#include "tests/ui/state_test.h"

namespace ql::test {

void StateTest::init() {
    set_up();
    notices_.clear();
    session_ = std::make_unique<ui::Session>();
    connect(session_.get(), &ui::Session::noticed, this,
            [this](const ui::Notice& notice) { notices_.push_back(notice); });
    session_->find_devices([found = devices()] { return found; });
    session_->set_device("cpu");
    wait_for("the devices", [&] { return session_->devices().size() == 2; });
}

void StateTest::cleanup() {
    held_->open();
    session_.reset();
    folder_.reset();
}

void StateTest::open(const Path& path) {
    session_->open({path});
    wait_for("the file", [&] { return !session_->opening(); });
}

Order StateTest::order_for(const char* name) const {
    return {ConvertRequest{.input = {.source = {source_}}, .destination = *folder_ / name}};
}

void StateTest::wait_for_queue() const {
    wait_for("the queue", [&] { return session_->queue().unfinished() == 0; });
}

const Plan& StateTest::settled_plan() const {
    const ui::ConversionDraft& draft = session_->draft();
    wait_for("the plan", [&] { return draft.readiness() || draft.planning_failure(); });
    if (draft.planning_failure()) throw Error(*draft.planning_failure());
    return *draft.planned()->plan;
}

}  // namespace ql::test
