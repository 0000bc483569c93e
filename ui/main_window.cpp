#include "ui/main_window.h"

#include "core/base/units.h"
#include "core/checkpoint/shard_index.h"
#include "ui/pages/advice_page.h"
#include "ui/pages/batch_page.h"
#include "ui/pages/compare_page.h"
#include "ui/pages/health_page.h"
#include "ui/pages/layers_page.h"
#include "ui/pages/library_page.h"
#include "ui/pages/queue_page.h"
#include "ui/pages/start_page.h"
#include "ui/panels/current_job.h"
#include "ui/panels/file_header.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"
#include "ui/widgets/page_tabs.h"

#include <QApplication>
#include <QCloseEvent>
#include <QMimeData>
#include <QScreen>
#include <QStackedWidget>
#include <QStandardItemModel>

namespace ql::ui {
namespace {

std::vector<Path> dropped_paths(const QMimeData& data) {
    std::vector<Path> paths;
    for (const QUrl& url : data.urls()) {
        if (url.isLocalFile()) paths.push_back(path_of(url.toLocalFile()));
    }
    return paths;
}

template <class Widget>
Widget* first_visible(const QWidget& parent) {
    for (QWidget* child : parent.findChildren<QWidget*>()) {
        if (auto* found = dynamic_cast<Widget*>(child); found != nullptr && found->isVisible()) return found;
    }
    return nullptr;
}

}  // namespace

MainWindow::MainWindow(std::function<std::vector<Device>()> list_devices)
    : banners_(new BannerArea(new FileHeader(session_))),
      stack_(new QStackedWidget),
      tabs_(named(new PageTabs, "Pages")),
      advice_(new AdvicePage(session_)),
      layers_(new LayersPage(session_)),
      compare_(new ComparePage(session_)),
      health_(new HealthPage(session_)),
      queue_(new QueuePage(session_)),
      library_(new LibraryPage(session_)),
      batch_(new BatchPage(session_)),
      devices_(named(new QComboBox, "Device")) {
    auto* start = new StartPage(session_);
    connect(start, &StartPage::open_requested, this, &MainWindow::choose_checkpoint);
    connect(start, &StartPage::compare_requested, this, [this] { show_page(compare_); });
    connect(start, &StartPage::library_requested, this, [this] { show_page(library_); });
    const auto add_page = [this](QWidget* page, const QString& title, const QString& question) {
        tabs_->setTabToolTip(tabs_->addTab(page, title), question);
    };
    add_page(advice_, "Advice", "What should I make of this model for my card?");
    add_page(layers_, "Layers", "What is in this file, and what becomes of each layer?");
    add_page(compare_, "Compare", "Which of these files is best?");
    add_page(health_, "Health", "Will ComfyUI load this file?");
    add_page(queue_, "Queue", "All conversions and repairs, finished or waiting");
    add_page(library_, "Library", "What do I have?");
    add_page(batch_, "Batch", "Convert several models into several formats, ready to publish");
    count_jobs_in_tab();
    devices_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    tabs_->setCornerWidget(panel(row({labelled(
        "Compute on", explained(devices_, "What Quantlens itself converts with. It has no effect on the result."))})));
    stack_->addWidget(start);
    stack_->addWidget(tabs_);
    // Messages and jobs have room of their own, so that none can move anything from under the pointer.
    setCentralWidget(panel(column({banners_, {stack_, 1}, new CurrentJob(session_)}, 6)));
    setAcceptDrops(true);
    // Text fields would otherwise take a dropped file for text.
    for (QWidget* child : centralWidget()->findChildren<QWidget*>()) child->setAcceptDrops(false);
    setWindowIcon(application_icon());
    setWindowTitle("Quantlens");
#ifdef Q_OS_MACOS
    qApp->installEventFilter(this);
#endif

    add_file_menu();
    add_edit_menu();
    add_view_menu();
    add_run_menu();
    add_help_menu();
    add_export_actions();
    connect_pages();
    restore_layout();
    show_devices();
    session_.find_devices(std::move(list_devices));
}

/// The pages use the session to their last moment, and Qt would delete them after it.
MainWindow::~MainWindow() {
    // A field reports its text when it loses the focus, so that must happen while its page still exists.
    if (QWidget* focused = focusWidget()) focused->clearFocus();
    for (QObject* pages : std::initializer_list<QObject*>{tabs_, stack_}) pages->disconnect(this);
    delete centralWidget();
}

void MainWindow::count_jobs_in_tab() {
    const auto show_count = [this] {
        const int jobs = session_.queue().rowCount();
        tabs_->setTabText(tabs_->indexOf(queue_), jobs == 0 ? "Queue" : QString("Queue (%1)").arg(jobs));
    };
    connect(&session_.queue(), &ConversionQueue::rowsInserted, tabs_, show_count);
    connect(&session_.queue(), &ConversionQueue::rowsRemoved, tabs_, show_count);
}

void MainWindow::connect_pages() {
    connect(&session_, &Session::noticed, banners_, &BannerArea::show_notice);
    connect(&session_, &Session::retried, banners_, &BannerArea::dismiss_failure_of);
    connect(&session_, &Session::file_opened, this, &MainWindow::show_checkpoint);
    connect(&session_, &Session::devices_changed, this, &MainWindow::show_devices);
    connect(&session_, &Session::waiting_changed, this,
            [this](bool waiting) { setCursor(waiting ? Qt::BusyCursor : Qt::ArrowCursor); });
    connect(&session_, &Session::layers_requested, this, [this] { show_page(layers_); });
    connect(&session_, &Session::compare_requested, this, &MainWindow::compare);
    connect(&session_, &Session::open_requested, this, [this](const Source& source) {
        if (may_leave_draft_for(source)) session_.open(source);
    });
    connect(&session_, &Session::model_requested, this, [this](const Source& source) {
        if (may_leave_draft_for(source))
            session_.open(source, [this, page = tabs_->currentWidget()] { show_page(page); });
    });
    connect(&session_, &Session::edit_requested, this, [this](const ConvertRequest& request) {
        if (may_leave_draft_for(request.input.source)) session_.edit_conversion(request);
    });
    connect(&session_, &Session::draft_requested, this, [this] { show_page(layers_); });
    connect(&session_, &Session::remedy_chosen, this, &MainWindow::apply_remedy);
    connect(library_, &LibraryPage::compare_requested, this, &MainWindow::compare_unordered);
    connect(library_, &LibraryPage::batch_requested, this, [this](const std::vector<Source>& sources) {
        batch_->set_models(sources);
        show_page(batch_);
    });
    connect(&session_, &Session::batch_page_requested, this, [this] { show_page(batch_); });
    connect(batch_, &BatchPage::started, this, [this] { show_page(queue_); });
    connect(devices_, &QComboBox::activated, this, &MainWindow::use_chosen_device);
    connect(health_, &HealthPage::checked, this, [this](std::size_t errors, bool just_opened) {
        tabs_->setTabText(tabs_->indexOf(health_),
                          errors == 0 ? "Health" : qt(fmt::format("Health ({})", counted(errors, "error"))));
        if (errors == 0 || !just_opened) return;
        banners_->show_notice({.tone = Tone::Warning,
                               .text = file_name(session_.checkpoint()->path()) + " will not work in ComfyUI as it is.",
                               .offers = {{"See why", [this] { show_page(health_); }}},
                               .is_about_open_file = true});
    });
}

void MainWindow::use_chosen_device() {
    session_.set_device(chosen_value(devices_));
    session_.settings().set("device", devices_->currentData());
}

bool MainWindow::may_leave_draft_for(const Source& source) {
    const ConvertRequest& draft = session_.draft().request();
    const Source& open = session_.source();
    std::vector<std::string> lost;
    const bool has_choices = !draft.input.selection.pins.empty() || !draft.goal.empty();
    if (has_choices && source.model_alone() != open.model_alone()) lost = {"your pins", "your fit"};
    if (!open.adapters.empty() && source.adapters != open.adapters) lost.emplace_back("your LoRAs");
    if (lost.empty()) return true;
    return dialogs().confirm(
        "Opening " + source_name(source) + " discards " + qt(join(lost, " and ")) + " for " + source_name(open) + ".",
        "Open it", "Stay here");
}

void MainWindow::show_file(const std::string& name, const std::function<void()>& show) {
    const Source source{to_path(name)};
    if (session_.checkpoint() && session_.checkpoint()->name() == name) show();
    else if (may_leave_draft_for(source)) session_.open(source, show);
}

void MainWindow::apply_remedy(const Remedy& remedy) {
    const RemedyKind kind = remedy.kind;
    if (button_for(remedy).place == RemedyPlace::LayersPage) {
        show_page(layers_);
        layers_->apply_remedy(remedy);
    } else if (kind == RemedyKind::UseCpu) {
        choose_value(devices_, "cpu");
        use_chosen_device();
    } else if (kind == RemedyKind::CompareWithOriginal) {
        if (const auto source = dialogs().ask_checkpoint("Choose the file that it was made from"))
            compare(*source, {to_path(remedy.file)});
    } else if (kind == RemedyKind::ChooseStateDict || kind == RemedyKind::ChoosePart) {
        if (tabs_->currentWidget() == compare_ && compare_->take_choice(remedy)) return;
        const Source source = Source{to_path(remedy.file)}.with_choice(remedy);
        if (may_leave_draft_for(source)) session_.open(source);
    } else if (kind == RemedyKind::Inspect) {
        show_file(remedy.file, [this] { show_page(layers_); });
    } else {
        show_file(remedy.file, [this, kind] {
            show_page(health_);
            if (kind == RemedyKind::RepairAssuming) health_->point_to_assumption();
        });
    }
}

void MainWindow::open_paths(const std::vector<Path>& paths) {
    if (paths.empty()) return;
    const std::vector<Source> sources = sources_at(paths);
    if (sources.size() == 1) {
        session_.open(sources.front());
        return;
    }
    compare_->set_files(sources.front(), {sources.begin() + 1, sources.end()});
    show_page(compare_);
}

void MainWindow::compare(const Source& reference, const Source& candidate) {
    compare_->show_candidate(reference, candidate);
    show_page(compare_);
}

void MainWindow::compare_unordered(const std::vector<Source>& files) {
    compare_->set_unordered_files(files);
    show_page(compare_);
}

void MainWindow::choose_checkpoint() {
    if (const auto source = dialogs().ask_checkpoint("Open a checkpoint")) session_.open(*source);
}

void MainWindow::show_page(QWidget* page) {
    tabs_->setCurrentWidget(page);
    stack_->setCurrentWidget(tabs_);
    if (page == advice_) advice_->take_focus();
    else if (page == queue_) queue_->setFocus();
    else if (page == library_) library_->take_focus();
    else if (TableView* table = current_view()) table->setFocus();
}

void MainWindow::show_checkpoint() {
    banners_->dismiss_those_about_file();
    const CheckpointPtr& checkpoint = session_.checkpoint();
    // Qt takes "[*]" in a title for its mark of unsaved changes.
    setWindowTitle(checkpoint ? file_name(checkpoint->path()).replace("[*]", "[ * ]") + " – Quantlens" : "Quantlens");
    if (!checkpoint) {
        compare_->set_files({}, {});
        stack_->setCurrentIndex(0);
        return;
    }
    if (is_dense_model(*checkpoint)) show_page(advice_);
    else show_page(layers_);
}

void MainWindow::show_devices() {
    JobContext automatic;
    choose_device(automatic, session_.devices(), "auto");
    devices_->clear();
    devices_->addItem("Auto: " + shown(automatic.gpu ? "CPU and " + automatic.gpu->name() : automatic.backend->name()),
                      "auto");
    const auto* entries = qobject_cast<QStandardItemModel*>(devices_->model());
    for (const Device& device : session_.devices()) {
        const std::string memory = device.memory > 0 ? ", " + size_text(device.memory) : "";
        devices_->addItem(shown(device.backend ? device.name + memory
                                               : shortened(fmt::format("{}: {}", device.name, device.problem), 60)),
                          device.backend ? qt(device.id) : QString());
        QStandardItem* entry = entries->item(devices_->count() - 1);
        entry->setEnabled(device.backend != nullptr);
        entry->setToolTip(tooltip(shown(device.problem)));
    }
    const QString remembered = session_.settings().value("device").toString();
    devices_->setCurrentIndex(remembered.isEmpty() ? 0 : std::max(0, devices_->findData(remembered)));
    session_.set_device(devices_->currentData().toString().toStdString());
}

TablePane* MainWindow::current_table() const { return first_visible<TablePane>(*tabs_); }

TableView* MainWindow::current_view() const { return first_visible<TableView>(*tabs_); }

void MainWindow::restore_layout() {
    const Settings& settings = session_.settings();
    constexpr QSize kFrame(16, 48);
    if (!restoreGeometry(settings.value("geometry").toByteArray()))
        resize(QSize(1340, 720).boundedTo(screen()->availableSize() - kFrame));
    for (QSplitter* split : findChildren<QSplitter*>())
        split->restoreState(settings.value("splitters/" + split->objectName()).toByteArray());
}

void MainWindow::save_layout() {
    Settings& settings = session_.settings();
    settings.set("geometry", saveGeometry());
    for (const QSplitter* split : centralWidget()->findChildren<QSplitter*>())
        settings.set("splitters/" + split->objectName(), split->saveState());
}

void MainWindow::closeEvent(QCloseEvent* event) {
    const std::size_t jobs = session_.unfinished_work();
    if (jobs > 0 &&
        !dialogs().confirm(qt(fmt::format("{} not finished. Quitting stops the work and leaves no partial file.",
                                          jobs == 1 ? "A job is" : std::to_string(jobs) + " jobs are")),
                           "Quit", "Keep working")) {
        event->ignore();
        return;
    }
    session_.queue().cancel_all();
    save_layout();
    event->accept();
}

/// The Finder hands a file over as an event to the application, and not as an argument.
bool MainWindow::eventFilter(QObject* watched, QEvent* event) {
    if (event->type() != QEvent::FileOpen) return QMainWindow::eventFilter(watched, event);
    const Source source{path_of(dynamic_cast<QFileOpenEvent&>(*event).file())};
    if (may_leave_draft_for(source)) session_.open(source);
    return true;
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    if (!dropped_paths(*event->mimeData()).empty()) event->acceptProposedAction();
}

void MainWindow::dropEvent(QDropEvent* event) {
    // Never a move, after which the sender would delete the file.
    event->setDropAction(Qt::CopyAction);
    event->accept();
    const std::vector<Path> paths = dropped_paths(*event->mimeData());
    const QPointF place = mapToGlobal(event->position());
    if (batch_->isVisible()) {
        batch_->add_models(sources_at(paths));
    } else if (library_->isVisible() && paths.size() == 1 && !has_checkpoint_extension(paths.front()) &&
               !is_shard_index(paths.front())) {
        library_->scan(paths.front());
    } else if (layers_->adapters().lies_under(place)) {
        layers_->adapters().add(paths);
    } else if (compare_->takes_drop(paths.size(), place)) {
        compare_->add_candidates(sources_at(paths));
    } else if (paths.size() > 2) {
        // A file manager hands them over in an order of its own.
        compare_unordered(sources_at(paths));
    } else {
        open_paths(paths);
    }
}

}  // namespace ql::ui
