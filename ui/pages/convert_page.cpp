#include "ui/pages/convert_page.h"

#include "core/base/units.h"
#include "core/container/output_file.h"
#include "core/report/documents.h"
#include "ui/text.h"
#include "ui/widgets/dialogs.h"

#include <QApplication>
#include <QClipboard>
#include <QMenu>

namespace ql::ui {
namespace {

struct Readiness {
    PreparedConversion conversion;
    std::optional<std::uint64_t> free;
};

Readiness readiness_of(ConvertRequest request, const PlanPtr& plan) {
    // The window asks before it replaces a file, so an existing one is no obstacle yet.
    request.replace = true;
    Readiness readiness{prepare(request, {}, plan), free_space(request.destination)};

    std::optional<Error>& obstacle = readiness.conversion.obstacle;
    if (!obstacle && request.destination.empty()) obstacle = Error(ErrorCode::Usage, "Give the output a name.");
    if (!obstacle && readiness.free && *readiness.free < plan->file.size)
        obstacle = Error(ErrorCode::Io, "There is not enough free space on that drive.");
    return readiness;
}

}  // namespace

class ConvertPage::PinChange : public QUndoCommand {
public:
    PinChange(ConvertPage& page, Pins pins, const QString& text)
        : QUndoCommand(text), page_(page), other_(std::move(pins)) {}

    void redo() override {
        std::swap(page_.pins_, other_);
        page_.fit_->outdate();
        page_.replan();
    }
    void undo() override { redo(); }

private:
    ConvertPage& page_;
    Pins other_;
};

ConvertPage::ConvertPage(Session& session)
    : session_(session),
      options_(new OptionsPanel(session)),
      table_(new TablePane(session, "Plan")),
      layer_(new LayerPanel(session)),
      fit_(new FitPanel(session, [this] { return own_request(); })),
      output_(named(new QLineEdit, "Output")),
      summary_(named(new ElidedLabel, "Plan summary")),
      status_card_(new Card(Tone::Warning)),
      status_(named(plain_label({}, true), "Plan status")),
      status_offers_(row({})) {
    table_->view().setRootIsDecorated(false);
    connect(&table_->model(), &TableModel::modelReset, this,
            [this] { table_->view().setRootIsDecorated(table_->model().grouped()); });
    add_override_menu();
    auto* side = named(new QTabWidget, "Plan details");
    side->addTab(panel(column({layer_}, 6)), "Layer");
    side->addTab(fit_, "Fit a size");
    QWidget* form = scrolling(panel(column({options_,
                                            row({button("Load recipe…", this, [this] { load_recipe(); }),
                                                 button("Save recipe…", this, [this] { save_recipe(); })}),
                                            {}})));
    form->setMinimumWidth(230);
    QSplitter* columns = splitter("Convert columns", Qt::Horizontal, {{form, 235}, {table_, 700}, {side, 400}});
    columns->setStretchFactor(0, 0);
    columns->setStretchFactor(1, 3);
    columns->setStretchFactor(2, 2);
    setLayout(column({{columns, 1}, make_footer()}, 6));

    connect(&session, &Session::checkpoint_changed, this, &ConvertPage::start_afresh);
    connect(&session, &Session::layer_selected, this, &ConvertPage::show_planned_layer);
    connect(&session.queue(), &ConversionQueue::ended, this, &ConvertPage::show_readiness);
    connect(options_, &OptionsPanel::changed, this, [this] {
        fit_->reset();
        replan();
    });
    connect(fit_, &FitPanel::changed, this, &ConvertPage::replan);
    connect(output_, &QLineEdit::textChanged, this, &ConvertPage::show_readiness);
    connect(&planning_, &BackgroundJob::failed, this, [this](const Error& error) {
        plan_.reset();
        planning_failure_ = error;
        table_->set_table({});
        table_->set_empty_text("There is no plan until the problem below is mended.");
        show_readiness();
    });
    session.report_failures(probing_);
}

QWidget* ConvertPage::make_footer() {
    convert_ = button("&Convert", this, [this] { convert_now(); });
    convert_->setDefault(true);
    convert_->setMinimumWidth(120);
    QLabel* label = plain_label("O&utput");
    label->setBuddy(output_);
    status_card_->setLayout(row({{status_, 1}, status_offers_}, 5));
    status_card_->layout()->setContentsMargins(12, 5, 5, 5);
    status_card_->hide();
    return panel(
        column({status_card_, row({label, {output_, 1}, button("Browse…", this, [this] { choose_destination(); })}),
                row({{summary_, 1},
                     button("Copy command", this, [this] { copy_command(); }),
                     button("Convert other files…", this, [this] { convert_other_files(); }),
                     convert_})}));
}

void ConvertPage::add_override_menu() {
    auto* menu = new QMenu("Set format", this);
    menu->addAction("As the recipe says", this, [this] { override_selected(std::nullopt); });
    menu->addAction("Keep as it is", this, [this] { override_selected(Pin{}); });
    menu->addSeparator();
    for (const Format& format : all_formats())
        menu->addAction(qt(format.name), this, [this, &format] { override_selected(Pin{&format}); });
    auto* opener = named(new QPushButton("Se&t format"), "Set format");
    opener->setToolTip("Override the format of the selected layers");
    opener->setMenu(menu);
    opener->setEnabled(false);
    table_->tools().addWidget(opener);
    table_->view().addAction(menu->menuAction());
    connect(table_->view().selectionModel(), &QItemSelectionModel::selectionChanged, this,
            [this, opener] { opener->setEnabled(table_->view().selectionModel()->hasSelection()); });
}

void ConvertPage::override_selected(const std::optional<Pin>& pin) {
    std::vector<std::string> layers;
    for (const std::size_t row : table_->selected_rows()) layers.push_back(table_->model().name_at(row));
    override_layers(layers, pin);
}

void ConvertPage::override_layers(const std::vector<std::string>& layers, const std::optional<Pin>& pin) {
    Pins pins = pins_;
    for (const std::string& layer : layers) {
        if (pin) pins[layer] = *pin;
        else pins.erase(layer);
    }
    if (pins == pins_) return;
    undo_.push(new PinChange(*this, std::move(pins), qt("format of " + counted(layers.size(), "layer"))));
}

void ConvertPage::apply_remedy(const Remedy& remedy) {
    if (remedy.kind == RemedyKind::DropCast && options_->selection().cast_kept == nullptr) {
        emit session_.noticed(
            {Tone::Info, "It is the recipe's file that asks for the cast. Remove its \"cast_kept\"."});
        return;
    }

    if (remedy.kind == RemedyKind::KeepLayers) override_layers(remedy.layers, Pin{});
    else if (remedy.kind == RemedyKind::PinLayers) override_layers(remedy.layers, Pin::parse(remedy.format));
    else options_->apply_remedy(remedy);
}

PlanRequest ConvertPage::own_request() const {
    PlanRequest request{
        .source = Source::of(session_.checkpoint()), .like = options_->like(), .selection = options_->selection()};
    request.selection.pins = pins_;
    return request;
}

ConvertRequest ConvertPage::request() const {
    ConvertRequest request{.input = own_request(), .statistics = true};
    request.input.selection.pins.insert(fit_->pins().begin(), fit_->pins().end());
    return request;
}

void ConvertPage::start_afresh() {
    pins_.clear();
    undo_.clear();
    fit_->reset();
    plan_.reset();
    table_->set_table({});
    output_->clear();
    replan();
}

void ConvertPage::showEvent(QShowEvent* /*event*/) {
    if (stale_) replan();
}

void ConvertPage::replan() {
    planning_.cancel();
    probing_.cancel();
    planning_failure_.reset();
    convert_->setEnabled(false);
    stale_ = !isVisible();
    if (stale_) return;
    table_->set_empty_text(session_.checkpoint() ? "Planning…" : "Open a checkpoint with Ctrl+O, or drop one here.");
    if (!session_.checkpoint()) {
        show_readiness();
        return;
    }
    planning_.start(
        {},
        [request = request()](const JobContext& context) {
            PreparedConversion conversion = prepare(request, context);
            Table table = plan_table(*conversion.plan)
                              .picked({"name", "action", "format", "bytes", "reason", "shape", "source_format"});
            return std::pair(std::move(conversion), std::move(table));
        },
        [this](std::pair<PreparedConversion, Table> planned) { show_plan(planned.first, std::move(planned.second)); });
}

void ConvertPage::show_plan(const PreparedConversion& conversion, Table table) {
    const bool first = table_->model().columnCount() == 0;
    plan_ = conversion.plan;
    options_->show_plan(*plan_);
    table_->set_empty_text("This file has no tensors.");
    table_->set_table(std::move(table));
    if (first) table_->view().show_columns({"name", "action", "format", "bytes", "reason"});
    table_->view().fit_columns("reason");
    // A name that the user chose stays; ours follows the format.
    if (!output_->isModified() || output_->text().isEmpty()) {
        output_->setText(qt_path(conversion.request.destination));
    }
    show_planned_layer();
    show_readiness();
    if (copy_when_planned_) copy_command();
}

void ConvertPage::show_planned_layer() {
    const auto row = plan_ ? table_->model().row_named(session_.current_layer()) : std::nullopt;
    const Choice* choice = row ? &plan_->layers[*row].choice : nullptr;
    if (choice != nullptr && choice->action == Action::Quantize) layer_->set_planned(choice->format, choice->encoding);
    else layer_->set_planned(nullptr, {});
}

Path ConvertPage::destination() const {
    const Path typed = path_of(output_->text());
    // A bare name means "beside the source"; a window has no working folder that its user knows of.
    return typed.empty() || typed.is_absolute() ? typed : plan_->source->path().parent_path() / typed;
}

ConvertRequest ConvertPage::request_with_destination() const {
    ConvertRequest whole = request();
    whole.destination = destination();
    return whole;
}

void ConvertPage::show_status(Tone tone, const std::vector<std::string>& lines, const Offers& offers) {
    constexpr int kMostLines = 2;
    QStringList all;
    for (const std::string& line : lines) all << shown(line);
    QStringList first = all.mid(0, kMostLines);
    if (all.size() > kMostLines) first << QString("And %1 more; point here to read them.").arg(all.size() - kMostLines);

    status_->setText(first.join('\n'));
    status_->setToolTip(tooltip(all.join("\n\n")));
    clear_layout(status_offers_);
    for (const Offer& offer : offers) status_offers_->addWidget(button(offer.text, this, offer.action));
    status_card_->set_tone(tone);
    status_card_->setVisible(!lines.empty());
}

void ConvertPage::show_obstacle(const Error& obstacle) {
    show_status(Tone::Error, {obstacle.what()}, session_.offers_for(obstacle.remedies()));
}

void ConvertPage::show_readiness() {
    if (planning_.running() || stale_) return;
    convert_->setEnabled(false);
    if (!plan_) {
        summary_->clear();
        if (planning_failure_) show_obstacle(*planning_failure_);
        else show_status(Tone::Error, {});
        return;
    }

    probing_.start(
        {},
        [request = request_with_destination(), plan = plan_](const JobContext&) { return readiness_of(request, plan); },
        [this](const Readiness& readiness) {
            const std::string bytes = QLocale(QLocale::English).toString(qulonglong{plan_->file.size}).toStdString();
            const std::string free = readiness.free ? fmt::format("; {} free", size_text(*readiness.free)) : "";
            summary_->set_text(shown(fmt::format("{}. Exactly {} bytes{}.", plan_summary(*plan_), bytes, free)));

            const PreparedConversion& conversion = readiness.conversion;
            convert_->setEnabled(!conversion.obstacle);
            if (conversion.obstacle) show_obstacle(*conversion.obstacle);
            else show_status(Tone::Warning, conversion.warnings);
        });
}

void ConvertPage::choose_destination() {
    const auto path =
        plan_ ? Dialogs(session_, this).ask_new_name("Name the output", destination(), {"Checkpoint (*.safetensors)"})
              : std::nullopt;
    if (!path) return;
    output_->setText(qt_path(*path));
    output_->setModified(true);
}

void ConvertPage::convert_now() {
    if (!convert_->isEnabled() || !isVisible()) return;
    ConvertRequest whole = request_with_destination();
    whole.input.source = session_.source();
    Dialogs(session_, this)
        .confirm_target(whole.destination, [this, whole, digest = digest_of(*plan_)](const SaveTarget& target) {
            session_.enqueue({whole, digest, target.replaces});
        });
}

/// Pins name the layers of the open file, so the others get only the options.
void ConvertPage::convert_other_files() {
    for (const Source& source : Dialogs(session_, this).ask_checkpoints("Convert these with the same options")) {
        const PlanRequest input{.source = source, .like = options_->like(), .selection = options_->selection()};
        session_.enqueue({ConvertRequest{.input = input}});
    }
}

void ConvertPage::copy_command() {
    copy_when_planned_ = planning_.running();
    if (copy_when_planned_) return;
    if (!plan_ || output_->text().isEmpty()) {
        emit session_.noticed({Tone::Warning, "There is no command until there is a plan and an output name."});
        return;
    }
    QApplication::clipboard()->setText(qt(convert_command(request_with_destination())));
    emit session_.noticed({Tone::Good, "The command is on the clipboard."});
}

void ConvertPage::save_recipe() {
    // Planned afresh, since the plan on show may be a step behind the options.
    const auto text = [request = request()](const JobContext& context) {
        return recipe_text(prepare(request, context).plan->recipe);
    };
    const auto path = session_.checkpoint()
                          ? Dialogs(session_, this).ask_new_name("Save the recipe", "recipe.json", {"Recipe (*.json)"})
                          : std::nullopt;
    if (path) session_.save(*path, text);
}

}  // namespace ql::ui
