#pragma once

#include "core/request/prepare.h"
#include "ui/jobs/background_job.h"

#include <deque>

namespace ql::ui {

/// Files to write, one after another. A failure ends only its own entry.
class ConversionQueue : public QObject {
    Q_OBJECT

public:
    struct Order {
        ConvertRequest request;  ///< Prepared in the background when its turn comes.
        PlanPtr plan;            ///< The plan that the user saw, if any, so that just this is written.
        JobContext context;
    };

    enum class State : std::uint8_t { Waiting, Running, Done, Failed, Cancelled };

    struct Entry {
        Order order;
        Path title;  ///< The destination if it is known, else the source.
        State state = State::Waiting;
        Progress progress{};
        std::optional<Error> failure{};
        std::optional<os::FileState> replaces{};  ///< What was at the destination when the job started.
        std::shared_ptr<const ConvertResult> result{};
        std::optional<os::FileState> written{};  ///< To tell later whether the file is still this job's.
    };

    ConversionQueue();

    void add(Order order);
    /// The order again with the remedy applied, or nothing if it cannot take that.
    static std::optional<Order> mended_order(Order order, const Remedy& remedy);
    void cancel(std::size_t index);
    /// Lets go of a finished entry's source, whose disk space stays taken while it is open.
    void forget(std::size_t index) { entries_[index].result.reset(); }
    const std::deque<Entry>& entries() const { return entries_; }
    std::size_t unfinished() const;

signals:
    void added(std::size_t index);
    void changed(std::size_t index);
    void ended(std::size_t index);

private:
    void start_next();
    void end(std::size_t index, State state);

    std::deque<Entry> entries_;
    std::size_t current_ = 0;
    BackgroundJob job_;
};

}  // namespace ql::ui
