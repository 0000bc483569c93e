#include "ui/panels/queue_panel.h"

#include "ui/text.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"

#include <QHeaderView>
#include <QPainter>
#include <QStyledItemDelegate>

namespace ql::ui {
namespace {

using Entry = ConversionQueue::Entry;
using JobState = ConversionQueue::State;

constexpr int kRowGap = 2;

Tone tone_of(const Entry& entry) {
    if (entry.state == JobState::Failed) return Tone::Error;
    if (entry.state != JobState::Done) return Tone::Info;
    if (!entry.outline.remaining_faults.empty()) return Tone::Error;
    return entry.unseen_warnings().empty() ? Tone::Good : Tone::Warning;
}

/// Makes room for a row's buttons and its stripe.
class QueueDelegate : public QStyledItemDelegate {
public:
    QueueDelegate(QObject* parent, int height) : QStyledItemDelegate(parent), height_(height) {}

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        QStyleOptionViewItem inset = option;
        inset.rect.adjust(9, 0, 0, -kRowGap);
        inset.textElideMode = index.column() == ConversionQueue::kFileColumn ? Qt::ElideMiddle : Qt::ElideRight;
        QStyledItemDelegate::paint(painter, inset, index);
    }

    QSize sizeHint(const QStyleOptionViewItem& /*option*/, const QModelIndex& /*index*/) const override {
        return {0, height_};
    }

private:
    int height_;
};

}  // namespace

QueuePanel::QueuePanel(Session& session, Extent extent)
    : session_(session),
      queue_(session.queue()),
      extent_(extent),
      row_height_(QPushButton("Clear").sizeHint().height() + 6 + kRowGap) {
    named(this, extent == Extent::AllJobs ? "Queue" : "Current job");
    if (extent == Extent::CurrentJob) {
        setFixedHeight(row_height_);
        setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    }
    setModel(&queue_);
    setItemDelegate(new QueueDelegate(this, row_height_));
    setHeaderHidden(true);
    setRootIsDecorated(false);
    setUniformRowHeights(true);
    setSelectionMode(NoSelection);
    setFocusPolicy(Qt::NoFocus);
    setFrameShape(NoFrame);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    viewport()->setBackgroundRole(QPalette::Window);
    header()->setStretchLastSection(false);
    header()->setSectionResizeMode(ConversionQueue::kStatusColumn, QHeaderView::Stretch);

    connect(&queue_, &ConversionQueue::state_changed, this, &QueuePanel::show_state);
    connect(&queue_, &ConversionQueue::rowsRemoved, this, [this] { show_only(queue_.rowCount() - 1); });
}

void QueuePanel::show_state(int row) {
    const Entry& entry = queue_.entries()[row];
    QWidget* actions = make_actions(entry);
    const int column = ConversionQueue::kActionsColumn;
    setColumnWidth(column, std::max(columnWidth(column), actions->sizeHint().width()));
    setIndexWidget(queue_.index(row, column), actions);

    show_only(row);
    if (entry.state == JobState::Running) scrollTo(queue_.index(row, 0));
}

QWidget* QueuePanel::make_actions(const Entry& entry) {
    QBoxLayout* line = row({{}});
    line->setContentsMargins(4, 3, 4, 3 + kRowGap);
    QWidget* actions = panel(line);
    const auto add = [&](const QString& text, std::function<void()> action) {
        line->addWidget(button(text, actions, std::move(action)));
    };
    const ConversionQueue::Id id = entry.id;

    if (entry.state == JobState::Running) {
        QProgressBar* bar = progress_bar();
        line->addWidget(bar);
        connect(&queue_, &ConversionQueue::dataChanged, bar, [this, bar, id] {
            if (const Entry* running = queue_.find(id)) show_progress(bar, running->progress);
        });
    }
    if (!entry.finished()) {
        add("Cancel", [this, id] { queue_.cancel(id); });
        return actions;
    }

    if (entry.state == JobState::Done) {
        const Source output{entry.outline.destination};
        add("Open", [this, output] { emit session_.open_requested(output); });
        add("Compare with source",
            [this, source = entry.order.source(), output] { emit session_.compare_requested(source, output); });
        add("Save receipt…", [this, entry] { save_receipt(entry); });
    } else {
        add("Retry", [this, entry] { session_.retry(entry); });
        if (const auto* request = std::get_if<ConvertRequest>(&entry.order.request))
            add("Edit", [this, failed = *request] { emit session_.edit_requested(failed); });
    }
    add("Clear", [this, id] { queue_.remove(id); });
    return actions;
}

void QueuePanel::save_receipt(const Entry& entry) {
    const auto save = [this, order = entry.order, summary = entry.summary](const SaveTarget& target) {
        emit session_.noticed({Tone::Info, "Hashing both files for the receipt…"});
        session_.save(target,
                      [order, summary](const JobContext& context) { return receipt_for(order, *summary, context); });
    };
    const Path suggestion = Path(entry.outline.destination).replace_extension(".receipt.json");
    Dialogs(session_, this).ask_target("Save the receipt", suggestion, {"JSON (*.json)"}, save);
}

void QueuePanel::show_only(int row) {
    if (extent_ == Extent::AllJobs) return;
    const std::vector<Entry>& entries = queue_.entries();
    const auto running = std::ranges::find(entries, JobState::Running, &Entry::state);
    const auto shown_row = running != entries.end() ? running - entries.begin() : row;
    for (int any = 0; any < queue_.rowCount(); ++any) setRowHidden(any, {}, any != shown_row);
}

void QueuePanel::paintEvent(QPaintEvent* event) {
    QTreeView::paintEvent(event);
    if (queue_.rowCount() == 0) paint_empty_state(viewport(), "No conversion has been started.");
}

void QueuePanel::drawRow(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const {
    const QRect area(0, option.rect.top(), viewport()->width(), option.rect.height() - kRowGap);
    paint_card(*painter, area, tone_of(queue_.entries()[index.row()]), palette());
    QTreeView::drawRow(painter, option, index);
}

void QueuePanel::resizeEvent(QResizeEvent* event) {
    QTreeView::resizeEvent(event);
    setColumnWidth(ConversionQueue::kFileColumn, width() * 3 / 10);
}

}  // namespace ql::ui
