#pragma once

#include "tests/support/files.h"
#include "ui/main_window.h"
#include "ui/text.h"
#include "ui/widgets/table_pane.h"

// Working the real window as a user would: by clicks, keys, drops and its own dialogs.
namespace ql::test {

/// Keeps settings and the demo out of the user's own folders while it lives.
class Sandbox {
public:
    Sandbox();

private:
    Folder folder_;
};

/// Runs the event loop until the condition holds; throws after a minute.
void wait_for(const std::string& what, const std::function<bool()>& condition);

class WindowDriver {
public:
    explicit WindowDriver(std::vector<Device> devices = {cpu_device()});

    ui::MainWindow& window() const { return *window_; }
    /// Destroys the window, as quitting does.
    void destroy() { window_.reset(); }

    /// The widget of that name that is on show; waits for it.
    QWidget& widget(const QString& name) const;
    template <class Widget>
    Widget& find(const QString& name) const {
        return dynamic_cast<Widget&>(widget(name));
    }
    bool shows(const QString& name) const;

    // Each of these throws if what it names is missing or disabled.

    /// Waits until the button is enabled.
    void click(const QString& name) const;
    void choose(const QString& combo_box, const QString& entry) const;
    void choose_in_menu(const QString& button, const QString& entry) const;
    void trigger(const QString& menu_entry) const;
    void press(const QString& shortcut) const;
    void type(const QString& field, const QString& text) const;
    /// Types, and then presses Return.
    void enter(const QString& field, const QString& text) const;
    void show_tab(const QString& tabs, const QString& title) const;
    void drop(const std::vector<Path>& paths, QPoint place = {300, 40}) const;
    /// Drops the file, and goes to its layers.
    void open(const Path& path) const;

    /// Call these before the click that raises the dialog.
    void answer_file_dialog(const std::vector<Path>& paths) const;
    void answer_question(const QString& button) const;
    void answer_with_text(const QString& text) const;
    bool has_unused_answers() const;
    void wait_for_dialogs() const;

    ui::TableModel& table(const QString& name) const { return find<ui::TableView>(name).table_model(); }
    void click_row(const QString& table_name, const std::string& layer, Qt::KeyboardModifiers modifiers = {}) const;
    /// Empty if there is no such row yet.
    std::string cell(const QString& table_name, const std::string& layer, std::string_view key) const;
    /// Waits until a label of that name holds the text, and returns all of its text.
    QString wait_for_text(const QString& name, const QString& part) const;
    void wait_for_banner(const QString& part) const;
    void wait_for_plot(const QString& name) const;
    void wait_for_job_status(const QString& part) const;
    /// Waits until the queue has come to rest with that many jobs, and throws unless just that many of them failed.
    void wait_for_queue(std::size_t jobs = 1, std::size_t failures = 0) const;

private:
    QWidget* visible(const QString& name) const;

    std::unique_ptr<ui::MainWindow> window_;
};

}  // namespace ql::test
