#pragma once

#include "tests/ui/fixture.h"

#include <QObject>

namespace ql::test {

/// Each flow of the window, with the real widgets. A source file per page.
class WindowTest : public QObject, Fixture {
    Q_OBJECT

private slots:
    void init();
    void cleanup();

    void asks_for_the_card_once_and_converts_in_one_click();
    void a_detected_card_gets_the_flux_that_fits();
    void an_advised_mix_is_written_or_adjusted();

    void ranks_downloads_and_repairs_the_broken_one();
    void the_list_changes_while_it_is_compared();

    void biases_and_norms_fold_into_their_layer();
    void a_layer_is_pinned_in_its_cell_and_a_size_is_typed();
    void rare_options_wait_until_they_are_asked_for();
    void nothing_moves_when_a_message_or_a_job_appears();
    void every_term_of_art_has_a_tooltip();

    void the_manual_opens_and_follows_a_link();
    void the_pictures_of_the_manual_follow_its_width();
    void every_link_of_the_manual_leads_somewhere();

    void opens_by_demo_dialog_and_recent_list();
    void lists_filters_sorts_and_groups();
    void no_group_repeats_the_name_of_a_layer();
    void a_slow_or_bad_pattern_leaves_the_filter_usable();
    void selection_scroll_and_errors_outlast_plans_and_jobs();
    void previews_a_layer_and_then_all();
    void rapid_reselection_shows_only_the_last_layer();
    void shows_a_quantized_layer();
    void exports_tables_and_plots();
    void bad_and_vanishing_files_give_banners();
    void names_stay_plain_text();
    void remembers_its_layout_and_fits_a_small_screen();
    void opens_the_settings_of_1_0_0();

    void converts_and_compares_with_the_source();
    void overrides_undo_and_save_as_a_recipe();
    void takes_choices_from_a_reference();
    void cancels_while_previews_go_on();
    void queue_carries_on_past_a_failure();
    void quitting_mid_job_asks_and_leaves_nothing();
    void fits_a_size_by_slider();
    void an_obstacle_offers_its_remedy();
    void a_failed_job_is_mended_and_retried();
    void a_retry_takes_away_the_message_of_the_failure();
    void a_retry_spares_a_newer_file_and_updates_the_plan();
    void findings_lead_to_their_remedies();

    void the_options_show_any_request();
    void other_files_get_the_pins_and_the_fit();
    void convert_stays_under_the_pointer();
    void the_library_says_what_i_have();
    void library_rows_go_to_the_other_pages();
    void a_batch_ends_ready_to_publish();
    void a_retry_takes_away_the_count_of_failures();
    void a_stopped_batch_goes_on_after_a_restart();
    void a_batch_offers_to_requantize_and_to_rename();
    void waiting_jobs_change_places();
    void a_long_queue_shows_the_running_job();
    void the_plan_the_job_and_the_command_agree_after_any_edits();

    void renames_and_merges_loras_in_one_job();
    void writes_opens_and_repairs_a_gguf();
    void a_lora_for_another_model_changes_nothing();
    void takes_a_part_or_a_state_dict();
    void edits_the_metadata();

    void a_calibration_ranks_harm_and_rounds();
    void a_calibration_for_another_model_stops_the_plan();
    void installs_the_node();

    void screen_readers_hear_every_control_and_label();
    void no_two_controls_share_a_key();
    void the_window_thread_leaves_the_drive_alone();

    void compares_two_dropped_files();
    void a_finished_comparison_leaves_the_selection();
    void heat_maps_lead_to_the_worst_weight();
    void health_explains_and_repairs();

private:
    /// Starts a conversion on the held device, and returns once it is under way.
    void start_held_conversion();
    /// Presses Convert, and waits for the file.
    CheckpointPtr convert_and_open();
    /// The source in that format, under that name in the folder.
    Path download(const char* name, std::string_view format, const Path& source);
    void wait_for_cell(const QString& table, const std::string& layer, std::string_view key,
                       const std::string& text) const;

    std::unique_ptr<WindowDriver> user_;
};

}  // namespace ql::test
