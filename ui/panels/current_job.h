#pragma once

#include "ui/session.h"
#include "ui/widgets/parts.h"

#include <QProgressBar>

namespace ql::ui {

/// One line, even while there is no job: the running one with its buttons, or else the last to end.
class CurrentJob : public QWidget {
public:
    explicit CurrentJob(Session& session);

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    /// Shows the job of that row, unless one is running.
    void follow(int row);
    void draw_texts();

    Session& session_;
    ConversionQueue& queue_;
    ConversionQueue::Id id_ = 0;
    ConversionQueue::State state_ = ConversionQueue::State::Waiting;

    ElidedLabel* file_;
    ElidedLabel* status_;
    QProgressBar* bar_;
    QBoxLayout* actions_;
    Card* card_;
};

}  // namespace ql::ui
