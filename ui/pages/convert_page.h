#pragma once

#include "ui/panels/layer_panel.h"
#include "ui/panels/options_panel.h"
#include "ui/widgets/table_pane.h"

namespace ql::ui {

/// The draft's options, its plan and its fit. Its OutputPanel belongs to the main window.
class ConvertPage : public QWidget {
public:
    explicit ConvertPage(Session& session);

    void apply_remedy(const Remedy& remedy);
    void save_recipe();
    void load_recipe() { options_->choose_recipe_file(); }

private:
    void add_pin_menu();
    void draw_plan();
    void show_planned_layer();

    Session& session_;
    ConversionDraft& draft_;
    OptionsPanel* options_;
    TablePane* table_;
    LayerPanel* layer_;
};

}  // namespace ql::ui
