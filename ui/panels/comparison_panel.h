#pragma once

#include "core/compare/compare.h"
#include "ui/widgets/heat_view.h"
#include "ui/widgets/overview.h"
#include "ui/widgets/table_pane.h"

#include <QTabWidget>

namespace ql::ui {

/// One candidate against its reference, layer by layer.
class ComparisonPanel : public QWidget {
public:
    explicit ComparisonPanel(Session& session);

    /// Its owner may go on filling in its results, and says so with `show_result`. It may be null.
    void show_comparison(std::shared_ptr<const Comparison> comparison, const QString& empty_text);
    void show_result(std::size_t pair);
    /// Selects that layer, and clears any filter that hides it.
    void show_layer(const std::string& name);
    /// Selects the next layer on show that is not identical, or the previous one for -1.
    void step_to_difference(int direction);

protected:
    void showEvent(QShowEvent* event) override;

private:
    struct Tables {
        NamedTable layers;
        NamedTable texts;
    };

    QBoxLayout* make_state_buttons();
    QWidget* make_details();
    void tabulate();
    void update_row(std::size_t pair);
    void show_tables(Tables tables);
    void show_usual_columns(bool same_formats);
    void show_results();
    void show_outcome();
    void filter_by_state();
    void show_current_pair();
    void show_histograms();

    Session& session_;
    std::array<QPushButton*, kPairStateCount> state_buttons_{};
    ElidedLabel* verdict_;
    ElidedLabel* prediction_;
    Rows* rows_;
    TablePane* table_;
    Overview* overview_;
    ElidedLabel* title_;
    QLabel* note_;
    HeatView* heat_;
    Plot* values_;
    Plot* errors_;
    Rows* text_rows_;
    TableView* texts_;
    QTabWidget* tabs_;
    std::shared_ptr<const Comparison> comparison_;
    std::vector<std::size_t> unshown_;  ///< The pairs whose results came while the rows were being made.
    bool is_outcome_shown_ = false;
    PairPtr pair_;
    QTimer redraw_;
    BackgroundJob tabulating_;
    BackgroundJob counting_;
};

}  // namespace ql::ui
