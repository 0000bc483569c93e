// The one table of layers, and the frame around the pages.

#include "tests/ui/window_test.h"

#include <QAbstractItemModelTester>
#include <QApplication>
#include <QHeaderView>
#include <QMenu>
#include <QSettings>
#include <QTabBar>
#include <QTest>

#include <map>

namespace ql::test {
namespace {

/// Where each control that is on show lies in the window, outside the two strips that messages and jobs own.
std::map<const QWidget*, QRect> places_of_controls(const WindowDriver& user) {
    QTest::qWait(30);
    std::map<const QWidget*, QRect> places;
    for (const QWidget* widget : user.widget("Pages").findChildren<QWidget*>()) {
        if (widget->isVisible() && widget->focusPolicy() != Qt::NoFocus)
            places[widget] = {widget->mapTo(&user.window(), QPoint()), widget->size()};
    }
    return places;
}

}  // namespace

void WindowTest::biases_and_norms_fold_into_their_layer() {
    user_->open(small_flux().save(*folder_)->path());
    const std::string qkv = "double_blocks.0.img_attn.qkv";
    ui::TableModel& model = user_->table("Layers");
    const QAbstractItemModelTester tester(&model);
    QCOMPARE(model.rowCount(), 21);
    QCOMPARE(user_->cell("Layers", qkv, "folded"), "bias, 2 norms");
    QCOMPARE(user_->cell("Layers", qkv, "bytes"), "132.1 kB");
    QStringList inside;
    for (int row = 0; row < model.rowCount(model.index_named(qkv)); ++row)
        inside << model.index(row, 0, model.index_named(qkv)).data().toString();
    QCOMPARE(inside.join(' '), "weight norm.key_norm.scale norm.query_norm.scale bias");

    user_->click_row("Layers", qkv + ".bias");
    user_->wait_for_text("Layer facts", "bf16 [256]");
    user_->press("Ctrl+T");
    QCOMPARE(model.index_named(qkv + ".bias").parent().parent(), model.index_named("double_blocks.0"));
    user_->press("Ctrl+T");
    user_->type("Filter", "key_norm");
    QTRY_COMPARE(model.rowCount(), 3);
}

void WindowTest::a_layer_is_pinned_in_its_cell_and_a_size_is_typed() {
    user_->open(source_);
    wait_for("the errors", [&] { return user_->cell("Layers", "blocks.2.mlp", "rel_l2").starts_with("0."); });
    auto& view = user_->find<ui::TableView>("Layers");
    const auto choose_in_popup = [](const QString& format) {
        auto& menu = dynamic_cast<QMenu&>(*QApplication::activePopupWidget());
        const QList<QAction*> actions = menu.actions();
        menu.setActiveAction(*std::ranges::find(actions, format, &QAction::text));
        QTest::keyClick(&menu, Qt::Key_Return);
    };
    const QModelIndex cell = view.table_model().index_named("blocks.2.mlp").siblingAtColumn(9);
    QTest::mousePress(view.viewport(), Qt::LeftButton, {}, view.arrow_of(cell).center());
    QVERIFY(QApplication::activePopupWidget() != nullptr);
    choose_in_popup("w4a8");
    wait_for("its new error", [&] { return user_->cell("Layers", "blocks.2.mlp", "rel_l2").starts_with("7."); });
    QCOMPARE(user_->cell("Layers", "blocks.2.mlp", "reason"), "pinned");
    QTest::keyClick(&view, Qt::Key_Up);
    QTest::keyClick(&view, Qt::Key_F2);
    QVERIFY(QApplication::activePopupWidget() != nullptr);
    choose_in_popup("fp8");
    wait_for_cell("Layers", "blocks.2.attn", "planned_format", "fp8");

    user_->show_tab("Details", "Fit a size");
    user_->enter("Typed size", "small");
    user_->wait_for_text("Fitted size", "is not a size");
    user_->enter("Typed size", "0,33 MB");
    user_->wait_for_text("Fitted size", "At most 330.0 kB, with a total error");
    const std::uint64_t size = convert_and_open()->file_bytes();
    QVERIFY(size <= 330'000 && size > 310'000);
}

void WindowTest::rare_options_wait_until_they_are_asked_for() {
    user_.reset();
    QSettings().remove("moreOptions");
    user_ = std::make_unique<WindowDriver>();
    user_->open(source_);
    QVERIFY(user_->shows("Format") && !user_->shows("Scales") && !user_->shows("Exclude"));
    user_->click("More options");
    user_->choose("Scales", "search");
    user_->click("More options");
    QVERIFY(!user_->shows("Scales"));
    user_->wait_for_text("More options", "(1 set)");
}

void WindowTest::nothing_moves_when_a_message_or_a_job_appears() {
    user_->open(source_);
    user_->wait_for_text("Plan summary", "Exactly");
    user_->choose("Device", "Held");
    ui::Session& session = user_->window().session();
    for (const char* page : {"Ctrl+1", "Ctrl+2", "Ctrl+3", "Ctrl+4"}) {
        user_->press(page);
        const auto before = places_of_controls(*user_);
        emit session.noticed({ui::Tone::Error, QString("Error on %1. ").arg(page).repeated(60)});
        emit session.noticed({ui::Tone::Warning, page});
        session.enqueue({ConvertRequest{.input = {.source = {source_}}, .destination = folder_->fresh()}});
        const auto after = places_of_controls(*user_);
        QVERIFY(before.size() > 3);
        for (const auto& [widget, place] : before)
            QVERIFY2(!after.contains(widget) || after.at(widget) == place, qPrintable(widget->objectName()));
    }
    user_->wait_for_banner("Error on Ctrl+4");
    QVERIFY(user_->shows("Read all") && user_->shows("Cancel"));
}

void WindowTest::every_term_of_art_has_a_tooltip() {
    const Path other = converted(*folder_, Checkpoint::open(source_), {})->path();
    user_->drop({source_});
    user_->wait_for_text("Proposal", "Which card");
    user_->open(source_);
    user_->click_row("Layers", "blocks.0.mlp");
    user_->wait_for_plot("Error histogram");
    user_->drop({source_, other});
    user_->wait_for_text("Verdict", "6 different");

    const QStringList plain_words{"Layer",         "File",      "Size",       "Layers",          "Note", "Remark",
                                  "Progress",      "Advice",    "What it is", "Where",           "Key",  "Value",
                                  "In the output", "Reference", "Candidate",  "Candidate's name"};
    int explained = 0;
    for (const QTreeView* view : user_->window().findChildren<QTreeView*>()) {
        for (int column = 0; column < view->model()->columnCount() && !view->isHeaderHidden(); ++column) {
            const QString title = view->model()->headerData(column, Qt::Horizontal).toString().trimmed();
            if (plain_words.contains(title)) continue;
            QVERIFY2(view->model()->headerData(column, Qt::Horizontal, Qt::ToolTipRole).toString().size() > 40,
                     qPrintable(title));
            ++explained;
        }
    }
    QVERIFY(explained > 30);
    for (const QWidget* widget : user_->window().centralWidget()->findChildren<QWidget*>()) {
        if (widget->inherits("QComboBox") || widget->inherits("QCheckBox"))
            QVERIFY2(!widget->toolTip().isEmpty(), qPrintable(widget->objectName()));
    }
}

}  // namespace ql::test
