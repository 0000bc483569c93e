#include "ui/pages/layers_page.h"

#include "core/report/prediction.h"
#include "ui/panels/file_panel.h"
#include "ui/panels/fit_panel.h"
#include "ui/panels/format_bar.h"
#include "ui/panels/layer_panel.h"
#include "ui/panels/source_bar.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"
#include "ui/widgets/overview.h"

#include <QMenu>

namespace ql::ui {
namespace {

Projection layer_columns() {
    return {.columns = {"name", "folded", "shape", "format", "dtype", "bytes", "adapter_change", "problem", "action",
                        "planned_format", "rel_l2", "output_rel_l2", "harm", "planned_bytes", "reason"}};
}

}  // namespace

LayersPage::LayersPage(Session& session)
    : session_(session),
      draft_(session.draft()),
      options_(new OptionsPanel(session)),
      table_(new TablePane("Layers", session.selection(), session.layers().rows(), layer_columns())),
      adapters_(new AdapterPanel(session)),
      calibration_(new CalibrationPanel(session)),
      metadata_(new MetadataPanel(session)),
      errors_(make_errors()),
      details_(named(new QTabWidget, "Details")),
      output_(new OutputPanel(session)),
      more_options_(button("&More options", this, [] {})),
      measure_(button("Measure errors", this, [this] { measure_errors(); })) {
    table_->view().show_columns(
        {"name", "folded", "shape", "format", "planned_format", "rel_l2", "planned_bytes", "reason"});
    table_->tools().addWidget(
        explained(measure_, "Read the whole model, and show how much each layer's weights would change"));
    add_pin_menu();
    add_details();

    QSplitter* columns =
        splitter("Convert columns", Qt::Horizontal, {{make_options(), 235}, {table_, 830}, {details_, 490}});
    columns->setStretchFactor(0, 0);
    columns->setStretchFactor(1, 3);
    columns->setStretchFactor(2, 1);
    setLayout(
        column({row({{new FormatBar(draft_), 1}, new SourceBar(session), more_options_}), {columns, 1}, output_}, 6));

    connect(&draft_, &ConversionDraft::plan_changed, this, &LayersPage::draw_plan);
    connect(&draft_, &ConversionDraft::request_changed, this, &LayersPage::draw_request);
    connect(&session, &Session::checkpoint_changed, this, &LayersPage::draw_source);
    connect(&session, &Session::layers_requested, table_, &TablePane::show_only);
    connect(&session.layers(), &LayerModel::measured, this, [this](const QString& prediction) {
        if (!prediction.isEmpty()) table_->view().sort_largest_first("harm");
    });
    draw_request();
    draw_plan();
}

void LayersPage::add_details() {
    const auto add = [this](QWidget* content, const QString& title, const QString& meaning) {
        details_->setTabToolTip(details_->addTab(content, title), meaning);
    };
    add(panel(column({new LayerPanel(session_)}, 6)), "Layer", "The selected layer up close");
    add(errors_, "Errors", "The errors of all layers at a glance");
    add(new FitPanel(draft_), "Fit a size", "Mix formats to reach a size of your choice");
    add(adapters_, "LoRAs", "Merge small add-on models into the weights");
    add(calibration_, "Calibration", "Use a recording of what the layers are fed, to round with less harm");
    add(metadata_, "Metadata", "The notes that the converted file will carry in its header");
    add(new FilePanel(session_), "File", "The open file as a whole");
}

QWidget* LayersPage::make_options() {
    QBoxLayout* recipe_buttons = row({button("Load recipe…", this, [this] { load_recipe(); }),
                                      button("Save recipe…", this, [this] { save_recipe(); })});
    recipe_buttons->setContentsMargins(0, 0, 4, 0);
    QWidget* form = scrolling(panel(column({options_, recipe_buttons, {}})));
    form->setMinimumWidth(235);

    more_options_->setCheckable(true);
    more_options_->setMinimumWidth(fontMetrics().horizontalAdvance("More options (10 set)") + 20);
    more_options_->setChecked(session_.settings().value("moreOptions").toBool());
    if (!more_options_->isChecked()) form->hide();
    connect(more_options_, &QPushButton::toggled, this, [this, form](bool wanted) {
        form->setVisible(wanted);
        session_.settings().set("moreOptions", wanted);
    });
    return form;
}

QWidget* LayersPage::make_errors() {
    auto* overview =
        new Overview(session_.selection(), "Press Measure errors to see how much each layer would change.");
    LayerModel& layers = session_.layers();
    connect(&layers, &LayerModel::errors_changed, overview,
            [overview, &layers] { overview->set_layers(layers.planned_errors()); });
    return panel(
        column({{overview, 1}, named(hint(qt(kWeightErrorCaveat)), "Caveat"), new JobBar(layers.measuring())}, 6));
}

void LayersPage::measure_errors() {
    details_->setCurrentWidget(errors_);
    session_.layers().measure(session_.context());
}

void LayersPage::showEvent(QShowEvent* /*event*/) { session_.layers().measure_if_quick(); }

void LayersPage::add_pin_menu() {
    auto* menu = new QMenu("Pin format", this);
    const auto add = [&](const QString& text, const std::optional<Pin>& pin) {
        return menu->addAction(text, this, [this, pin] { draft_.pin(table_->selected_names(), pin); });
    };
    menu->setToolTipsVisible(true);
    add("As the recipe says", std::nullopt);
    add("Keep as it is", Pin{});
    menu->addSeparator();
    for (const Format& format : all_formats()) {
        QAction* action = add(qt(format.name), Pin{&format});
        action->setToolTip(
            qt(fmt::format("{}{}{}", format.summary, format.warning.empty() ? "" : "; ", format.warning)));
        if (format.dense()) continue;
        // A file holds GGUF's formats or the others, never both.
        const auto follow_plan = [this, action, &format] {
            const auto* planned = draft_.planned();
            action->setVisible(planned == nullptr || format.is_gguf() == planned->plan->is_gguf());
        };
        connect(&draft_, &ConversionDraft::plan_changed, action, follow_plan);
    }

    auto* opener = named(new QPushButton("Pin form&at"), "Set format");
    explained(opener, "Give the selected layers a format of their own, whatever the others get");
    opener->setMenu(menu);
    opener->setEnabled(false);
    table_->tools().addWidget(opener);
    table_->view().set_cell_menu("planned_format", menu);
    const auto follow_selection = [this, opener] {
        opener->setEnabled(table_->view().selectionModel()->hasSelection());
    };
    connect(table_->view().selectionModel(), &QItemSelectionModel::selectionChanged, this, follow_selection);
    connect(&table_->model(), &TableModel::modelReset, this, follow_selection);
}

void LayersPage::apply_remedy(const Remedy& remedy) {
    if (remedy.kind == RemedyKind::IncludeLayers) {
        more_options_->setChecked(true);
        options_->focus_include();
    }
    if (remedy.kind == RemedyKind::StripPrivate) details_->setCurrentWidget(metadata_);
    if (remedy.kind == RemedyKind::UseComfyNames)
        session_.change_source([](Source& source) { source.names = Naming::ComfyUi; });
    const bool applied = draft_.apply(remedy);
    if (!applied && remedy.kind == RemedyKind::DropCast) {
        emit session_.noticed(
            {Tone::Info, "It is the recipe's file that asks for the cast. Remove its \"cast_kept\"."});
    }
}

void LayersPage::draw_source() {
    table_->view().show_column("adapter_change", session_.has_adapters());
    // Whoever opens a quantized file mostly wants to know what it is, and not what it might become.
    const bool is_dense = !session_.checkpoint() || is_dense_model(*session_.checkpoint());
    table_->view().show_column("bytes", !is_dense);
    table_->view().fit_columns("reason");
    const std::size_t count = session_.source().adapters.size();
    details_->setTabText(details_->indexOf(adapters_), count == 0 ? "LoRAs" : QString("LoRAs (%1)").arg(count));
}

CalibrationPanel& LayersPage::show_calibration() {
    details_->setCurrentWidget(calibration_);
    return *calibration_;
}

void LayersPage::draw_request() {
    // An option that is out of sight must not act unnoticed.
    const std::size_t changed = options_->changed_count();
    more_options_->setText(changed == 0 ? "&More options" : QString("&More options (%1 set)").arg(changed));

    // The user's own choice of columns lasts until a calibration comes or goes.
    const bool is_calibrated = !draft_.request().input.calibration.empty();
    if (std::exchange(is_calibrated_, is_calibrated) == is_calibrated) return;
    for (const char* key : {"output_rel_l2", "harm"}) table_->view().show_column(key, is_calibrated);
    for (const char* key : {"folded", "shape"}) table_->view().show_column(key, !is_calibrated);
    table_->view().fit_columns("reason");
}

void LayersPage::draw_plan() {
    table_->set_empty_text(session_.checkpoint() ? "This file has no tensors."
                                                 : "Open a checkpoint with Ctrl+O, or drop one here.");
    measure_->setEnabled(draft_.planned() != nullptr);
    if (draft_.planned() == nullptr && !draft_.planning_failure()) return;
    table_->view().fit_columns("reason");
    if (isVisible()) session_.layers().measure_if_quick();
}

void LayersPage::save_recipe() {
    if (!session_.checkpoint()) return;
    // Planned afresh, since there may be no plan yet for the last edit.
    const ConvertRequest request{.input = draft_.request().input, .goal = draft_.request().goal, .dry_run = true};
    const auto save = [this, request](const SaveTarget& target) {
        session_.save(target, [request](const JobContext& context) {
            return recipe_text(prepare(request, context).plan->recipe);
        });
    };
    Dialogs(session_, this)
        .ask_target("Save the recipe", session_.checkpoint()->path().parent_path() / "recipe.json", {"Recipe (*.json)"},
                    save);
}

}  // namespace ql::ui
