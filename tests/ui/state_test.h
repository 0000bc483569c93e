#pragma once

#include "tests/ui/fixture.h"

#include <QObject>

namespace ql::test {

/// The window's state and jobs, without any widget. A source file per class.
class StateTest : public QObject, Fixture {
    Q_OBJECT

private slots:
    void init();
    void cleanup();

    void a_job_runs_the_first_and_the_last_of_many_requests();
    void a_cancelled_job_is_silent_and_an_interrupted_one_reports();
    void large_objects_are_released_off_the_window_thread();

private:
    /// Opens the file and waits for it.
    void open(const Path& path);

    std::unique_ptr<ui::Session> session_;
    std::vector<ui::Notice> notices_;
};

}  // namespace ql::test
