#pragma once

#include "core/request/order.h"
#include "ui/jobs/background_job.h"

#include <QAbstractTableModel>

namespace ql::ui {

/// Files to write, one after another, with a row for each. A failure ends only its own job.
/// Only the running job has files open.
class ConversionQueue : public QAbstractTableModel {
    Q_OBJECT

public:
    /// Names one attempt at a job, wherever its row is.
    using Id = std::uint64_t;
    enum class State : std::uint8_t { Waiting, Running, Done, Failed, Cancelled };

    static constexpr int kFileColumn = 0;
    static constexpr int kStatusColumn = 1;
    /// Empty, for a view's buttons.
    static constexpr int kActionsColumn = 2;

    struct Entry {
        Id id = 0;
        Order order;
        JobContext context;
        State state = State::Waiting;
        Progress progress{};
        OrderOutline outline{};
        std::optional<Error> failure{};
        std::shared_ptr<const OrderSummary> summary{};  ///< Once it is done.

        bool finished() const { return state != State::Waiting && state != State::Running; }
        /// Those of a plan that the user has not seen.
        std::vector<std::string> unseen_warnings() const;
    };

    ConversionQueue();

    /// False if an unfinished job has that destination already.
    bool add(Order order, JobContext context);
    void cancel(Id id);
    void cancel_all();
    /// Does nothing to an unfinished job.
    void remove(Id id);

    bool can_retry(Id id, const Remedy& remedy) const;
    /// Queues a failed or cancelled job again, in its row and under a new id. False if there is no such job, if it
    /// cannot take the remedy, or if another job has its destination.
    bool retry(Id id, JobContext context, const std::optional<Remedy>& remedy = std::nullopt);

    const std::vector<Entry>& entries() const { return entries_; }
    /// Null once the job has been removed or retried.
    const Entry* find(Id id) const;
    std::size_t unfinished() const;

    int rowCount(const QModelIndex& parent = {}) const override;
    int columnCount(const QModelIndex& parent = {}) const override;
    QVariant data(const QModelIndex& index, int role) const override;

signals:
    void state_changed(int row);
    /// A copy, since whoever hears of it may change the queue.
    void ended(const ql::ui::ConversionQueue::Entry& entry);

private:
    /// -1 if there is none.
    int row_of(Id id) const;
    bool is_awaited(const Path& destination) const;
    std::optional<Order> next_attempt(Id id, const std::optional<Remedy>& remedy) const;
    void change_running(const std::function<void(Entry&)>& change);
    void set_state(int row, State state);
    void start_next();

    std::vector<Entry> entries_;
    Id last_id_ = 0;
    Id running_ = 0;
    BackgroundJob job_;
};

}  // namespace ql::ui
