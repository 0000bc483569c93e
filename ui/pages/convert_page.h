#pragma once

#include "ui/panels/fit_panel.h"
#include "ui/panels/layer_panel.h"
#include "ui/panels/options_panel.h"

#include <QUndoStack>

namespace ql::ui {

class ConvertPage : public QWidget {
public:
    explicit ConvertPage(Session& session);

    QUndoStack& undo_stack() { return undo_; }
    bool has_pins() const { return !pins_.empty() || !fit_->pins().empty(); }
    void convert_now();
    void convert_other_files();
    void apply_remedy(const Remedy& remedy);
    void copy_command();
    void save_recipe();
    void load_recipe() { options_->choose_recipe_file(); }

protected:
    void showEvent(QShowEvent* event) override;

private:
    class PinChange;

    QWidget* make_footer();
    void add_override_menu();
    void override_selected(const std::optional<Pin>& pin);
    /// Without a pin, the recipe decides again.
    void override_layers(const std::vector<std::string>& layers, const std::optional<Pin>& pin);
    /// The open file with the options and the user's own pins.
    PlanRequest own_request() const;
    /// That with the fit's pins, and without a destination.
    ConvertRequest request() const;
    ConvertRequest request_with_destination() const;
    void start_afresh();
    void replan();
    void show_plan(const PreparedConversion& conversion, Table table);
    void show_readiness();
    void show_status(Tone tone, const std::vector<std::string>& lines, const Offers& offers = {});
    void show_obstacle(const Error& obstacle);
    void show_planned_layer();
    void choose_destination();
    Path destination() const;

    Session& session_;
    OptionsPanel* options_;
    TablePane* table_;
    LayerPanel* layer_;
    FitPanel* fit_;
    QLineEdit* output_;
    ElidedLabel* summary_;
    Card* status_card_;
    QLabel* status_;
    QBoxLayout* status_offers_;
    QPushButton* convert_ = nullptr;
    Pins pins_;
    QUndoStack undo_;
    PlanPtr plan_;
    std::optional<Error> planning_failure_;
    bool stale_ = true;
    bool copy_when_planned_ = false;
    BackgroundJob planning_;
    BackgroundJob probing_;
};

}  // namespace ql::ui
