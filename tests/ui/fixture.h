#pragma once

#include "core/os/monitor.h"
#include "tests/support/window_driver.h"

#include <atomic>

namespace ql::test {

/// Holds threads up until it is opened, so that "mid-job" needs no timing.
class Gate {
public:
    void pass();
    void open();
    bool reached() const { return reached_; }

private:
    os::Monitor monitor_;
    std::atomic<bool> reached_{false};
    bool open_ = false;
};

/// A device whose jobs wait at their start until it is opened.
class HeldBackend : public Backend {
public:
    std::string name() const override { return "Held"; }
    std::unique_ptr<Worker> make_worker() const override;

    bool holding() const { return gate_.reached(); }
    void open() { gate_.open(); }

private:
    mutable Gate gate_;
};

/// What each test starts with: fresh settings, a model of six matrices and a norm, and a held device.
class Fixture {
protected:
    void set_up();
    std::vector<Device> devices() const { return {cpu_device(), {.id = "cuda:0", .name = "Held", .backend = held_}}; }

    std::unique_ptr<Folder> folder_;
    Model model_;
    Path source_;
    Path output_;
    std::shared_ptr<HeldBackend> held_;
};

}  // namespace ql::test
