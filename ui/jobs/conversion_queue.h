#pragma once

#include "core/batch/batch_report.h"
#include "ui/jobs/background_job.h"

#include <QAbstractTableModel>
#include <QElapsedTimer>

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
    /// All that there is to say of a job, as plain text.
    static constexpr int kDetailsRole = Qt::UserRole;

    struct Entry {
        Id id = 0;
        Order order;
        JobContext context;
        std::shared_ptr<const BatchPlan> batch{};  ///< Null for a job by itself.
        State state = State::Waiting;
        Progress progress{};
        OrderOutline outline{};
        std::optional<Error> failure{};
        std::shared_ptr<const OrderSummary> summary{};  ///< Once it is done.
        Path card{};                                    ///< Likewise, for the job of a batch.
        double seconds = 0;                             ///< From its start to its end.

        bool finished() const { return state != State::Waiting && state != State::Running; }
        /// Those of a plan that the user has not seen.
        std::vector<std::string> unseen_warnings() const;
    };

    ConversionQueue();

    /// False if an unfinished job has that destination already.
    bool add(Order order, JobContext context);
    /// Its jobs that are not refused. Returns the names of the outputs that were awaited already.
    std::vector<std::string> add(const std::shared_ptr<const BatchPlan>& batch, const JobContext& context);
    /// Whether it waits, and another waits before it (for -1) or after it (for 1).
    bool can_move(Id id, int direction) const;
    /// Lets it pass that other job.
    void move(Id id, int direction);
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
    bool has_batch_for(const Path& folder) const;
    /// For all unfinished jobs. Nothing until there is enough to go by.
    std::optional<double> seconds_left() const;
    /// Nothing while one of the batch's jobs is unfinished.
    std::optional<std::vector<JobOutcome>> outcomes_of(const BatchPlan& batch) const;

    int rowCount(const QModelIndex& parent = {}) const override;
    int columnCount(const QModelIndex& parent = {}) const override;
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

signals:
    void state_changed(int row);
    /// A copy, since whoever hears of it may change the queue.
    void ended(const ql::ui::ConversionQueue::Entry& entry);

private:
    /// -1 if there is none.
    int row_of(Id id) const;
    int waiting_neighbour(Id id, int direction) const;
    bool is_awaited(const Path& destination) const;
    void append(std::vector<Entry> entries);
    std::optional<Order> next_attempt(Id id, const std::optional<Remedy>& remedy) const;
    void change_running(const std::function<void(Entry&)>& change);
    void set_state(int row, State state);
    void start_next();
    double running_seconds() const { return static_cast<double>(running_since_.elapsed()) / 1000; }

    std::vector<Entry> entries_;
    std::vector<Entry> cleared_;  ///< Those of batches, since they still count for their batch's outcome.
    Id last_id_ = 0;
    Id running_ = 0;
    QElapsedTimer running_since_;
    std::shared_ptr<void> awake_gpu_;
    BackgroundJob job_;
};

}  // namespace ql::ui
