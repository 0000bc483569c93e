#include "ui/pages/queue_page.h"

#include "core/base/units.h"
#include "ui/text.h"

#include <QHeaderView>
#include <QStyledItemDelegate>

#include <algorithm>

namespace ql::ui {
namespace {

/// Colours how a job has ended.
class OutcomeDelegate : public QStyledItemDelegate {
public:
    OutcomeDelegate(const ConversionQueue& queue, QObject* parent) : QStyledItemDelegate(parent), queue_(queue) {}

    QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& /*index*/) const override {
        return {0, option.fontMetrics.height() + 10};
    }

protected:
    void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override {
        QStyledItemDelegate::initStyleOption(option, index);
        const Tone tone = tone_of(queue_.entries()[index.row()]);
        if (index.column() == ConversionQueue::kFileColumn) option->textElideMode = Qt::ElideMiddle;
        else if (tone != Tone::Info) option->palette.setColor(QPalette::Text, tone_colour(tone, option->palette));
    }

private:
    const ConversionQueue& queue_;
};

std::string queue_summary(const ConversionQueue& queue) {
    if (queue.entries().empty()) return "The queue is empty";
    using State = ConversionQueue::State;
    std::vector<std::string> parts;
    if (queue.unfinished() > 0) {
        const std::optional<double> left = queue.seconds_left();
        parts.push_back(counted(queue.unfinished(), "job") + " to go" +
                        (left ? fmt::format(", about {} left", duration_text(std::ceil(*left))) : ""));
    }
    for (const auto& [state, word] :
         {std::pair{State::Done, "done"}, {State::Failed, "failed"}, {State::Cancelled, "cancelled"}}) {
        const auto count = std::ranges::count(queue.entries(), state, &ConversionQueue::Entry::state);
        if (count > 0) parts.push_back(fmt::format("{} {}", count, word));
    }
    return join(parts, "; ");
}

}  // namespace

QueuePage::QueuePage(Session& session)
    : session_(session),
      queue_(session.queue()),
      view_(named(new QTreeView, "Queue")),
      summary_(named(elided_heading(), "Time left")),
      details_(new TextBox("Job details", 5)),
      earlier_(move_button("Move &up", "Ctrl+Up", -1)),
      later_(move_button("Move &down", "Ctrl+Down", 1)) {
    view_->setModel(&queue_);
    view_->setItemDelegate(new OutcomeDelegate(queue_, view_));
    view_->setRootIsDecorated(false);
    view_->setUniformRowHeights(true);
    view_->setAlternatingRowColors(true);
    view_->setAllColumnsShowFocus(true);
    view_->setColumnWidth(ConversionQueue::kFileColumn, 480);
    setFocusProxy(view_);

    QBoxLayout* top = row({{summary_, 1}});
    for (const auto& [action, text] : {std::pair{JobAction::Cancel, "C&ancel all"},
                                       {JobAction::Retry, "&Retry all"},
                                       {JobAction::Clear, "C&lear the finished"}}) {
        for_all_[action] = button(text, this, [this, chosen = action] { perform_on_all(chosen); });
        top->addWidget(for_all_[action]);
    }
    QBoxLayout* bottom = row({earlier_, later_, {}});
    for (const JobAction action : kJobActions) {
        for_one_[action] = button(text_of(action), this, [this, action] {
            if (const ConversionQueue::Entry* job = selected()) perform(action, job->id, session_, this);
        });
        bottom->addWidget(named(for_one_[action], for_one_[action]->objectName() + " (selected job)"));
    }
    setLayout(column({top, {view_, 1}, details_, bottom}, 6));

    redraw_.setSingleShot(true);
    connect(&redraw_, &QTimer::timeout, this, &QueuePage::draw);
    const auto draw_soon = [this] {
        if (isVisible()) redraw_.start(0);
    };
    connect(&queue_, &ConversionQueue::dataChanged, this, draw_soon);
    connect(&queue_, &ConversionQueue::rowsRemoved, this, draw_soon);
    connect(&queue_, &ConversionQueue::rowsMoved, this, draw_soon);
    connect(view_->selectionModel(), &QItemSelectionModel::selectionChanged, this, draw_soon);
}

QPushButton* QueuePage::move_button(const QString& text, const QString& shortcut, int direction) {
    const auto move = [this, direction] {
        if (const ConversionQueue::Entry* job = selected()) queue_.move(job->id, direction);
        view_->scrollTo(view_->currentIndex());
    };
    QAction* key = view_->addAction(text, QKeySequence(shortcut));
    key->setShortcutContext(Qt::WidgetShortcut);
    connect(key, &QAction::triggered, this, move);

    QPushButton* result =
        explained(button(text, this, move), "Changes the order of the waiting jobs (" + shortcut + ")");
    result->setAutoRepeat(true);
    return result;
}

const ConversionQueue::Entry* QueuePage::selected() const {
    const QModelIndexList rows = view_->selectionModel()->selectedRows();
    return rows.empty() ? nullptr : &queue_.entries()[rows.front().row()];
}

void QueuePage::perform_on_all(JobAction action) {
    std::vector<ConversionQueue::Id> ids;
    for (const ConversionQueue::Entry& job : queue_.entries()) ids.push_back(job.id);
    for (const ConversionQueue::Id id : ids) perform(action, id, session_, this);
}

void QueuePage::showEvent(QShowEvent* /*event*/) { draw(); }

void QueuePage::draw() {
    const ConversionQueue::Entry* job = selected();
    summary_->set_text(qt(queue_summary(queue_)));
    const QModelIndex index = job != nullptr ? view_->selectionModel()->selectedRows().front() : QModelIndex();
    details_->set_text(index.data(ConversionQueue::kDetailsRole).toString().replace("\n\n", "\n"));
    earlier_->setEnabled(job != nullptr && queue_.can_move(job->id, -1));
    later_->setEnabled(job != nullptr && queue_.can_move(job->id, 1));
    for (const auto& [action, control] : for_one_) control->setEnabled(job != nullptr && is_possible(action, *job));
    for (const auto& [action, control] : for_all_)
        control->setEnabled(std::ranges::any_of(queue_.entries(), std::bind_front(is_possible, action)));
}

}  // namespace ql::ui
