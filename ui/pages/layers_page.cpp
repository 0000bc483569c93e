#include "ui/pages/layers_page.h"

#include "ui/panels/fit_panel.h"
#include "ui/text.h"
#include "ui/widgets/dialogs.h"

#include <QMenu>

namespace ql::ui {
namespace {

Projection plan_columns() {
    return {{"name", "action", "planned_format", "planned_bytes", "adapter_change", "output_rel_l2", "harm", "reason",
             "shape", "format", "planned_rel_l2"}};
}

}  // namespace

LayersPage::LayersPage(Session& session)
    : session_(session),
      draft_(session.draft()),
      options_(new OptionsPanel(session)),
      table_(new TablePane("Plan", session.selection(), session.layers().rows(), plan_columns())),
      layer_(new LayerPanel(session)),
      adapters_(new AdapterPanel(session)),
      calibration_(new CalibrationPanel(session, [this] { table_->view().sort_largest_first("harm"); })),
      metadata_(new MetadataPanel(session)),
      details_(named(new QTabWidget, "Plan details")) {
    table_->view().setRootIsDecorated(false);
    connect(&table_->model(), &TableModel::modelReset, this,
            [this] { table_->view().setRootIsDecorated(table_->model().grouped()); });
    table_->view().show_columns({"name", "action", "planned_format", "planned_bytes", "reason"});
    add_pin_menu();

    details_->addTab(panel(column({layer_}, 6)), "Layer");
    details_->addTab(new FitPanel(draft_), "Fit a size");
    details_->addTab(calibration_, "Calibration");
    details_->addTab(adapters_, "LoRAs");
    details_->addTab(metadata_, "Metadata");
    QBoxLayout* recipe_buttons = row({button("Load recipe…", this, [this] { load_recipe(); }),
                                      button("Save recipe…", this, [this] { save_recipe(); })});
    recipe_buttons->setContentsMargins(0, 0, 4, 0);
    QWidget* form = scrolling(panel(column({options_, recipe_buttons, {}})));
    form->setMinimumWidth(230);
    QSplitter* columns = splitter("Convert columns", Qt::Horizontal, {{form, 235}, {table_, 700}, {details_, 400}});
    columns->setStretchFactor(0, 0);
    columns->setStretchFactor(1, 3);
    columns->setStretchFactor(2, 2);
    setLayout(column({columns}, 6));

    connect(&session.selection(), &LayerSelection::current_changed, this, &LayersPage::show_planned_layer);
    connect(&draft_, &ConversionDraft::plan_changed, this, &LayersPage::draw_plan);
    connect(&draft_, &ConversionDraft::request_changed, this, &LayersPage::draw_calibration);
    connect(&session, &Session::checkpoint_changed, this, &LayersPage::draw_source);
    draw_plan();
}

void LayersPage::add_pin_menu() {
    auto* menu = new QMenu("Set format", this);
    const auto add = [&](const QString& text, const std::optional<Pin>& pin) {
        return menu->addAction(text, this, [this, pin] { draft_.pin(table_->selected_names(), pin); });
    };
    add("As the recipe says", std::nullopt);
    add("Keep as it is", Pin{});
    menu->addSeparator();
    for (const Format& format : all_formats()) {
        QAction* action = add(qt(format.name), Pin{&format});
        if (format.dense()) continue;
        // A file holds GGUF's formats or the others, never both.
        const auto follow_plan = [this, action, &format] {
            const auto* planned = draft_.planned();
            action->setVisible(planned == nullptr || format.is_gguf() == planned->plan->is_gguf());
        };
        connect(&draft_, &ConversionDraft::plan_changed, action, follow_plan);
    }

    auto* opener = named(new QPushButton("Set form&at"), "Set format");
    opener->setToolTip("Pin the selected layers to a format");
    opener->setMenu(menu);
    opener->setEnabled(false);
    table_->tools().addWidget(opener);
    table_->view().addAction(menu->menuAction());
    const auto follow_selection = [this, opener] {
        opener->setEnabled(table_->view().selectionModel()->hasSelection());
    };
    connect(table_->view().selectionModel(), &QItemSelectionModel::selectionChanged, this, follow_selection);
    connect(&table_->model(), &TableModel::modelReset, this, follow_selection);
}

void LayersPage::apply_remedy(const Remedy& remedy) {
    if (remedy.kind == RemedyKind::IncludeLayers) options_->focus_include();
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
    table_->view().fit_columns("reason");
    const std::size_t count = session_.source().adapters.size();
    details_->setTabText(details_->indexOf(adapters_), count == 0 ? "LoRAs" : QString("LoRAs (%1)").arg(count));
}

CalibrationPanel& LayersPage::show_calibration() {
    details_->setCurrentWidget(calibration_);
    return *calibration_;
}

void LayersPage::draw_calibration() {
    // The user's own choice of columns lasts until a calibration comes or goes.
    const bool is_calibrated = !draft_.request().input.calibration.empty();
    if (std::exchange(is_calibrated_, is_calibrated) == is_calibrated) return;
    for (const char* key : {"output_rel_l2", "harm"}) table_->view().show_column(key, is_calibrated);
    table_->view().show_column("action", !is_calibrated);
    table_->view().fit_columns("reason");
}

void LayersPage::draw_plan() {
    table_->set_empty_text(session_.checkpoint() ? "This file has no tensors."
                                                 : "Open a checkpoint with Ctrl+O, or drop one here.");
    if (draft_.planned() == nullptr && !draft_.planning_failure()) return;
    table_->view().fit_columns("reason");
    show_planned_layer();
}

void LayersPage::show_planned_layer() {
    const Layer* layer = session_.layer();
    const ConversionDraft::Planned* planned = draft_.planned();
    const Choice* choice = nullptr;
    if (layer != nullptr && planned != nullptr)
        choice = &planned->plan->layers[session_.checkpoint()->index_of(*layer)].choice;

    if (choice != nullptr && choice->action == Action::Quantize) layer_->set_planned(choice->format, choice->encoding);
    else layer_->set_planned(nullptr, {});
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
