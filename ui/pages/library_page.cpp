#include "ui/pages/library_page.h"

#include "core/library/library_report.h"
#include "ui/text.h"
#include "ui/typed_path.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"

namespace ql::ui {
namespace {

constexpr auto kLibraryFolderKey = "libraryFolder";

}  // namespace

LibraryPage::LibraryPage(Session& session)
    : session_(session),
      scan_(new LibraryScan),
      selection_(new LayerSelection),
      folder_(named(new QLineEdit, "Library folder")),
      only_troubles_(named(new QCheckBox("Only &problems"), "Only problems")),
      table_(new TablePane("Library", *selection_, scan_->rows(),
                           {.tone = std::bind_front(&LibraryPage::tone_of, this)}, TablePane::Content::Files)),
      summary_(named(elided_heading(1), "Library summary")),
      notes_(new TextBox("File notes", 2)),
      open_(button("&Open it", this, [this] { open_selected(); })),
      check_(button(
          "Chec&k it", this,
          [this] { emit session_.remedy_chosen(remedy_on(to_text(selected().at(0).path), RemedyKind::Check)); })),
      compare_(button("Co&mpare them", this, [this] { emit compare_requested(selected()); })),
      convert_(button("&Convert them…", this, [this] { emit batch_requested(selected()); })) {
    explained(folder_, "A ComfyUI, whose extra_model_paths.yaml is then read too, or any folder of models");
    explained(only_troubles_, "Show only the files that will not load, or that lie in the wrong folder");
    explained(compare_, "Rank the selected files, with the largest as the original");
    explained(convert_, "Take the selected files to the Batch page");
    folder_->setPlaceholderText("The folder of your ComfyUI");
    table_->tools().insertWidget(2, only_troubles_);
    table_->set_empty_text("Choose the folder of your ComfyUI, or drop any folder of models here.");

    QPushButton* browse = button("&Browse…", this, [this] {
        if (const auto folder = Dialogs(session_, this).ask_model_folder("Choose a ComfyUI or a folder of models"))
            scan(folder->path);
    });
    setLayout(column({row({{labelled("Models &in", folder_), 3},
                           browse,
                           button("&Scan", this, [this] { scan_typed_folder(); }),
                           {new JobBar(scan_->job()), 2}}),
                      {table_, 1},
                      notes_,
                      row({{summary_, 1}, open_, check_, compare_, convert_})},
                     6));
    // They become children last, and so outlive the widgets that show them.
    scan_->setParent(this);
    selection_->setParent(this);
    connect_controls();
    draw_selection();
}

void LibraryPage::connect_controls() {
    connect(folder_, &QLineEdit::returnPressed, this, &LibraryPage::scan_typed_folder);
    connect(only_troubles_, &QCheckBox::toggled, this, &LibraryPage::filter_troubles);
    connect(&table_->view(), &TableView::activated, this, &LibraryPage::open_selected);
    connect(selection_, &LayerSelection::changed, this, &LibraryPage::draw_selection);
    connect(selection_, &LayerSelection::current_changed, this, &LibraryPage::draw_selection);
    connect(&table_->filter(), &RowFilter::applied, this, &LibraryPage::draw_selection, Qt::QueuedConnection);
    connect(scan_, &LibraryScan::finished, this, &LibraryPage::draw_outcome);
    connect(&scan_->rows(), &Rows::edited, this, [this] {
        if (!std::exchange(has_fitted_columns_, true)) table_->view().fit_columns("family");
        if (only_troubles_->isChecked()) filter_troubles();
    });
    connect(&scan_->job(), &BackgroundJob::running_changed, this,
            [this](bool running) { summary_->set_text(running ? "Reading…" : "The scan was stopped."); });
    connect(&scan_->job(), &BackgroundJob::failed, this, [this](const Error& error) {
        summary_->set_text({});
        table_->set_empty_text(shown(error.what()));
    });
}

void LibraryPage::showEvent(QShowEvent* /*event*/) {
    const QString remembered = session_.settings().value(kLibraryFolderKey).toString();
    if (!is_started_ && !remembered.isEmpty()) scan(path_of(remembered));
}

void LibraryPage::take_focus() {
    if (is_started_) table_->view().setFocus();
    else folder_->setFocus();
}

void LibraryPage::scan_typed_folder() {
    if (const Path folder = typed_path(folder_->text(), {}); !folder.empty()) scan(folder);
}

void LibraryPage::scan(const Path& folder) {
    is_started_ = true;
    has_fitted_columns_ = false;
    folder_->setText(qt_path(folder));
    session_.settings().set(kLibraryFolderKey, qt_path(folder));
    table_->set_empty_text("Looking for models…");
    selection_->clear();
    scan_->start(folder);
}

void LibraryPage::filter_troubles() {
    table_->filter().require([this](std::size_t row) {
        const LibraryScan::Trouble trouble = scan_->trouble(row);
        return !only_troubles_->isChecked() || trouble.fails || trouble.is_misplaced;
    });
}

std::optional<Tone> LibraryPage::tone_of(std::size_t row, std::string_view key) const {
    if (key == "belongs_in") return Tone::Warning;
    return key == "health" && scan_->trouble(row).fails ? std::optional(Tone::Error) : std::nullopt;
}

std::vector<Source> LibraryPage::selected() const {
    std::vector<Source> sources;
    for (const std::string& name : table_->selected_names())
        sources.push_back({scan_->path_of_row(scan_->rows().find(name).value())});
    return sources;
}

void LibraryPage::open_selected() {
    if (const std::vector<Source> sources = selected(); sources.size() == 1)
        emit session_.open_requested(sources.front());
}

void LibraryPage::draw_outcome() {
    summary_->set_text(shown(scan_->summary()));
    table_->set_empty_text(shown(scan_->summary()));
    table_->view().fit_columns("family");
    for (const std::string& warning : scan_->library()->listing.warnings)
        emit session_.noticed({Tone::Warning, shown(warning)});
}

void LibraryPage::draw_selection() {
    const std::size_t count = table_->selected_names().size();
    for (QPushButton* action : {open_, check_}) action->setEnabled(count == 1);
    compare_->setEnabled(count > 1);
    convert_->setEnabled(count > 0);

    const std::optional<std::size_t> row = scan_->rows().find(selection_->current());
    const bool is_known = row && count > 0 && scan_->library() != nullptr;
    notes_->set_text(is_known ? shown(join(model_notes(*scan_->library(), *row), " ")) : QString());
}

}  // namespace ql::ui
