#pragma once

#include "ui/panels/batch_lists.h"
#include "ui/widgets/table_view.h"
#include "ui/widgets/text_box.h"

#include <QCheckBox>
#include <QLineEdit>
#include <QPlainTextEdit>

namespace ql::ui {

/// Several models in several variants, planned in full before any is written.
class BatchPage : public QWidget {
    Q_OBJECT

public:
    explicit BatchPage(Session& session);

    /// The variants and the folder stay. The base model goes, since it was that of the other models.
    void set_models(const std::vector<Source>& sources);
    void add_models(const std::vector<Source>& sources) { models_->add(sources); }
    void start();

signals:
    void started();

protected:
    void showEvent(QShowEvent* event) override;
    void hideEvent(QHideEvent* event) override;

private:
    QLayout* make_form();
    void connect_form();
    void save_batch();
    std::optional<Tone> tone_of(std::size_t row, std::string_view key) const;
    void draw_fields();
    void draw_plan();

    Session& session_;
    BatchDraft* draft_;
    Rows* rows_;
    std::shared_ptr<const BatchPlan> shown_;  ///< The one in the table.

    ModelList* models_;
    QLineEdit* folder_;
    QLineEdit* pattern_;
    QLineEdit* base_model_;
    QCheckBox* strip_private_;
    QCheckBox* replace_;
    TableView* table_;
    QPlainTextEdit* notes_;
    Card* card_;
    TextBox* status_;
    QPushButton* requantize_;
    QPushButton* start_;
};

}  // namespace ql::ui
