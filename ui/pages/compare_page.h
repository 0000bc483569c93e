#pragma once

#include "core/compare/compare.h"
#include "ui/widgets/heat_view.h"
#include "ui/widgets/overview.h"
#include "ui/widgets/table_pane.h"

#include <QTabWidget>

namespace ql::ui {

class ComparePage : public QWidget {
public:
    explicit ComparePage(Session& session);

    /// An empty source leaves that slot empty.
    void set_files(const Source& reference, const Source& candidate);
    bool has_files() const { return !sources_[0].empty() || !sources_[1].empty(); }
    /// Compares again with the state dict or the part that the remedy chooses. False if it is about another file.
    bool take_choice(const Remedy& remedy);
    /// Selects the next layer on show that is not identical, or the previous one for -1.
    void step_to_difference(int direction);
    void export_html();

protected:
    void showEvent(QShowEvent* event) override;

private:
    QBoxLayout* make_slots();
    QBoxLayout* make_state_buttons();
    QWidget* make_details();
    void choose_file(std::size_t slot);
    void choose_calibration();
    void show_usual_columns(bool same_formats);
    void show_lined_up(Comparison comparison, NamedTable table, NamedTable texts);
    void show_results(bool settled);
    void filter_by_state();
    void show_current_pair();
    void show_histograms();

    Session& session_;
    std::array<Source, 2> sources_;
    Path calibration_;  ///< It leaves with the reference.
    QPushButton* calibration_button_ = nullptr;
    std::array<ElidedLabel*, 2> names_{};
    std::array<QPushButton*, kPairStateCount> state_buttons_{};
    ElidedLabel* verdict_;
    QLabel* prediction_;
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
    Comparison comparison_;
    PairPtr pair_;
    QTimer redraw_;
    BackgroundJob comparing_;
    BackgroundJob counting_;
};

}  // namespace ql::ui
