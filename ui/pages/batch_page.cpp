#include "ui/pages/batch_page.h"

#include "core/batch/batch_files.h"
#include "ui/text.h"
#include "ui/typed_path.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"

#include <QFormLayout>
#include <QRegularExpression>

namespace ql::ui {

BatchPage::BatchPage(Session& session)
    : session_(session),
      draft_(new BatchDraft(session)),
      rows_(new Rows),
      models_(new ModelList(session, *draft_)),
      folder_(named(new QLineEdit, "Batch folder")),
      pattern_(named(new QLineEdit, "Name pattern")),
      base_model_(named(new QLineEdit, "Base model")),
      strip_private_(named(new QCheckBox("Strip pr&ivate metadata"), "Strip private metadata")),
      replace_(named(new QCheckBox("&Replace files that are in the way"), "Replace files")),
      table_(new TableView("Batch plan", *rows_, {.tone = std::bind_front(&BatchPage::tone_of, this)})),
      notes_(named(new QPlainTextEdit, "Batch warnings")),
      card_(new Card(Tone::Info)),
      status_(new TextBox("Batch status", 2)),
      requantize_(button("Allow re&quantizing", this, [this] { draft_->allow_requantizing(); })),
      start_(button("&Start the batch", this, [this] { start(); })) {
    notes_->setReadOnly(true);
    notes_->setTextInteractionFlags(Qt::TextSelectableByMouse | Qt::TextSelectableByKeyboard);
    notes_->setTabChangesFocus(true);
    notes_->setPlaceholderText("No warnings.");
    notes_->setMinimumHeight(3 * fontMetrics().height());
    for (QWidget* part : std::initializer_list<QWidget*>{table_, notes_})
        part->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Ignored);
    table_->set_empty_text(
        "Each model is converted into each variant. The plans appear here before anything is written.");
    start_->setDefault(true);
    start_->setMinimumSize(130, 40);
    explained(requantize_, "Quantize models that are quantized already, whose errors then add up")->hide();

    QPushButton* load = button("&Load a batch…", this, [this] {
        if (const auto file = Dialogs(session_, this).ask_json_file("Load a batch")) draft_->load(*file);
    });
    QPushButton* save = explained(button("Save the bat&ch…", this, [this] { save_batch(); }),
                                  "For a later day, or for the command line");
    QPushButton* refresh =
        explained(button("Plan a&gain", this, [this] { draft_->replan(); }), "Look at the models and the folder anew");
    card_->setLayout(row({{status_, 1}, requantize_, start_}));
    card_->layout()->setContentsMargins(14, 4, 10, 4);
    setLayout(column({row({{models_, 1}, {new VariantList(session, *draft_), 1}, {make_form(), 1}}),
                      {table_, 2},
                      {notes_, 1},
                      row({load, save, refresh, {new JobBar(draft_->planning()), 1}}),
                      card_},
                     6));
    // They become children last, and so outlive the widgets that show them.
    draft_->setParent(this);
    rows_->setParent(this);
    connect_form();
    draw_fields();
}

QLayout* BatchPage::make_form() {
    explained(folder_, "The outputs and their model card go here");
    explained(pattern_,
              "{model} is the model's name without its precision, {variant} the variant's name, and {folder} the name "
              "of the model's folder");
    explained(base_model_,
              "The original's repository on the Hugging Face Hub, for the model card. Put commas between several.");
    explained(strip_private_, "Leave workflows, prompts, local paths and training captions out of the outputs");
    explained(replace_,
              "Without this, a job whose name is taken by another file is refused. A source is never replaced.");
    folder_->setPlaceholderText("Where the files go");
    base_model_->setPlaceholderText("owner/name on Hugging Face");
    QPushButton* browse = button("&Browse…", this, [this] {
        const auto chosen = Dialogs(session_, this).ask_model_folder("Choose the folder for the outputs");
        if (!chosen) return;
        draft_->edit([&](Batch& batch) { batch.folder = chosen->path; });
        draw_fields();
    });

    auto* form = new QFormLayout;
    form->addRow(heading("Outputs", 1));
    form->addRow("Folder", row({{folder_, 1}, browse}));
    form->addRow("&Names", pattern_);
    form->addRow("Base &model", base_model_);
    form->addRow(row({strip_private_, replace_}));
    return form;
}

void BatchPage::connect_form() {
    connect(folder_, &QLineEdit::textEdited, this, [this](const QString& text) {
        draft_->edit([&](Batch& batch) {
            batch.folder = typed_path(
                text, batch.sources.empty() ? typed_path("~", {}) : batch.sources.front().path.parent_path());
        });
    });
    connect(folder_, &QLineEdit::editingFinished, this, [this] { folder_->setText(qt_path(draft_->batch().folder)); });
    connect(pattern_, &QLineEdit::textEdited, this, [this](const QString& text) {
        draft_->edit([&](Batch& batch) { batch.name_pattern = text.trimmed().toStdString(); });
    });
    connect(base_model_, &QLineEdit::textEdited, this, [this](const QString& text) {
        std::vector<std::string> names;
        for (const QString& name : text.split(QRegularExpression(R"([,\s]+)"), Qt::SkipEmptyParts))
            names.push_back(name.toStdString());
        draft_->edit([&](Batch& batch) { batch.base_models = names; });
    });
    connect(strip_private_, &QCheckBox::clicked, this,
            [this](bool on) { draft_->edit([&](Batch& batch) { batch.strip_private = on; }); });
    connect(replace_, &QCheckBox::clicked, draft_, &BatchDraft::set_replaces);

    connect(draft_, &BatchDraft::changed, this, [this] { replace_->setChecked(draft_->replaces()); });
    connect(draft_, &BatchDraft::replaced, this, &BatchPage::draw_fields);
    connect(draft_, &BatchDraft::plan_changed, this, &BatchPage::draw_plan);
    connect(&draft_->planning(), &BackgroundJob::running_changed, this, &BatchPage::draw_plan);
    connect(&session_.queue(), &ConversionQueue::ended, this, [this](const ConversionQueue::Entry& job) {
        if (isVisible() && job.batch && session_.queue().outcomes_of(*job.batch)) draft_->replan();
    });
}

void BatchPage::set_models(const std::vector<Source>& sources) {
    Batch batch = draft_->batch();
    if (batch.sources != sources) batch.base_models.clear();
    batch.sources = sources;
    draft_->set(batch);
}

void BatchPage::start() {
    if (!draft_->can_start()) return;
    draft_->start();
    emit started();
}

void BatchPage::save_batch() {
    Dialogs(session_, this)
        .ask_target("Save the batch", "batch.json", {"JSON (*.json)"}, [this](const SaveTarget& target) {
            session_.save(
                target, [batch = draft_->batch()](const JobContext&) { return batch_text(with_settled_paths(batch)); });
        });
}

void BatchPage::showEvent(QShowEvent* /*event*/) { draft_->set_watched(true); }

void BatchPage::hideEvent(QHideEvent* event) {
    // A fit goes on being measured while the window is minimised.
    if (!event->spontaneous()) draft_->set_watched(false);
}

std::optional<Tone> BatchPage::tone_of(std::size_t row, std::string_view key) const {
    if (key != "fate" || !shown_ || row >= shown_->jobs.size()) return std::nullopt;
    const std::optional<Severity> severity = severity_of(shown_->jobs[row]);
    if (!severity) return std::nullopt;
    return severity == Severity::Error ? Tone::Error : Tone::Warning;
}

void BatchPage::draw_fields() {
    const Batch& batch = draft_->batch();
    folder_->setText(qt_path(batch.folder));
    pattern_->setText(qt(batch.name_pattern));
    base_model_->setText(qt(join(batch.base_models, ", ")));
    strip_private_->setChecked(batch.strip_private);
}

void BatchPage::draw_plan() {
    const auto say = [this](Tone tone, const QString& text) {
        card_->set_tone(tone);
        status_->set_text(text);
    };
    start_->setEnabled(draft_->can_start());
    requantize_->setVisible(draft_->planned() != nullptr && draft_->planned()->plan->offers(RemedyKind::Requantize));
    if (const std::optional<Error>& failure = draft_->failure()) {
        rows_->replace({});
        notes_->clear();
        if (failure->code() == ErrorCode::Usage) say(Tone::Info, shown(capitalised(failure->what())));
        else say(Tone::Error, shown(failure->what()));
        return;
    }
    const BatchDraft::Planned* planned = draft_->planned();
    if (planned == nullptr) {
        say(Tone::Info, draft_->planning().running() ? "Planning…" : "There is no plan yet.");
        return;
    }

    shown_ = planned->plan;
    rows_->replace(NamedTable(planned->table));
    table_->fit_columns("plan");
    notes_->setPlainText(shown_lines(planned->notes));
    if (const std::optional<Error>& obstacle = shown_->obstacle) say(Tone::Error, shown(obstacle->what()));
    else if (draft_->is_under_way()) say(Tone::Info, "The queue is still writing a batch into this folder.");
    else say(needs_attention(*shown_) ? Tone::Warning : Tone::Good, qt(planned->summary));
}

}  // namespace ql::ui
