#include "tests/support/drive_watch.h"
#include "tests/ui/window_test.h"

#include <QTest>

namespace ql::test {

void WindowTest::the_window_thread_leaves_the_drive_alone() {
    if (!DriveWatch::available()) QSKIP("This build cannot see file calls.");
    write_bytes(*folder_ / "model_mixed.safetensors", "an earlier file");

    // The settings lie below that folder too. Qt's own file dialog looks at files as it likes, so none is opened.
    const DriveWatch watch(folder_->path().parent_path());
    user_->open(source_);
    user_->click_row("Layers", "blocks.0.mlp");
    user_->wait_for_plot("Error histogram");
    user_->click("Measure errors");
    user_->trigger("Dark theme");

    user_->press("Ctrl+2");
    user_->choose("Format", "fp8");
    user_->show_tab("Details", "Fit a size");
    user_->click("Measure");
    user_->wait_for_text("Fitted size", "total error");
    user_->click("Copy command");
    user_->answer_question("Replace");
    user_->click("Convert");
    user_->wait_for_queue();

    user_->click("Compare with source");
    user_->wait_for_text("Verdict", "different");
    user_->answer_question("Open it");
    user_->click("Open");
    user_->wait_for_text("Summary", "w6a8");
    user_->press("Ctrl+4");
    user_->click("Scan the data");
    wait_for("the scan", [&] { return !user_->widget("Scan the data").isEnabled(); });
    user_->click("Clear");
    user_->press("Ctrl+W");
    QTest::qWait(100);

    QVERIFY(watch.calls() > 50);
    QCOMPARE(join(watch.own_calls(), " "), "");
    QVERIFY(std::filesystem::exists(source_));
    QCOMPARE(watch.own_calls().size(), 1U);
}

}  // namespace ql::test
