#pragma once

#include "ui/session.h"

#include <QTreeView>

namespace ql::ui {

/// The queue, under whichever page is open. Hidden while it is empty.
class QueuePanel : public QTreeView {
public:
    explicit QueuePanel(Session& session);

protected:
    void drawRow(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override;
    void resizeEvent(QResizeEvent* event) override;

private:
    void show_state(int row);
    QWidget* make_actions(const ConversionQueue::Entry& entry);
    void save_receipt(const ConversionQueue::Entry& entry);
    void fit_height();

    Session& session_;
    ConversionQueue& queue_;
    int row_height_;
};

}  // namespace ql::ui
