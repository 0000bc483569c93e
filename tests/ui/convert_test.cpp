#include "core/base/units.h"
#include "tests/ui/window_test.h"

#include <QAbstractItemModelTester>
#include <QAbstractItemView>
#include <QApplication>
#include <QClipboard>
#include <QComboBox>
#include <QSlider>
#include <QTest>

namespace ql::test {

constexpr std::string_view kBf16Million = "\x74\x49";

void WindowTest::start_held_conversion() {
    user_->open(source_);
    user_->choose("Device", "Held");
    user_->press("Ctrl+2");
    user_->click("Convert");
    wait_for("the job to start", [&] { return held_->holding(); });
}

void WindowTest::converts_and_compares_with_the_source() {
    user_->open(source_);
    const QString summary = user_->wait_for_text("Plan summary", "6 layers in int8-convrot");
    user_->wait_for_text("Format hint", "Needs ComfyUI 0.27.0");
    user_->click("Convert");
    user_->wait_for_queue();
    QVERIFY(
        QString(summary).remove(',').contains(QString("Exactly %1 bytes").arg(std::filesystem::file_size(output_))));
    QVERIFY(read_bytes(output_) == read_bytes(converted(*folder_, Checkpoint::open(source_), {})->path()));

    user_->answer_file_dialog({*folder_ / "receipt.json"});
    user_->click("Save receipt");
    user_->wait_for_banner("Saved");
    QVERIFY(has(read_bytes(*folder_ / "receipt.json"), R"("untouched_tensors_identical": 1)"));
    user_->answer_question("Keep it");
    user_->click("Convert");
    user_->wait_for_dialogs();
    QCOMPARE(user_->window().session().queue().entries().size(), 1U);

    user_->click("Compare with source");
    user_->wait_for_text("Verdict", "1 identical, 6 different");
    user_->click("Open");
    user_->wait_for_text("Summary", "int8-convrot");
    user_->press("Ctrl+2");
    user_->wait_for_text("Plan status", "already quantized");
    QVERIFY(!user_->widget("Convert").isEnabled());
}

void WindowTest::overrides_undo_and_save_as_a_recipe() {
    user_->open(source_);
    const QAbstractItemModelTester tester(&user_->table("Layers"));
    user_->click_row("Layers", "blocks.0.mlp");
    user_->click_row("Layers", "blocks.2.mlp", Qt::ShiftModifier);
    user_->choose_in_menu("Set format", "nvfp4");
    user_->wait_for_text("Plan summary", "3 layers in nvfp4");
    user_->choose_in_menu("Set format", "Keep as it is");
    wait_for_cell("Layers", "blocks.2.attn", "action", "keep");
    user_->press("Ctrl+Z");
    wait_for_cell("Layers", "blocks.2.attn", "planned_format", "nvfp4");

    user_->type("Exclude", "10(");
    user_->wait_for_text("Plan status", "not a valid regular expression");
    user_->type("Exclude", "10.mlp");
    user_->choose("Format", "w4a4");
    user_->wait_for_text("Plan status", "ruins");
    user_->click("Copy command");
    const std::string output = shell_quoted(to_text(*folder_ / "model_w4a4.safetensors"));
    QVERIFY(QApplication::clipboard()->text().contains(
        ui::qt(fmt::format("{} --format w4a4 --exclude 10.mlp --pin {}", output, shell_quoted("blocks.0.mlp=nvfp4")))));

    user_->type("Output", "");
    user_->click("Copy command");
    QVERIFY(QApplication::clipboard()->text().contains(ui::qt(output + " --format w4a4")));

    const QString summary = user_->wait_for_text("Plan summary", "2 layers in w4a4").section(';', 0, 0);
    user_->answer_file_dialog({*folder_ / "mine.json"});
    user_->click("Save recipe");
    user_->wait_for_banner("mine.json");
    user_->type("Exclude", "");
    user_->choose("Format", "fp8");
    user_->choose_in_menu("Set format", "As the recipe says");
    user_->wait_for_text("Plan summary", "6 layers in fp8");
    user_->answer_file_dialog({*folder_ / "mine.json"});
    user_->click("Load recipe");
    user_->wait_for_text("Plan summary", summary);
}

void WindowTest::takes_choices_from_a_reference() {
    const auto reference =
        converted(*folder_, Checkpoint::open(source_), {.format = &format_named("mxfp8"), .exclude = {"attn"}});
    user_->open(source_);
    user_->answer_file_dialog({reference->path()});
    user_->click("Take choices from a file");
    user_->wait_for_text("Plan summary", "3 layers in mxfp8");
    QCOMPARE(user_->cell("Layers", "blocks.0.attn", "reason"), "not quantized in the reference");
}

void WindowTest::cancels_while_previews_go_on() {
    start_held_conversion();
    QCOMPARE(folder_->names().size(), 2U);
    user_->click_row("Layers", "blocks.2.mlp");
    user_->wait_for_plot("Error histogram");
    QVERIFY(user_->shows("Progress"));
    user_->click("Cancel");
    held_->open();
    user_->wait_for_job_status("Cancelled");
    QCOMPARE(folder_->names().size(), 1U);
}

void WindowTest::queue_carries_on_past_a_failure() {
    Model(model_).poke("blocks.2.mlp.weight", 0, "\xC0\x7F").write(*folder_ / "a_bf16.safetensors");
    model_.write(*folder_ / "b_bf16.safetensors");
    start_held_conversion();
    user_->choose("Format", "fp8");
    user_->click("Convert");
    wait_for("the second job", [&] { return user_->window().session().queue().unfinished() == 2; });
    user_->answer_file_dialog({*folder_ / "a_bf16.safetensors", *folder_ / "b_bf16.safetensors"});
    user_->trigger("Convert other files");
    QCOMPARE(user_->window().session().queue().unfinished(), 4U);
    held_->open();
    user_->wait_for_queue(4, 1);
    user_->wait_for_banner("blocks.2.mlp.weight holds NaN");
    QCOMPARE(join(folder_->names(), " "),
             "a_bf16.safetensors b_bf16.safetensors b_fp8.safetensors model_bf16.safetensors model_fp8.safetensors "
             "model_int8_convrot.safetensors");
}

void WindowTest::quitting_mid_job_asks_and_leaves_nothing() {
    start_held_conversion();
    user_->answer_question("Keep working");
    QVERIFY(!user_->window().close());
    user_->answer_question("Quit");
    QVERIFY(user_->window().close());
    held_->open();
    user_->destroy();
    QCOMPARE(folder_->names().size(), 1U);
}

void WindowTest::fits_a_size_by_slider() {
    user_->open(source_);
    user_->show_tab("Details", "Fit a size");
    user_->click("Measure");
    user_->wait_for_text("Fitted size", "At most");
    auto& slider = user_->find<QSlider>("Target size");
    QTest::keyClick(&slider, Qt::Key_Home);
    user_->wait_for_text("Plan summary", "6 layers in w4a8");
    for (int page = 0; page < 5; ++page) QTest::keyClick(&slider, Qt::Key_PageUp);
    user_->wait_for_text("Plan summary", "in int8-convrot");
    QVERIFY(user_->wait_for_text("Output", "mixed").endsWith("model_mixed.safetensors"));
    const QString promise = user_->wait_for_text("Fitted size", "total error").section(',', 0, 0).section(' ', 2);
    user_->click("Convert");
    user_->wait_for_queue();
    // The label rounds to 0.1 kB.
    const std::uint64_t size = std::filesystem::file_size(*folder_ / "model_mixed.safetensors");
    QVERIFY(size <= parse_size(promise.toStdString()) + 50);
    QVERIFY(size > parse_size(promise.toStdString()) * 9 / 10);
    user_->click("Clear the fit");
    user_->wait_for_text("Plan summary", "6 layers in int8-convrot");
}

void WindowTest::the_options_show_any_request() {
    user_->open(source_);
    const Selection selection{.format = &format_named("fp8"),
                              .scales = ScaleMode::MseClip,
                              .group_size = 1024,
                              .exclude = {"0.attn", "2.attn"},
                              .requantize = true};
    user_->window().session().draft().set({.input = {.selection = selection}, .destination = *folder_ / "b.sft"},
                                          "preset");
    user_->wait_for_text("Format hint", "Needs ComfyUI 0.4.0");
    const auto shown = [&] {
        QStringList texts;
        for (const char* box : {"Format", "Scales", "Rotation group"})
            texts << user_->find<QComboBox>(box).currentText();
        texts << user_->find<QLineEdit>("Exclude").text()
              << ui::file_name(ui::path_of(user_->find<QLineEdit>("Output").text()));
        return texts.join(' ') + (user_->find<QAbstractButton>("Requantize").isChecked() ? " ticked" : "");
    };
    QCOMPARE(shown(), "fp8 mseclip 1024 0.attn|2.attn b.sft ticked");

    user_->trigger("Undo");
    user_->wait_for_text("Plan summary", "6 layers in int8-convrot");
    QCOMPARE(shown(), "int8-convrot standard Automatic  model_int8_convrot.safetensors");
}

void WindowTest::other_files_get_the_pins_and_the_fit() {
    model_.write(*folder_ / "twin_bf16.safetensors");
    user_->open(source_);
    user_->click_row("Layers", "blocks.2.mlp");
    user_->choose_in_menu("Set format", "nvfp4");
    user_->show_tab("Details", "Fit a size");
    user_->click("Measure");
    user_->wait_for_text("Fitted size", "in the 5 layers not pinned");
    user_->wait_for_text("Format hint", "w6a8");
    const QWidget& hint = user_->widget("Format hint");
    QTRY_VERIFY(hint.height() >= hint.heightForWidth(hint.width()));
    user_->click("Convert");
    user_->wait_for_queue();

    user_->answer_file_dialog({*folder_ / "twin_bf16.safetensors"});
    user_->trigger("Convert other files");
    user_->wait_for_queue(2);
    user_->wait_for_banner("twin_mixed.safetensors: the model's family");
    QVERIFY(read_bytes(*folder_ / "twin_mixed.safetensors") == read_bytes(*folder_ / "model_mixed.safetensors"));
}

void WindowTest::convert_stays_under_the_pointer() {
    start_held_conversion();
    const QPoint before = user_->widget("Convert").mapToGlobal(QPoint());
    user_->click("Convert");
    user_->wait_for_banner("is in the queue already");
    user_->choose("Format", "w4a4");
    user_->click("Convert");
    wait_for("the second job", [&] { return user_->window().session().queue().unfinished() == 2; });
    QApplication::processEvents();
    QCOMPARE(user_->widget("Convert").mapToGlobal(QPoint()), before);

    // This is all that a button gets of a double click whose first half went elsewhere.
    QWidget& cancel = user_->widget("Cancel");
    QTest::mouseDClick(&cancel, Qt::LeftButton);
    QTest::mouseRelease(&cancel, Qt::LeftButton);
    held_->open();
    user_->wait_for_queue(2);
}

void WindowTest::a_long_queue_shows_the_running_job() {
    user_->open(source_);
    ui::ConversionQueue& queue = user_->window().session().queue();
    for (int job = 0; job < 12; ++job) {
        const ConvertRequest request{.input = {.source = {source_}}, .destination = folder_->fresh()};
        queue.add({request}, job == 6 ? JobContext{.backend = held_} : JobContext());
    }
    wait_for("the seventh job", [&] { return held_->holding() && queue.unfinished() == 6; });
    QCOMPARE(user_->find<QLabel>("Current job").text(), ui::file_name(queue.entries()[6].order.destination()));
    user_->press("Ctrl+5");
    QCOMPARE(user_->find<QTreeView>("Queue").indexAt({20, 5}), queue.index(0, 0));
}

void WindowTest::an_obstacle_offers_its_remedy() {
    user_->open(converted(*folder_, Checkpoint::open(source_), {})->path());
    user_->choose("Format", "fp8");
    QVERIFY(!user_->wait_for_text("Plan status", "already quantized").contains("--"));
    QVERIFY(!user_->widget("Convert").isEnabled());

    user_->click("Allow requantizing");
    user_->wait_for_text("Plan status", "already lossy");
    QVERIFY(user_->widget("Convert").isEnabled());
    QVERIFY(!user_->shows("Allow requantizing"));
}

void WindowTest::a_failed_job_is_mended_and_retried() {
    const Path large = *folder_ / "a_bf16.safetensors";
    const Path result = *folder_ / "a_fp16.safetensors";
    Model(model_).poke("blocks.2.mlp.weight", 0, kBf16Million).write(large);
    write_bytes(result, "an earlier file");
    user_->open(source_);
    user_->choose("Format", "fp16");
    user_->answer_file_dialog({large});
    user_->trigger("Convert other files");

    user_->click("Replace it and retry");
    user_->wait_for_banner("too large for fp16");
    QCOMPARE(read_bytes(result), "an earlier file");
    user_->click("Keep the layer and retry");
    user_->wait_for_queue();
    const Selection expected{.format = &format_named("fp16"), .exclude = {"blocks.2.mlp"}};
    QVERIFY(read_bytes(result) == read_bytes(converted(*folder_, Checkpoint::open(large), expected)->path()));
    // The remedy was for the other file, whose layer has the same name.
    wait_for_cell("Layers", "blocks.2.mlp", "action", "decode");
}

void WindowTest::a_retry_takes_away_the_message_of_the_failure() {
    const Path result = *folder_ / "a_int8_convrot.safetensors";
    model_.write(*folder_ / "a_bf16.safetensors");
    write_bytes(result, "an earlier file");
    user_->open(source_);
    user_->answer_file_dialog({*folder_ / "a_bf16.safetensors"});
    user_->trigger("Convert other files");
    user_->wait_for_banner("already exists");

    std::filesystem::remove(result);
    user_->trigger("Queue");
    user_->click("Retry");
    user_->wait_for_queue();
    QVERIFY(!user_->shows("Replace it and retry"));
}

void WindowTest::a_retry_spares_a_newer_file_and_updates_the_plan() {
    const Path large = *folder_ / "a_bf16.safetensors";
    const Path result = *folder_ / "a_fp16.safetensors";
    Model(model_).poke("blocks.2.mlp.weight", 0, kBf16Million).write(large);
    write_bytes(result, "an earlier file");
    user_->open(large);
    user_->choose("Format", "fp16");
    user_->wait_for_text("Plan summary", "in fp16");
    user_->answer_question("Replace");
    user_->click("Convert");
    user_->wait_for_banner("too large for fp16");

    write_bytes(result, "a file that nobody agreed to replace");
    user_->click("Keep the layer and retry");
    user_->wait_for_banner("already exists");
    QCOMPARE(read_bytes(result), "a file that nobody agreed to replace");
    wait_for_cell("Layers", "blocks.2.mlp", "action", "keep");
}

void WindowTest::findings_lead_to_their_remedies() {
    const Path bare = *folder_ / "bare.safetensors";
    Model::of(*converted(*folder_, Checkpoint::open(source_), {})).remove("blocks.0.attn.comfy_quant").write(bare);
    user_->open(bare);
    user_->choose("Format", "bf16");
    user_->wait_for_text("Plan status", "cannot be decoded");
    user_->click("Assume a format");
    auto& assume = user_->find<QComboBox>("Format to assume");
    QVERIFY(assume.view()->isVisible());
    assume.hidePopup();

    user_->choose("Format to assume", "int8-convrot");
    user_->answer_file_dialog({*folder_ / "mended.safetensors"});
    user_->click("Repair");
    user_->wait_for_text("Changes", "a wrong assumption gives noise");
    user_->wait_for_job_status("with 1 warning");
    user_->wait_for_queue();

    const Path stray = *folder_ / "stray.safetensors";
    Model(model_).add(float_tensor("blocks.0.attn.weight_scale", {}, std::array{1.0F})).write(stray);
    user_->open(stray);
    user_->press("Ctrl+4");
    user_->answer_file_dialog({source_});
    user_->click("Compare with the original");
    user_->wait_for_text("Verdict", "6 identical");
}

}  // namespace ql::test
