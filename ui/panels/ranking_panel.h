#pragma once

#include "core/report/ranking.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/plot.h"
#include "ui/widgets/table_view.h"

namespace ql::ui {

Tone tone_of(Grade grade);

/// All candidates side by side: a table of grades, and size against error.
class RankingPanel : public QWidget {
    Q_OBJECT

public:
    RankingPanel();

    void show_standings(std::vector<Standing> standings, std::optional<std::size_t> current,
                        const std::optional<GraphicsCard>& card);

signals:
    void chosen(std::size_t place);
    /// By a double click or the Enter key.
    void opened();
    void removal_asked();

private:
    void choose(std::size_t place);
    void draw_plot();

    std::vector<Standing> standings_;
    std::optional<std::size_t> current_;
    ElidedLabel* summary_;
    Rows* rows_;
    TableView* table_;
    Plot* plot_;
    std::vector<std::vector<std::size_t>> places_;  ///< Of each point of each series.
};

}  // namespace ql::ui
