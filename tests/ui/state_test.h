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

    void the_queue_goes_on_past_failures_and_cancels();
    void only_the_running_job_holds_files_open();
    void a_retry_takes_the_row_of_its_job();
    void a_file_that_arrives_mid_job_is_spared();
    void a_job_tells_the_warnings_that_nobody_saw();

    void the_session_remembers_whole_sources();
    void a_failed_opening_leaves_the_open_file();

    void a_whole_request_is_set_and_undone_in_one_step();
    void a_fit_is_a_goal_that_outlasts_pins_and_options();
    void a_later_choice_ends_a_fit_that_is_still_measuring();
    void an_outdated_plan_is_never_offered();
    void a_block_is_pinned_by_its_matrices();
    void another_source_keeps_only_the_options();
    void a_failed_job_can_become_the_draft();
    void typed_paths_mean_what_they_look_like();

private:
    /// Opens the file and waits for it.
    void open(const Path& path);

    /// From `source_` to that name in the folder.
    Order order_for(const char* name) const;
    void wait_for_queue() const;
    /// The plan of the draft, once it has been looked at.
    const Plan& settled_plan() const;

    std::unique_ptr<ui::Session> session_;
    std::vector<ui::Notice> notices_;
};

}  // namespace ql::test
