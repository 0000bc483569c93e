#pragma once

#include "ui/session.h"

#include <QTreeView>

namespace ql::ui {

/// The jobs of the queue, each with its buttons.
class QueuePanel : public QTreeView {
public:
    enum class Extent : std::uint8_t {
        AllJobs,
        CurrentJob,  ///< One row, even while there is no job: the running one, or else the last to end.
    };
    QueuePanel(Session& session, Extent extent);

protected:
    void drawRow(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override;
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    void show_state(int row);
    QWidget* make_actions(const ConversionQueue::Entry& entry);
    void save_receipt(const ConversionQueue::Entry& entry);
    void show_only(int row);

    Session& session_;
    ConversionQueue& queue_;
    Extent extent_;
    int row_height_;
};

}  // namespace ql::ui
