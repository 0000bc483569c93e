#pragma once

#include "ui/panels/adapter_panel.h"
#include "ui/panels/calibration_panel.h"
#include "ui/panels/metadata_panel.h"
#include "ui/panels/options_panel.h"
#include "ui/panels/output_panel.h"
#include "ui/widgets/table_pane.h"

#include <QTabWidget>

namespace ql::ui {

/// The layers of the open file in one table, with what the draft makes of each, and all that edits the draft.
class LayersPage : public QWidget {
public:
    explicit LayersPage(Session& session);

    void apply_remedy(const Remedy& remedy);
    void measure_errors();
    void save_recipe();
    void load_recipe() { options_->choose_recipe_file(); }
    OutputPanel& output() const { return *output_; }
    AdapterPanel& adapters() const { return *adapters_; }
    /// Brings its tab to the front.
    CalibrationPanel& show_calibration();

protected:
    void showEvent(QShowEvent* event) override;

private:
    void add_details();
    QWidget* make_options();
    QWidget* make_errors();
    void add_pin_menu();
    void draw_source();
    void draw_plan();
    void draw_request();

    Session& session_;
    ConversionDraft& draft_;
    OptionsPanel* options_;
    TablePane* table_;
    AdapterPanel* adapters_;
    CalibrationPanel* calibration_;
    MetadataPanel* metadata_;
    QWidget* errors_;
    QTabWidget* details_;
    OutputPanel* output_;
    QPushButton* more_options_;
    QPushButton* measure_;
    bool is_calibrated_ = false;  ///< As last drawn.
};

}  // namespace ql::ui
