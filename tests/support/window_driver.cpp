#include "tests/support/window_driver.h"

#include "ui/widgets/plot.h"

#include <QAbstractItemView>
#include <QApplication>
#include <QDropEvent>
#include <QFileDialog>
#include <QInputDialog>
#include <QMenu>
#include <QMessageBox>
#include <QMimeData>
#include <QSettings>
#include <QTabBar>
#include <QTabWidget>
#include <QTest>

namespace ql::test {
namespace {

/// Each answer that waits for its dialog is a running timer of this name.
constexpr auto kAnswer = "Answer to a dialog";

template <class Dialog>
void when_dialog_shows(QObject* owner, const std::function<void(Dialog&)>& answer) {
    auto* timer = new QTimer(owner);
    timer->setObjectName(kAnswer);
    QObject::connect(timer, &QTimer::timeout, [=] {
        auto* dialog = qobject_cast<Dialog*>(QApplication::activeModalWidget());
        if (dialog == nullptr) return;
        timer->stop();
        answer(*dialog);
    });
    timer->start(5);
}

[[noreturn]] void fail_to_find(const QString& entry, const QString& place) {
    fail(ErrorCode::Usage, "there is no usable '{}' in {}", entry.toStdString(), place.toStdString());
}

}  // namespace

Sandbox::Sandbox() {
    QApplication::setOrganizationName("quantlens");
    QApplication::setApplicationName("quantlens");
    QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
    QSettings::setDefaultFormat(QSettings::IniFormat);
    QSettings::setPath(QSettings::IniFormat, QSettings::UserScope, ui::qt_path(folder_.path()));
    qputenv("XDG_CACHE_HOME", to_text(folder_.path()).c_str());
    qputenv("XDG_CONFIG_HOME", to_text(folder_.path()).c_str());
    qputenv("APPDATA", to_text(folder_.path()).c_str());
}

void wait_for(const std::string& what, const std::function<bool()>& condition) {
    if (condition()) return;
    QEventLoop loop;
    QTimer timer;
    const QDeadlineTimer deadline(60'000);
    bool holds = false;
    QObject::connect(&timer, &QTimer::timeout, [&] {
        holds = holds || condition();
        if (holds || deadline.hasExpired()) loop.quit();
    });
    timer.start(2);
    loop.exec();
    if (holds) return;
    // Qt Test does not print an exception's text everywhere.
    qWarning("Waited in vain for %s", what.c_str());
    fail(ErrorCode::Usage, "waited in vain for {}", what);
}

WindowDriver::WindowDriver(std::vector<Device> devices)
    : window_(std::make_unique<ui::MainWindow>([devices = std::move(devices)] { return devices; })) {
    QApplication::setQuitOnLastWindowClosed(false);
    // The off-screen platform pretends to a small screen, which the window would fit itself to.
    window_->resize(1340, 720);
    window_->show();
    window_->activateWindow();
    wait_for("the window", [&] { return QApplication::activeWindow() == window_.get(); });
}

QWidget* WindowDriver::visible(const QString& name) const {
    for (QWidget* found : window_->findChildren<QWidget*>(name)) {
        if (found->isVisible()) return found;
    }
    return nullptr;
}

bool WindowDriver::shows(const QString& name) const { return visible(name) != nullptr; }

QWidget& WindowDriver::widget(const QString& name) const {
    wait_for(name.toStdString(), [&] { return shows(name); });
    return *visible(name);
}

void WindowDriver::click(const QString& name) const {
    wait_for(name.toStdString() + " to be enabled", [&] { return shows(name) && visible(name)->isEnabled(); });
    QWidget& target = widget(name);
    QTest::mouseClick(&target, Qt::LeftButton, {}, QPoint(8, target.height() / 2));
}

void WindowDriver::choose(const QString& combo_box, const QString& entry) const {
    auto& box = find<QComboBox>(combo_box);
    const int exact = box.findText(entry);
    const int index = exact >= 0 ? exact : box.findText(entry, Qt::MatchStartsWith);
    if (index < 0 || !box.isEnabled()) fail_to_find(entry, combo_box);

    box.showPopup();
    box.view()->setCurrentIndex(box.model()->index(index, 0));
    QTest::keyClick(box.view(), Qt::Key_Return);
    if (box.currentIndex() != index) fail_to_find(entry, combo_box);
}

void WindowDriver::choose_in_menu(const QString& button, const QString& entry) const {
    const auto& opener = find<QPushButton>(button);
    const QList<QAction*> actions = opener.menu()->actions();
    const auto found = std::ranges::find(actions, entry, &QAction::text);
    if (!opener.isEnabled() || found == actions.end() || !(*found)->isEnabled()) fail_to_find(entry, button);
    (*found)->trigger();
}

void WindowDriver::trigger(const QString& menu_entry) const {
    auto* action = window_->findChild<QAction*>(menu_entry);
    if (action == nullptr || !action->isEnabled()) fail_to_find(menu_entry, "the menus");
    action->trigger();
}

void WindowDriver::press(const QString& shortcut) const {
    window_->activateWindow();
    wait_for("the window to be active", [&] { return QApplication::activeWindow() == window_.get(); });
    QTest::keySequence(window_.get(), QKeySequence(shortcut));
}

void WindowDriver::type(const QString& field, const QString& text) const {
    auto& edit = find<QLineEdit>(field);
    edit.selectAll();
    QTest::keyClick(&edit, Qt::Key_Delete);
    QTest::keyClicks(&edit, text);
}

void WindowDriver::enter(const QString& field, const QString& text) const {
    type(field, text);
    if (QWidget* completions = QApplication::activePopupWidget()) completions->hide();
    QTest::keyClick(&widget(field), Qt::Key_Return);
}

void WindowDriver::show_tab(const QString& tabs, const QString& title) const {
    QTabBar* bar = find<QTabWidget>(tabs).tabBar();
    for (int index = 0; index < bar->count(); ++index) {
        if (!bar->isTabVisible(index) || !bar->tabText(index).startsWith(title)) continue;
        QTest::mouseClick(bar, Qt::LeftButton, {}, bar->tabRect(index).center());
        if (bar->currentIndex() == index) return;
    }
    fail_to_find(title, tabs);
}

void WindowDriver::drop(const std::vector<Path>& paths, QPoint place) const {
    QList<QUrl> urls;
    for (const Path& path : paths) urls << QUrl::fromLocalFile(ui::qt_path(path));
    QMimeData data;
    data.setUrls(urls);
    QDragEnterEvent enter(place, Qt::CopyAction, &data, Qt::LeftButton, {});
    QDropEvent dropped(place, Qt::CopyAction, &data, Qt::LeftButton, {});
    QApplication::sendEvent(window_.get(), &enter);
    QApplication::sendEvent(window_.get(), &dropped);
}

void WindowDriver::open(const Path& path) const {
    drop({path});
    wait_for("the file to open", [&] { return !window_->session().opening(); });
    show_tab("Pages", "Layers");
    wait_for("its layers", [&] { return table("Layers").rowCount() > 0; });
}

void WindowDriver::answer_file_dialog(const std::vector<Path>& paths) const {
    when_dialog_shows<QFileDialog>(window_.get(), [paths](QFileDialog& dialog) {
        QStringList names;
        for (const Path& path : paths)
            names << (paths.size() > 1 ? '"' + ui::qt_path(path.filename()) + '"' : ui::qt_path(path.filename()));
        dialog.setDirectory(ui::qt_path(paths.front().parent_path()));
        dialog.findChild<QLineEdit*>("fileNameEdit")->setText(names.join(' '));
        static_cast<QDialog&>(dialog).accept();
    });
}

void WindowDriver::answer_with_text(const QString& text) const {
    when_dialog_shows<QInputDialog>(window_.get(), [text](QInputDialog& dialog) {
        dialog.setTextValue(text);
        dialog.accept();
    });
}

void WindowDriver::answer_question(const QString& button) const {
    when_dialog_shows<QMessageBox>(window_.get(), [button](QMessageBox& box) {
        for (QAbstractButton* offered : box.buttons()) {
            if (offered->text() == button) offered->click();
        }
    });
}

bool WindowDriver::has_unused_answers() const {
    return window_ && std::ranges::any_of(window_->findChildren<QTimer*>(kAnswer), &QTimer::isActive);
}

void WindowDriver::wait_for_dialogs() const {
    wait_for("the dialogs", [&] { return !has_unused_answers(); });
}

void WindowDriver::click_row(const QString& table_name, const std::string& layer,
                             Qt::KeyboardModifiers modifiers) const {
    auto& view = find<ui::TableView>(table_name);
    wait_for("the row " + layer, [&] { return view.table_model().index_named(layer).isValid(); });
    const QModelIndex index = view.table_model().index_named(layer);
    view.scrollTo(index);
    QTest::mouseClick(view.viewport(), Qt::LeftButton, modifiers, view.visualRect(index).center());
}

std::string WindowDriver::cell(const QString& table_name, const std::string& layer, std::string_view key) const {
    const ui::TableModel& model = table(table_name);
    const auto row = model.rows().find(layer);
    if (!row) return "";
    const auto& columns = model.columns();
    const auto column = std::ranges::find(columns, key, &Column::key);
    if (column == columns.end()) fail_to_find(ui::qt(key), table_name);
    return model.index_of(*row)
        .siblingAtColumn(static_cast<int>(column - columns.begin()))
        .data()
        .toString()
        .toStdString();
}

QString WindowDriver::wait_for_text(const QString& name, const QString& part) const {
    const auto text = [&] { return shows(name) ? visible(name)->property("text").toString() : QString(); };
    try {
        wait_for("", [&] { return text().contains(part); });
    } catch (const Error&) {
        fail(ErrorCode::Usage, "{} says '{}', not '{}'", name.toStdString(), text().toStdString(), part.toStdString());
    }
    return text();
}

void WindowDriver::wait_for_banner(const QString& part) const {
    wait_for("a banner with " + part.toStdString(), [&] {
        return shows("Messages") &&
               std::ranges::any_of(visible("Messages")->findChildren<QLabel*>(), [&](const QLabel* label) {
                   return label->isVisible() && label->text().contains(part);
               });
    });
}

void WindowDriver::wait_for_plot(const QString& name) const {
    const auto& plot = find<ui::Plot>(name);
    wait_for(name.toStdString(), [&] { return !plot.series().empty(); });
}

void WindowDriver::wait_for_job_status(const QString& part) const {
    const ui::ConversionQueue& queue = window_->session().queue();
    wait_for("a job to say " + part.toStdString(), [&] {
        return queue.index(queue.rowCount() - 1, ui::ConversionQueue::kStatusColumn).data().toString().contains(part);
    });
}

void WindowDriver::wait_for_queue(std::size_t jobs, std::size_t failures) const {
    const ui::ConversionQueue& queue = window_->session().queue();
    wait_for("the queue", [&] { return queue.entries().size() >= jobs && queue.unfinished() == 0; });

    std::vector<std::string> messages;
    for (const auto& entry : queue.entries()) {
        if (entry.state != ui::ConversionQueue::State::Done)
            messages.emplace_back(entry.failure ? entry.failure->what() : "cancelled");
    }
    if (queue.entries().size() == jobs && messages.size() == failures) return;
    fail(ErrorCode::Usage, "of {} jobs, {} failed: {}", queue.entries().size(), messages.size(), join(messages, "; "));
}

}  // namespace ql::test
