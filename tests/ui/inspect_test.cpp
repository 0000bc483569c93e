#include "core/base/units.h"
#include "core/jobs/analyse.h"
#include "tests/ui/window_test.h"
#include "ui/widgets/overview.h"

#include <QAbstractItemModelTester>
#include <QListWidget>
#include <QPlainTextEdit>
#include <QScrollBar>
#include <QSettings>
#include <QTest>

namespace ql::test {

void WindowTest::opens_by_demo_dialog_and_recent_list() {
    user_->click("Open a demo checkpoint");
    QVERIFY(user_->wait_for_text("Summary", "MOSS-Image").contains("43 tensors"));
    user_->answer_file_dialog({source_});
    user_->press("Ctrl+O");
    user_->wait_for_text("Summary", "7 tensors");
    user_->press("Ctrl+W");
    auto& recent = user_->find<QListWidget>("Recent files");
    QCOMPARE(recent.count(), 2);
    recent.setCurrentRow(0);
    QTest::keyClick(&recent, Qt::Key_Return);
    user_->wait_for_text("Summary", "7 tensors");
    QVERIFY(user_->window().windowTitle().startsWith("model_bf16.safetensors"));
}

void WindowTest::lists_filters_sorts_and_groups() {
    user_->open(converted(*folder_, Checkpoint::open(source_), {.exclude = {"10"}})->path());
    ui::TableModel& model = user_->table("Layers");
    const QAbstractItemModelTester tester(&model);
    QCOMPARE(model.index(2, 0).data().toString(), "blocks.2.attn");
    QCOMPARE(model.rowCount(model.index(2, 0)), 3);
    QCOMPARE(model.index(1, 0, model.index(2, 0)).data().toString(), "weight_scale");
    QCOMPARE(user_->cell("Layers", "blocks.2.attn", "format"), "int8-convrot");

    user_->click_row("Layers", "blocks.2.mlp");
    user_->type("Filter", "MLP");
    user_->wait_for_text("Layer count", "3 of 7 layers");
    QCOMPARE(user_->find<ui::TableView>("Layers").currentIndex().row(), 1);
    user_->type("Filter", "BF16");
    QTRY_COMPARE(model.index(2, 0).data().toString(), "norm");
    user_->click("Filter by regular expression");
    user_->type("Filter", "^norm|0.attn$");
    QTRY_VERIFY(model.rowCount() == 3 && model.index(0, 0).data().toString() == "blocks.0.attn");
    user_->type("Filter", "");

    user_->find<ui::TableView>("Layers").sortByColumn(5, Qt::DescendingOrder);
    QCOMPARE(model.index(0, 0).data().toString(), "blocks.10.attn");
    user_->press("Ctrl+T");
    QCOMPARE(model.rowCount(), 4);
    QCOMPARE(model.index(0, 3).data().toString(), "bf16");
    QCOMPARE(model.index(1, 3).data().toString(), "int8-convrot");
    QVERIFY(user_->find<ui::TableView>("Layers").isExpanded(model.index_named("blocks.2")));
    QCOMPARE(model.index(0, 5).data().toString(), "262.1 kB");
    QCOMPARE(model.index(1, 0, model.index(0, 0)).data().toString(), "mlp");
}

void WindowTest::no_group_repeats_the_name_of_a_layer() {
    model_.add(weight("final.modulation.1", {16, 16}))
        .add(filled("final.modulation.1.bias", DType::BF16, {16}))
        .write(source_);
    user_->open(source_);
    user_->press("Ctrl+T");
    const ui::TableModel& model = user_->table("Layers");
    QStringList names;
    for (int row = 0; row < model.rowCount(); ++row) names << model.index(row, 0).data().toString();
    QCOMPARE(names.join(' '), "blocks.0 blocks.2 blocks.10 final.modulation.1 norm");
}

void WindowTest::a_slow_or_bad_pattern_leaves_the_filter_usable() {
    Model many;
    for (int block = 0; block < 1500; ++block)
        many.add(filled(fmt::format("model.diffusion_model.blocks.{}.attention.query", block), DType::BF16, {1}));
    user_->open(many.save(*folder_)->path());
    const ui::TableModel& model = user_->table("Layers");
    user_->click("Filter by regular expression");
    user_->type("Filter", R"((\w+\.?)+[XZ])");
    QCOMPARE(model.rowCount(), 1500);

    user_->type("Filter", "(");
    QTRY_COMPARE(model.rowCount(), 0);
    user_->type("Filter", R"(S\.149\d\.)");
    QTest::keyClick(&user_->widget("Filter"), Qt::Key_Return);
    user_->wait_for_text("Layer name", "blocks.1490.");
    QCOMPARE(model.rowCount(), 10);
}

void WindowTest::selection_scroll_and_errors_outlast_plans_and_jobs() {
    for (int block = 11; block < 200; ++block) model_.add(weight(fmt::format("blocks.{}.mlp", block), {16, 256}));
    model_.write(source_);
    user_->open(source_);
    user_->type("Include", "mlp");
    wait_for("the errors", [&] { return !user_->cell("Layers", "blocks.199.mlp", "rel_l2").empty(); });
    const std::string error = user_->cell("Layers", "blocks.199.mlp", "rel_l2");
    user_->click_row("Layers", "blocks.100.mlp");
    user_->click_row("Layers", "blocks.102.mlp", Qt::ControlModifier);

    auto& plan = user_->find<ui::TableView>("Layers");
    plan.sortByColumn(9, Qt::DescendingOrder);
    plan.verticalScrollBar()->setValue(120);
    const auto top_row = [&] { return plan.indexAt({0, 0}).data().toString(); };
    const QString top = top_row();

    // The two layers move to the head of the sorted table.
    user_->choose_in_menu("Set format", "w4a8");
    wait_for_cell("Layers", "blocks.102.mlp", "planned_format", "w4a8");
    user_->type("Exclude", "(");
    user_->wait_for_text("Plan status", "not a valid");
    user_->type("Exclude", "");
    user_->click("Convert");
    user_->wait_for_queue();
    QCOMPARE(top_row(), top);
    QCOMPARE(plan.selectionModel()->selectedRows(),
             (QModelIndexList{plan.model()->index(0, 0), plan.model()->index(1, 0)}));
    QCOMPARE(user_->cell("Layers", "blocks.199.mlp", "rel_l2"), error);

    user_->choose("Format", "fp8");
    wait_for_cell("Layers", "blocks.199.mlp", "planned_format", "fp8");
    QVERIFY(user_->cell("Layers", "blocks.199.mlp", "rel_l2") != error);
    user_->choose("Format", "int8-convrot");
    wait_for_cell("Layers", "blocks.199.mlp", "planned_format", "int8-convrot");
    QCOMPARE(user_->cell("Layers", "blocks.199.mlp", "rel_l2"), error);
}

void WindowTest::previews_a_layer_and_then_all() {
    user_->open(source_);
    const QAbstractItemModelTester tester(&user_->table("Layers"));
    user_->click_row("Layers", "blocks.2.mlp");
    user_->wait_for_plot("Error histogram");
    const auto output = converted(*folder_, Checkpoint::open(source_), {});
    const std::string error = percent_text(
        error_between(values_of(*Checkpoint::open(source_), "blocks.2.mlp"), values_of(*output, "blocks.2.mlp")));
    QCOMPARE(user_->cell("Formats side by side", "int8-convrot", "rel_l2"), error);

    auto& plot = user_->find<ui::Plot>("Value histogram");
    QCOMPARE(plot.series().size(), 2U);
    const double edge = plot.series()[0].x.back();
    QTest::keyClick(&plot, Qt::Key_Plus);
    QVERIFY(plot.series()[0].x.back() < 0.8 * edge);
    QTRY_VERIFY(plot.describe_point(plot.rect().center()).contains("Rotated (256): "));
    user_->choose_in_menu("Formats to preview", "nvfp4");
    wait_for("four formats", [&] { return user_->find<ui::Plot>("Error histogram").series().size() == 4; });

    user_->click("Measure errors");
    wait_for_cell("Layers", "blocks.2.mlp", "rel_l2", error);
    auto& grid = user_->find<ui::ErrorGrid>("Error by block and role");
    QTRY_COMPARE(grid.tiles().size(), 6U);
    QTest::mouseClick(&grid, Qt::LeftButton, {}, grid.rect_of(grid.tiles()[4]).center().toPoint());
    QCOMPARE(user_->window().session().selection().current(), "blocks.10.attn");
    QTest::keyClick(&grid, Qt::Key_Down);
    QCOMPARE(user_->find<ui::TableView>("Layers").currentIndex().data().toString(), "blocks.10.mlp");
}

void WindowTest::rapid_reselection_shows_only_the_last_layer() {
    model_.add(weight("big", {2560, 4096})).write(source_);
    user_->open(source_);
    for (int round = 0; round < 20; ++round) {
        user_->click_row("Layers", "big");
        QTest::qWait(round % 4);
        user_->click_row("Layers", "norm");
    }
    user_->wait_for_plot("Value histogram");
    // The heading is always the current layer's, so only the figures can give a stale analysis away.
    const auto file = Checkpoint::open(source_);
    const LayerAnalysis norm = analyse(*file, {.layer = &layer_of(*file, "norm")}, {});
    const QString figures = ui::qt(fmt::format("\nRMS {:.3g}, excess kurtosis {:.1f}", norm.rms, norm.kurtosis));
    for (int look = 0; look < 30; ++look) {
        QVERIFY(user_->wait_for_text("Layer facts", "RMS").startsWith("bf16 [256], 512 B" + figures));
        QTest::qWait(10);
    }
    QCOMPARE(user_->find<ui::Plot>("Value histogram").series().size(), 1U);
    // Another file, opened in the middle of an analysis of the first.
    user_->click_row("Layers", "big");
    user_->open(Model{{weight("big", {16})}}.save(*folder_)->path());
    QVERIFY(user_->wait_for_text("Layer facts", "RMS").startsWith("bf16 [16]"));
}

void WindowTest::shows_a_quantized_layer() {
    user_->open(converted(*folder_, Checkpoint::open(source_), {.format = &format_named("w4a4")})->path());
    user_->click_row("Layers", "blocks.0.attn");
    user_->show_tab("Layer views", "Codes");
    user_->wait_for_plot("Code use");
    QCOMPARE(user_->find<ui::Plot>("Code use").series()[0].x.front(), -8.0);
    user_->show_tab("Layer views", "Marker");
    QVERIFY(user_->find<QPlainTextEdit>("Marker").toPlainText().contains("\"format\": \"convrot_w4a4\""));
    user_->show_tab("Details", "File");
    QVERIFY(user_->find<QPlainTextEdit>("Metadata").toPlainText().contains("kept"));
    QCOMPARE(user_->cell("Summary by format", "w4a4", "layers"), "6");
}

void WindowTest::exports_tables_and_plots() {
    user_->open(source_);
    user_->click_row("Layers", "blocks.0.mlp");
    user_->wait_for_plot("Value histogram");
    user_->type("Filter", "norm");
    user_->wait_for_text("Layer count", "1 of 7");
    const auto exported = [&](const char* name, const char* shortcut) {
        user_->answer_file_dialog({*folder_ / name});
        user_->press(shortcut);
        user_->wait_for_banner(name);
        return read_bytes(*folder_ / name);
    };
    QCOMPARE(exported("t.csv", "Ctrl+E"),
             "name,shape,format,dtype,bytes,problem,action,planned_format,rel_l2,planned_bytes,reason\r\n"
             "norm,[256],bf16,BF16,512,,keep,bf16,,512,\"1-D, not a matrix\"\r\n");
    QVERIFY(has(exported("t.json", "Ctrl+E"), R"("name": "norm")"));
    user_->widget("Formats side by side").setFocus();
    QVERIFY(has(exported("f.csv", "Ctrl+E"), "p999_abs,clipped\r\nint8-convrot,"));
    QVERIFY(exported("p.png", "Ctrl+Shift+E").starts_with("\x89PNG"));
    QVERIFY(exported("p.pdf", "Ctrl+Shift+E").starts_with("%PDF"));
}

void WindowTest::bad_and_vanishing_files_give_banners() {
    write_bytes(*folder_ / "page.safetensors", "<html>Sign in</html>");
    user_->drop({*folder_ / "page.safetensors"});
    user_->wait_for_banner("web page");
    user_->press("Esc");
    QVERIFY(!user_->shows("Messages"));

    user_->open(source_);
    model_.remove("norm.weight").write(source_);
    user_->click_row("Layers", "blocks.0.attn");
    user_->wait_for_banner("changed while it was open");
    user_->click("Reopen");
    user_->wait_for_text("Summary", "6 tensors");
    std::filesystem::rename(source_, *folder_ / "moved");
    user_->wait_for_banner("moved or removed");
}

void WindowTest::names_stay_plain_text() {
    const std::string name = "<b>bold</b><img src=x>";
    user_->open(Model{{weight(name, {16, 16})}}.set_marker(name, R"({"format": "<h1>"})").save(*folder_)->path());
    user_->click_row("Layers", name);
    QVERIFY(user_->table("Layers").index(0, 0).data(Qt::ToolTipRole).toString().contains("&lt;b&gt;bold"));
    user_->wait_for_banner("will not work");
    int showing = 0;
    for (const QLabel* label : user_->window().findChildren<QLabel*>()) {
        if (!label->text().contains('<')) continue;
        ++showing;
        QCOMPARE(label->textFormat(), Qt::PlainText);
        QVERIFY(!label->toolTip().contains("<img"));
    }
    QVERIFY(showing >= 3);
}

void WindowTest::remembers_its_layout_and_fits_a_small_screen() {
    user_->open(source_);
    user_->click_row("Layers", "blocks.0.mlp");
    user_->wait_for_plot("Error histogram");
    QVERIFY(user_->window().minimumSizeHint().width() <= 1366);
    QVERIFY(user_->window().minimumSizeHint().height() <= 700);
    user_->trigger("Dark theme");
    user_->press("Ctrl+T");
    const QByteArray before = user_->find<QSplitter>("Convert columns").saveState();
    user_->find<QSplitter>("Convert columns").setSizes({300, 450, 500});
    const QByteArray moved = user_->find<QSplitter>("Convert columns").saveState();
    QVERIFY(moved != before);
    QVERIFY(user_->window().close());
    user_.reset();
    ui::apply_theme(ui::Theme::Light);

    const WindowDriver again;
    QCOMPARE(again.window().findChild<QSplitter*>("Convert columns")->saveState(), moved);
    again.open(source_);
    QVERIFY(ui::is_dark(again.window().palette()));
    QVERIFY(again.table("Layers").grouped());
    QCOMPARE(QSettings().value("version").toInt(), 1);
}

void WindowTest::opens_the_settings_of_1_0_0() {
    user_.reset();
    const QSettings released("tests/fixtures/1.0.0/quantlens.conf", QSettings::IniFormat);
    QCOMPARE(released.value("version").toInt(), 1);
    QSettings().clear();
    for (const QString& key : released.allKeys()) QSettings().setValue(key, released.value(key));
    ui::apply_theme(ui::Theme::Light);

    const WindowDriver user;
    QVERIFY(ui::is_dark(user.window().palette()));
    QVERIFY(user.find<QListWidget>("Recent files").item(0)->text().startsWith("demo_bf16.safetensors"));
    QCOMPARE(user.window().findChild<QSplitter*>("Convert columns")->saveState(),
             released.value("splitters/Convert columns").toByteArray());
    user.open(source_);
    QVERIFY(user.table("Layers").grouped());
    QCOMPARE(user.find<QComboBox>("Device").currentData(), "cpu");
    user.wait_for_text("Plan summary", "6 layers in w6a8");
    user.wait_for_text("More options", "1 set");
    user.click("More options");
    QCOMPARE(user.find<QComboBox>("Scales").currentText(), "search");
}

}  // namespace ql::test
