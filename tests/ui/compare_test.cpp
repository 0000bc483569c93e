#include "tests/ui/window_test.h"
#include "ui/widgets/heat_view.h"

#include <QAbstractItemModelTester>
#include <QTest>

namespace ql::test {

void WindowTest::compares_two_dropped_files() {
    Model other =
        Model::of(*converted(*folder_, Checkpoint::open(source_), {.exclude = {"attn"}})).remove("norm.weight");
    other.metadata["note"] = "new";
    other.write(output_);
    user_->drop({source_, output_});
    const QAbstractItemModelTester tester(&user_->table("Comparison"));
    QVERIFY(user_->wait_for_text("Verdict", "3 identical, 3 different")
                .contains("1 only in the reference; the metadata differs"));
    user_->wait_for_text("Grade", "Broken. Layer norm is missing.");
    user_->wait_for_text("Compared layer", "norm");
    user_->press("F8");
    user_->wait_for_text("Compared layer", "blocks.0.mlp");
    user_->press("F8");
    user_->wait_for_text("Compared layer", "blocks.2.mlp");
    user_->click("Previous");
    user_->click("Previous");
    user_->wait_for_text("Compared layer", "norm");

    QCOMPARE(user_->wait_for_text("Differ", "3"), "Differ  3");
    user_->click("Differ");
    QCOMPARE(user_->table("Comparison").rowCount(), 3);
    user_->click_row("Comparison", "blocks.10.mlp");
    user_->show_tab("Comparison views", "Histograms");
    user_->wait_for_plot("Difference histogram");
    user_->show_tab("Comparison views", "Metadata");
    QCOMPARE(user_->cell("Metadata and markers", "metadata note", "candidate"), "new");
    QCOMPARE(user_->cell("Metadata and markers", "marker of blocks.0.mlp and 2 more", "candidate"), kRotatedMarker);

    user_->answer_file_dialog({*folder_ / "page.html"});
    user_->click("Export page");
    user_->wait_for_banner("page.html");
    QVERIFY(has(read_bytes(*folder_ / "page.html"), "<td>blocks.10.mlp</td>"));
    user_->click("Swap");
    user_->wait_for_text("Verdict", "1 only in the candidate");
}

void WindowTest::a_finished_comparison_leaves_the_selection() {
    const Path other = converted(*folder_, Checkpoint::open(source_), {})->path();
    user_->open(source_);
    user_->choose("Device", "Held");
    user_->press("Ctrl+T");
    user_->drop({source_, other});
    user_->click_row("Comparison", "blocks.2");
    held_->open();
    user_->wait_for_text("Verdict", "1 identical, 6 different");
    QCOMPARE(join(user_->window().session().selection().names(), " "), "blocks.2.attn blocks.2.mlp");
    // The results have rewritten the rows, and the groups must still be found.
    QCOMPARE(user_->table("Comparison").index_named("blocks.10").row(), 2);
}

void WindowTest::heat_maps_lead_to_the_worst_weight() {
    model_.add(weight("wide", {1500, 2048})).write(source_);
    Model::of(*converted(*folder_, Checkpoint::open(source_), everything("int8-rowwise")))
        .poke("wide.weight", (1234 * 2048) + 567, "\x80")
        .write(output_);
    user_->drop({source_, output_});
    user_->wait_for_text("Verdict", "7 different");
    user_->click_row("Comparison", "wide");
    auto& maps = user_->find<ui::HeatView>("Heat maps");
    QTRY_VERIFY(maps.up_to_date());
    QVERIFY((maps.region() == Region{0, 0, 1500, 2048}));

    user_->click("Go to the worst weight");
    QVERIFY(user_->wait_for_text("Weight under the pointer", "Row 1234, column 567:").contains("code -128"));
    QTRY_VERIFY(maps.up_to_date());
    const Region close = maps.region();
    QVERIFY(close.columns < 10 && close.row <= 1234 && close.row + close.rows > 1234);
    QTest::mouseMove(&maps, maps.pane(2).topLeft() + QPoint(3, 3));
    user_->wait_for_text("Weight under the pointer", QString("Row %1, column %2:").arg(close.row).arg(close.column));
    QTest::keyClick(&maps, Qt::Key_Down);
    QCOMPARE(maps.region().row, close.row + 1);
    QTest::keyClick(&maps, Qt::Key_Minus);
    QVERIFY(maps.region().rows > close.rows);
    maps.setFocus();
    user_->answer_file_dialog({*folder_ / "maps.pdf"});
    user_->press("Ctrl+Shift+E");
    user_->wait_for_banner("maps.pdf");
    QVERIFY(read_bytes(*folder_ / "maps.pdf").starts_with("%PDF"));
    user_->click("Whole layer");
    QCOMPARE(maps.region().rows, 1500U);
}

void WindowTest::health_explains_and_repairs() {
    Model broken = Model::of(*converted(*folder_, Checkpoint::open(source_), {}));
    broken.set_marker("blocks.2.mlp", R"({"convrot": true, "per_row": true})")
        .poke("norm.weight", 0, "\xC0\x7F")
        .write(output_);
    user_->open(output_);
    user_->click("See why");
    user_->wait_for_text("Health summary", "1 error");
    user_->wait_for_text("Compatibility", "ComfyUI: 0.27.0 or later");
    user_->click("Show 1 layer");
    QCOMPARE(user_->table("Layers").rowCount(), 1);
    user_->press("Ctrl+4");
    user_->click("Scan the data");
    user_->wait_for_text("Health summary", "2 errors");
    QTRY_VERIFY(user_->shows("not-finite"));

    user_->answer_file_dialog({*folder_ / "mended.safetensors"});
    user_->click("Repair");
    user_->wait_for_queue();
    // The marker can be mended, and the NaN cannot.
    user_->wait_for_job_status("Still broken, with 1 fault");
    user_->wait_for_text("Changes", "Not repaired: ");
    QCOMPARE(layer_of(*Checkpoint::open(*folder_ / "mended.safetensors"), "blocks.2.mlp").marker->text(),
             kRotatedMarker);
}

}  // namespace ql::test
