#include "ui/jobs/conversion_queue.h"

#include <algorithm>

namespace ql::ui {

ConversionQueue::ConversionQueue() {
    connect(&job_, &BackgroundJob::progressed, this, [this](const Progress& progress) {
        entries_[current_].progress = progress;
        emit changed(current_);
    });
    connect(&job_, &BackgroundJob::failed, this, [this](const Error& error) {
        entries_[current_].failure = error;
        end(current_, error.code() == ErrorCode::Cancelled ? State::Cancelled : State::Failed);
    });
}

void ConversionQueue::add(Order order) {
    const ConvertRequest& request = order.request;
    const Path title = request.destination.empty() ? request.input.source.path : request.destination;
    entries_.push_back({std::move(order), title});
    emit added(entries_.size() - 1);
    start_next();
}

std::optional<ConversionQueue::Order> ConversionQueue::mended_order(Order order, const Remedy& remedy) {
    if (remedy.kind == RemedyKind::UseCpu) {
        order.context = {};
        return order;
    }
    const auto request = mended(order.request, remedy);
    if (!request) return std::nullopt;

    order.request = *request;
    const bool same_plan = remedy.kind == RemedyKind::Replace || remedy.kind == RemedyKind::SkipScan;
    if (!same_plan) order.plan.reset();
    return order;
}

void ConversionQueue::cancel(std::size_t index) {
    // A running job may be past the point of no return, so only its own ending says what became of it.
    if (entries_[index].state == State::Running) job_.interrupt();
    else if (entries_[index].state == State::Waiting) end(index, State::Cancelled);
}

std::size_t ConversionQueue::unfinished() const {
    return static_cast<std::size_t>(
        std::ranges::count_if(entries_, [](const Entry& entry) { return entry.state <= State::Running; }));
}

void ConversionQueue::end(std::size_t index, State state) {
    entries_[index].state = state;
    emit changed(index);
    emit ended(index);
    // The order holds its source open, and with it the disk space of a file that may have been deleted.
    entries_[index].order = {};
    start_next();
}

void ConversionQueue::start_next() {
    const auto next = std::ranges::find(entries_, State::Waiting, &Entry::state);
    if (job_.running() || next == entries_.end()) return;
    current_ = static_cast<std::size_t>(next - entries_.begin());
    next->state = State::Running;
    job_.start(
        next->order.context,
        [this, order = next->order](const JobContext& context, const BackgroundJob::Publish& publish) {
            const PreparedConversion conversion = prepare(order.request, context, order.plan);
            const Path& destination = conversion.request.destination;
            publish([this, destination, found = os::state_of(destination)] {
                entries_[current_].order.request.destination = destination;
                entries_[current_].replaces = found;
            });
            const ConversionOutcome outcome = run(conversion, context);
            const ConvertResult& result = outcome.result.value();
            return std::pair(std::make_shared<const ConvertResult>(result), os::state_of(result.destination));
        },
        [this](auto outcome) {
            std::tie(entries_[current_].result, entries_[current_].written) = std::move(outcome);
            end(current_, State::Done);
        });
    emit changed(current_);
}

}  // namespace ql::ui
