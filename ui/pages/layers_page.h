#pragma once

#include "ui/panels/adapter_panel.h"
#include "ui/panels/calibration_panel.h"
#include "ui/panels/layer_panel.h"
#include "ui/panels/metadata_panel.h"
#include "ui/panels/options_panel.h"
#include "ui/widgets/table_pane.h"

#include <QTabWidget>

namespace ql::ui {

/// The draft's options, its plan and its fit. Its OutputPanel belongs to the main window.
class LayersPage : public QWidget {
public:
    explicit LayersPage(Session& session);

    void apply_remedy(const Remedy& remedy);
    void save_recipe();
    void load_recipe() { options_->choose_recipe_file(); }
    AdapterPanel& adapters() const { return *adapters_; }
    /// Brings its tab to the front.
    CalibrationPanel& show_calibration();

private:
    void add_pin_menu();
    void draw_source();
    void draw_plan();
    void draw_calibration();
    void show_planned_layer();

    Session& session_;
    ConversionDraft& draft_;
    OptionsPanel* options_;
    TablePane* table_;
    LayerPanel* layer_;
    AdapterPanel* adapters_;
    CalibrationPanel* calibration_;
    MetadataPanel* metadata_;
    QTabWidget* details_;
    bool is_calibrated_ = false;  ///< As last drawn.
};

}  // namespace ql::ui
