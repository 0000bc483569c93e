#pragma once

#include "ui/session.h"
#include "ui/widgets/dialogs.h"

#include <QMainWindow>

class QComboBox;
class QStackedWidget;
class QTabWidget;

namespace ql::ui {

class AdvicePage;
class BannerArea;
class BatchPage;
class ComparePage;
class LayersPage;
class LibraryPage;
class HealthPage;
class TablePane;
class TableView;

class MainWindow : public QMainWindow {
public:
    /// `list_devices` is called once, in the background.
    explicit MainWindow(std::function<std::vector<Device>()> list_devices);
    ~MainWindow() override;

    /// One path opens. Of more, the others are compared with the first.
    void open_paths(const std::vector<Path>& paths);
    Session& session() { return session_; }

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    Dialogs dialogs() { return {session_, this}; }
    void count_jobs_in_tab();
    void connect_pages();
    void add_file_menu();
    void add_edit_menu();
    void add_view_menu();
    void add_run_menu();
    void add_help_menu();
    void show_page(QWidget* page);
    void compare(const Source& reference, const Source& candidate);
    void compare_unordered(const std::vector<Source>& files);
    void apply_remedy(const Remedy& remedy);
    /// Asks if opening that would discard pins or a fit.
    bool may_leave_draft_for(const Source& source);
    /// Opens the file first unless it is the open one.
    void show_file(const std::string& name, const std::function<void()>& show);
    void use_chosen_device();
    void show_checkpoint();
    void show_devices();
    void choose_checkpoint();
    void add_export_actions();
    void export_plot();
    TablePane* current_table() const;
    TableView* current_view() const;
    void restore_layout();
    void save_layout();

    Session session_;
    BannerArea* banners_;
    QStackedWidget* stack_;
    QTabWidget* tabs_;
    AdvicePage* advice_;
    LayersPage* layers_;
    ComparePage* compare_;
    HealthPage* health_;
    QWidget* queue_;
    LibraryPage* library_;
    BatchPage* batch_;
    QComboBox* devices_;
    QWidget* manual_ = nullptr;  ///< Made when it is first asked for.
};

}  // namespace ql::ui
