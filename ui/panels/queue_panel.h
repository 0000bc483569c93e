#pragma once

#include "ui/session.h"
#include "ui/widgets/parts.h"

namespace ql::ui {

/// A line for each job of the queue, under whichever page is open. Hidden while there are none.
class QueuePanel : public QWidget {
public:
    explicit QueuePanel(Session& session);

private:
    void add_line(std::size_t index);
    void report_failure(const ConversionQueue::Entry& entry);
    void retry(ConversionQueue::Order order, const Remedy& remedy, const std::optional<os::FileState>& replaces);
    void save_receipt(const ConversionQueue::Entry& entry);
    void fit_height();

    Session& session_;
    QBoxLayout* lines_;
};

}  // namespace ql::ui
