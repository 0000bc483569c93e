#pragma once

#include "ui/panels/job_actions.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/text_box.h"

#include <QTreeView>

namespace ql::ui {

/// All jobs, finished or waiting, and how long they will still take.
class QueuePage : public QWidget {
public:
    explicit QueuePage(Session& session);

protected:
    void showEvent(QShowEvent* event) override;

private:
    /// Null if none is selected.
    const ConversionQueue::Entry* selected() const;
    QPushButton* move_button(const QString& text, const QString& shortcut, int direction);
    /// Does that to every job to which it is possible.
    void perform_on_all(JobAction action);
    void draw();

    Session& session_;
    ConversionQueue& queue_;
    QTreeView* view_;
    ElidedLabel* summary_;
    TextBox* details_;
    QPushButton* earlier_;
    QPushButton* later_;
    std::map<JobAction, QPushButton*> for_one_;
    std::map<JobAction, QPushButton*> for_all_;
    QTimer redraw_;  ///< A batch adds or cancels hundreds of jobs at once.
};

}  // namespace ql::ui
