#pragma once

#include "core/jobs/analyse.h"
#include "ui/panels/format_picker.h"
#include "ui/session.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/plot.h"
#include "ui/widgets/table_view.h"

#include <QPlainTextEdit>
#include <QTabWidget>

namespace ql::ui {

/// The current layer up close: its values, and what its planned format and the ticked ones would do to them.
class LayerPanel : public QWidget {
public:
    explicit LayerPanel(Session& session);

protected:
    void showEvent(QShowEvent* event) override;

private:
    AnalysisRequest request_for(const Layer& layer) const;
    void follow_plan();
    void refresh();
    void show_nothing(const QString& next_step);
    void show_description(const Layer* layer);
    void show_analysis(const LayerAnalysis& analysis);
    void show_profiles(const LayerAnalysis& analysis);
    void show_codes(const LayerAnalysis& analysis);

    Session& session_;
    ElidedLabel* title_;
    QLabel* facts_;
    FormatPicker* formats_;
    QPushButton* compare_;
    QTabWidget* tabs_;
    Plot* values_;
    Plot* errors_;
    Plot* by_row_;
    Plot* by_column_;
    Plot* codes_;
    Plot* scales_;
    QPlainTextEdit* marker_;
    Rows* rows_;
    TableView* table_;
    const Format* planned_ = nullptr;
    Encoding planned_encoding_{};
    bool stale_ = true;
    BackgroundJob job_;
};

}  // namespace ql::ui
