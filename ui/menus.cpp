// The main window's menus and shortcuts.

#include "core/report/documents.h"
#include "ui/main_window.h"
#include "ui/manual.h"
#include "ui/pages/advice_page.h"
#include "ui/pages/batch_page.h"
#include "ui/pages/compare_page.h"
#include "ui/pages/health_page.h"
#include "ui/pages/layers_page.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"
#include "ui/widgets/exports.h"

#include <QActionGroup>
#include <QApplication>
#include <QMenuBar>

namespace ql::ui {
namespace {

QAction* add(QMenu* menu, const QString& text, const QString& shortcut, std::function<void()> action) {
    QAction* added = menu->addAction(text, menu, std::move(action));
    added->setShortcut(QKeySequence(shortcut));
    added->setObjectName(QString(text).remove('&').remove(QChar(0x2026)));
    return added;
}

bool is_picture(const QWidget* widget) {
    return dynamic_cast<const Plot*>(widget) != nullptr || dynamic_cast<const HeatView*>(widget) != nullptr ||
           dynamic_cast<const ErrorGrid*>(widget) != nullptr;
}

/// For what needs an open checkpoint.
QAction* needing_file(QAction* action, Session& session) {
    action->setEnabled(false);
    QObject::connect(&session, &Session::checkpoint_changed, action,
                     [action, &session] { action->setEnabled(session.checkpoint() != nullptr); });
    return action;
}

}  // namespace

void MainWindow::add_file_menu() {
    QMenu* menu = menuBar()->addMenu("&File");
    add(menu, "&Open…", "Ctrl+O", [this] { choose_checkpoint(); });
    add(menu, "Open a &folder…", "Ctrl+Shift+O", [this] {
        if (const auto folder = dialogs().ask_model_folder("Open a model's folder")) session_.open(*folder);
    });
    add(menu, "Open a &demo checkpoint", "", [this] { session_.open_demo(); });
    QMenu* recent = menu->addMenu("Open &recent");
    connect(menu, &QMenu::aboutToShow, this, [this, recent] {
        recent->clear();
        for (const Source& source : session_.settings().recent_sources()) {
            recent->addAction(source_with_folder(source).replace('&', "&&"), this,
                              [this, source] { session_.open(source); });
        }
        recent->setEnabled(!recent->isEmpty());
    });
    add(menu, "&Close", "Ctrl+W", [this] { session_.close(); });
    menu->addSeparator();
    add(menu, "Export the &table…", "Ctrl+E", [this] {
        if (auto* focused = dynamic_cast<TableView*>(focusWidget())) export_table(session_, *focused);
        else if (TableView* table = current_view()) export_table(session_, *table);
        else health_->export_findings();
    });
    add(menu, "Export the &plot…", "Ctrl+Shift+E", [this] { export_plot(); });
    add(menu, "Export the comparison as a &web page…", "", [this] { compare_->export_html(); });
    menu->addSeparator();
    add(menu, "&Quit", "Ctrl+Q", [this] { close(); });
}

void MainWindow::add_export_actions() {
    for (QWidget* widget : centralWidget()->findChildren<QWidget*>()) {
        if (auto* view = dynamic_cast<TableView*>(widget)) {
            connect(view->addAction("Export the table…"), &QAction::triggered, this,
                    [this, view] { export_table(session_, *view); });
        } else if (is_picture(widget)) {
            widget->setContextMenuPolicy(Qt::ActionsContextMenu);
            connect(widget->addAction("Export the picture…"), &QAction::triggered, this,
                    [this, widget] { export_picture(session_, *widget); });
        }
    }
}

/// The picture that has the focus, else the first plot on show.
void MainWindow::export_plot() {
    const auto plots = findChildren<Plot*>();
    const auto first =
        std::ranges::find_if(plots, [](const Plot* plot) { return plot->isVisible() && !plot->series().empty(); });
    if (is_picture(focusWidget())) export_picture(session_, *focusWidget());
    else if (first != plots.end()) export_picture(session_, **first);
    else banners_->show_notice({Tone::Info, "Select a layer, or click the picture to export."});
}

void MainWindow::add_edit_menu() {
    QMenu* menu = menuBar()->addMenu("&Edit");
    QAction* undo = session_.draft().history().createUndoAction(menu, "&Undo");
    QAction* redo = session_.draft().history().createRedoAction(menu, "&Redo");
    undo->setObjectName("Undo");
    redo->setObjectName("Redo");
    undo->setShortcuts(QKeySequence::Undo);
    redo->setShortcuts(QKeySequence::Redo);
    menu->addActions({undo, redo});
    // Nothing should change unseen.
    for (const QAction* action : {undo, redo})
        connect(action, &QAction::triggered, this, [this] {
            if (!layers_->isVisible()) show_page(layers_);
        });
    menu->addSeparator();
    add(menu, "&Filter the table", "Ctrl+F", [this] {
        if (TablePane* table = current_table()) table->focus_filter();
    });
    add(menu, "&Dismiss the message", "Esc", [this] { banners_->dismiss_newest(); });
}

void MainWindow::add_view_menu() {
    QMenu* menu = menuBar()->addMenu("&View");
    for (int index = 0; index < tabs_->count(); ++index) {
        add(menu, tabs_->tabText(index), QString("Ctrl+%1").arg(index + 1),
            [this, index] { show_page(tabs_->widget(index)); });
    }
    menu->addSeparator();
    QAction* tree = add(menu, "&Group layers by block", "Ctrl+T", [] {});
    tree->setCheckable(true);
    connect(tree, &QAction::toggled, this, [this](bool grouped) {
        for (TablePane* table : findChildren<TablePane*>()) table->set_grouped(grouped);
        session_.settings().set("grouped", grouped);
    });
    tree->setChecked(session_.settings().value("grouped").toBool());
    menu->addSeparator();
    auto* themes = new QActionGroup(menu);
    for (const auto& [theme, name] :
         {std::pair{Theme::System, "System"}, {Theme::Light, "Light"}, {Theme::Dark, "Dark"}}) {
        const QString word = QString(name).toLower();
        QAction* action = themes->addAction(add(menu, QString("&%1 theme").arg(name), "", [this, chosen = theme, word] {
            apply_theme(chosen);
            session_.settings().set("theme", word);
        }));
        action->setCheckable(true);
        if (theme != Theme::System && session_.settings().value("theme").toString() != word) continue;
        action->setChecked(true);
        apply_theme(theme);
    }
    // Qt 6.4 does not say when the system's choice changes, but the user then comes back from the settings.
    connect(qApp, &QApplication::applicationStateChanged, this, [system = themes->actions().front()] {
        if (system->isChecked()) apply_theme(Theme::System);
    });
}

void MainWindow::add_run_menu() {
    QMenu* menu = menuBar()->addMenu("&Tools");
    const auto on = [this](QWidget* page, std::function<void()> action) {
        return [this, page, action = std::move(action)] {
            if (!page->isVisible()) show_page(page);
            action();
        };
    };
    needing_file(add(menu, "Measure the &errors", "Ctrl+P", on(layers_, [this] { layers_->measure_errors(); })),
                 session_);
    menu->addSeparator();
    // From another page the shortcut only shows the plan: nobody should start a conversion unseen.
    add(menu, "&Convert", "Ctrl+Return", [this] {
        if (layers_->isVisible()) layers_->output().convert();
        else if (advice_->isVisible()) advice_->convert();
        else if (batch_->isVisible()) batch_->start();
        else if (session_.checkpoint()) show_page(layers_);
    });
    add(menu, "Convert &other files…", "", on(layers_, [this] { layers_->output().convert_other_files(); }));
    needing_file(
        add(menu, "Copy the co&mmand", "Ctrl+Shift+C", on(layers_, [this] { layers_->output().copy_command(); })),
        session_);
    add(menu, "&Load a recipe…", "", on(layers_, [this] { layers_->load_recipe(); }));
    needing_file(add(menu, "&Save the recipe…", "Ctrl+S", on(layers_, [this] { layers_->save_recipe(); })), session_);
    menu->addSeparator();
    needing_file(
        add(menu, "Choose a c&alibration…", "", on(layers_, [this] { layers_->show_calibration().choose_file(); })),
        session_);
    add(menu, "&Install the ComfyUI node…", "", [this] { layers_->show_calibration().install_node(); });
    menu->addSeparator();
    add(menu, "&Next difference", "F8", on(compare_, [this] { compare_->step_to_difference(1); }));
    add(menu, "P&revious difference", "Shift+F8", on(compare_, [this] { compare_->step_to_difference(-1); }));
}

void MainWindow::add_help_menu() {
    QMenu* menu = menuBar()->addMenu("&Help");
    add(menu, "&Manual", "F1", [this] {
        if (manual_ == nullptr) manual_ = manual_window(this);
        manual_->show();
        manual_->raise();
        manual_->activateWindow();
    });
    add(menu, "&About Quantlens", "", [this] {
        banners_->show_notice(
            {Tone::Info,
             QString("Quantlens %1 is free software under the GNU GPL, version 3 or later, without warranty. "
                     "Its figures are errors of weights, not a measure of picture quality.")
                 .arg(qt(program_version()))});
    });
}

}  // namespace ql::ui
