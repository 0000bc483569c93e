#include "ui/jobs/conversion_queue.h"

#include "core/base/units.h"
#include "core/request/time_left.h"
#include "core/runtime/device.h"
#include "ui/text.h"

#include <algorithm>

namespace ql::ui {
namespace {

using Entry = ConversionQueue::Entry;
using State = ConversionQueue::State;

QString title_of(const Entry& entry) {
    const Path& destination = entry.outline.destination.empty() ? entry.order.destination() : entry.outline.destination;
    const QString source = source_name(entry.order.source());
    if (destination.empty()) return "From " + source;
    // The user has not seen the name that the job chose, and two sources may have the same.
    return entry.order.destination().empty() ? file_name(destination) + ", from " + source : file_name(destination);
}

std::string outcome_of(const Entry& entry) {
    const OrderSummary& summary = *entry.summary;
    if (summary.was_there)
        return fmt::format("Done already: {}, and its hashes hold", size_text(summary.outline.bytes));
    const std::string written = fmt::format("{} in {} on {}", size_text(summary.outline.bytes),
                                            duration_text(summary.result.seconds), summary.result.device.text());

    const std::size_t faults = summary.outline.remaining_faults.size();
    if (faults > 0) return fmt::format("Still broken, with {}. {}", counted(faults, "fault"), written);
    const std::size_t warnings = entry.unseen_warnings().size();
    return warnings == 0 ? written : fmt::format("{}, with {}", written, counted(warnings, "warning"));
}

QString status_of(const Entry& entry) {
    switch (entry.state) {
        case State::Waiting: return "Waiting";
        case State::Running:
            if (entry.progress.activity.empty()) return "Starting";
            return qt(entry.progress.activity + " " + entry.progress.pace_text());
        case State::Failed: return "Failed: " + shown(entry.failure->what());
        case State::Cancelled: return "Cancelled; nothing was written";
        case State::Done: break;
    }
    return shown(outcome_of(entry) + (entry.outline.has_grave_warnings ? "; not for ComfyUI" : ""));
}

QString details_of(const Entry& entry) {
    QStringList lines{status_of(entry), shown(entry.outline.plan_summary)};
    if (entry.summary) lines << shown(entry.summary->errors);
    if (!entry.card.empty()) lines << "It is in the model card " + shown(to_text(entry.card));
    for (const Finding& fault : entry.outline.remaining_faults) lines << shown(fault.message);
    for (const std::string& warning : entry.outline.warnings) lines << "Warning: " + shown(warning);
    if (entry.summary) {
        for (const std::string& warning : entry.summary->result.warnings) lines << "Warning: " + shown(warning);
    }
    lines.removeAll(QString());
    return lines.join("\n\n");
}

}  // namespace

std::vector<std::string> ConversionQueue::Entry::unseen_warnings() const {
    std::vector<std::string> warnings = summary ? summary->result.warnings : std::vector<std::string>();
    if (order.plan_digest.empty()) warnings.insert(warnings.begin(), outline.warnings.begin(), outline.warnings.end());
    return warnings;
}

ConversionQueue::ConversionQueue() {
    connect(&job_, &BackgroundJob::progressed, this,
            [this](const Progress& progress) { change_running([&](Entry& entry) { entry.progress = progress; }); });
    connect(&job_, &BackgroundJob::failed, this, [this](const Error& error) {
        change_running([&](Entry& entry) { entry.failure = error; });
        set_state(row_of(running_), error.code() == ErrorCode::Cancelled ? State::Cancelled : State::Failed);
        start_next();
    });
}

bool ConversionQueue::is_awaited(const Path& destination) const {
    return !destination.empty() && std::ranges::any_of(entries_, [&](const Entry& entry) {
        return !entry.finished() && entry.order.destination() == destination;
    });
}

bool ConversionQueue::add(Order order, JobContext context) {
    if (is_awaited(order.destination())) return false;
    append({{.order = std::move(order), .context = std::move(context)}});
    return true;
}

std::vector<std::string> ConversionQueue::add(const std::shared_ptr<const BatchPlan>& batch,
                                              const JobContext& context) {
    std::vector<Entry> entries;
    std::vector<std::string> awaited;
    for (const BatchJob& job : batch->jobs) {
        if (job.obstacle) continue;
        if (is_awaited(job.order.destination())) awaited.push_back(to_text(job.order.destination().filename()));
        else entries.push_back({.order = job.order, .context = context, .batch = batch});
    }
    if (!entries.empty()) append(std::move(entries));
    return awaited;
}

void ConversionQueue::append(std::vector<Entry> entries) {
    const int first = rowCount();
    beginInsertRows({}, first, first + static_cast<int>(entries.size()) - 1);
    for (Entry& entry : entries) {
        entry.id = ++last_id_;
        entries_.push_back(std::move(entry));
    }
    endInsertRows();
    set_state(first, State::Waiting);
    start_next();
}

int ConversionQueue::waiting_neighbour(Id id, int direction) const {
    int row = row_of(id);
    if (row < 0 || entries_[row].state != State::Waiting) return -1;
    for (row += direction; row >= 0 && row < rowCount(); row += direction) {
        if (entries_[row].state == State::Waiting) return row;
    }
    return -1;
}

bool ConversionQueue::can_move(Id id, int direction) const { return waiting_neighbour(id, direction) >= 0; }

void ConversionQueue::move(Id id, int direction) {
    const int from = row_of(id);
    const int to = waiting_neighbour(id, direction);
    if (to < 0) return;
    beginMoveRows({}, from, from, {}, to > from ? to + 1 : to);
    Entry moved = std::move(entries_[from]);
    entries_.erase(entries_.begin() + from);
    entries_.insert(entries_.begin() + to, std::move(moved));
    endMoveRows();
}

void ConversionQueue::cancel(Id id) {
    const Entry* entry = find(id);
    if (entry == nullptr || entry->finished()) return;

    // A running job may be past the point of no return, so only its own ending says what became of it.
    if (entry->state == State::Running) job_.interrupt();
    else set_state(row_of(id), State::Cancelled);
}

void ConversionQueue::cancel_all() {
    for (int row = 0; row < rowCount(); ++row) cancel(entries_[row].id);
}

void ConversionQueue::remove(Id id) {
    const int row = row_of(id);
    if (row < 0 || !entries_[row].finished()) return;
    beginRemoveRows({}, row, row);
    if (entries_[row].batch) cleared_.push_back(entries_[row]);
    entries_.erase(entries_.begin() + row);
    if (entries_.empty()) cleared_.clear();
    endRemoveRows();
}

std::optional<Order> ConversionQueue::next_attempt(Id id, const std::optional<Remedy>& remedy) const {
    const Entry* last = find(id);
    if (last == nullptr || !last->finished() || last->state == State::Done) return std::nullopt;
    if (!remedy || remedy->kind == RemedyKind::UseCpu) return last->order;
    return mended(last->order, last->outline, *remedy);
}

bool ConversionQueue::can_retry(Id id, const Remedy& remedy) const { return next_attempt(id, remedy).has_value(); }

bool ConversionQueue::retry(Id id, JobContext context, const std::optional<Remedy>& remedy) {
    std::optional<Order> order = next_attempt(id, remedy);
    if (!order || is_awaited(order->destination())) return false;
    if (remedy && remedy->kind == RemedyKind::UseCpu) choose_device(context, {}, "cpu");

    const int row = row_of(id);
    entries_[row] = {
        .id = ++last_id_, .order = std::move(*order), .context = std::move(context), .batch = entries_[row].batch};
    set_state(row, State::Waiting);
    start_next();
    return true;
}

int ConversionQueue::row_of(Id id) const {
    const auto found = std::ranges::find(entries_, id, &Entry::id);
    return found == entries_.end() ? -1 : static_cast<int>(found - entries_.begin());
}

const Entry* ConversionQueue::find(Id id) const {
    const int row = row_of(id);
    return row < 0 ? nullptr : &entries_[row];
}

std::size_t ConversionQueue::unfinished() const {
    return entries_.size() - static_cast<std::size_t>(std::ranges::count_if(entries_, &Entry::finished));
}

bool ConversionQueue::has_batch_for(const Path& folder) const {
    return std::ranges::any_of(entries_, [&](const Entry& entry) {
        return !entry.finished() && entry.batch && entry.batch->folder == folder;
    });
}

std::optional<double> ConversionQueue::seconds_left() const {
    Workload work;
    for (const Entry& entry : entries_) {
        const std::uint64_t bytes = std::max(entry.order.source_bytes, entry.outline.source_bytes);
        if (entry.state == State::Done && !entry.summary->was_there) work.finished.push_back({bytes, entry.seconds});
        if (entry.state == State::Waiting) work.waiting.push_back(bytes);
        if (entry.state != State::Running) continue;
        work.running = {bytes, running_seconds()};
        work.progress = entry.progress;
    }
    return unfinished() > 0 ? ql::seconds_left(work) : std::nullopt;
}

std::optional<std::vector<JobOutcome>> ConversionQueue::outcomes_of(const BatchPlan& batch) const {
    const auto is_open = [&](const Entry& entry) { return entry.batch.get() == &batch && !entry.finished(); };
    if (std::ranges::any_of(entries_, is_open)) return std::nullopt;

    std::vector<JobOutcome> outcomes;
    for (const std::vector<Entry>* entries : {&cleared_, &entries_}) {
        for (const Entry& entry : *entries) {
            if (entry.batch.get() != &batch) continue;
            JobOutcome& outcome = outcomes.emplace_back(JobOutcome{.failure = entry.failure});
            if (entry.summary) outcome.published = Published{.summary = entry.summary, .card = entry.card};
        }
    }
    return outcomes;
}

void ConversionQueue::change_running(const std::function<void(Entry&)>& change) {
    const int row = row_of(running_);
    change(entries_[row]);
    emit dataChanged(index(row, kFileColumn), index(row, kStatusColumn));
}

void ConversionQueue::set_state(int row, State state) {
    entries_[row].state = state;
    emit dataChanged(index(row, kFileColumn), index(row, kStatusColumn));
    emit state_changed(row);
    if (entries_[row].finished()) emit ended(Entry(entries_[row]));
}

void ConversionQueue::start_next() {
    const auto next = std::ranges::find(entries_, State::Waiting, &Entry::state);
    if (job_.running()) return;
    awake_gpu_ = next != entries_.end() ? next->context.hold_gpu() : nullptr;
    if (next == entries_.end()) return;

    running_ = next->id;
    running_since_.start();
    job_.start(
        next->context,
        [this, order = next->order, batch = next->batch](const JobContext& context,
                                                         const BackgroundJob::Publish& post) {
            const auto show = [&](const OrderOutline& outline) {
                post([this, outline] { change_running([&](Entry& entry) { entry.outline = outline; }); });
            };
            if (batch) return publish(order, batch->base_models, context, show);
            return Published{std::make_shared<const OrderSummary>(carry_out(order, context, show))};
        },
        [this](const Published& done) {
            change_running([&](Entry& entry) {
                entry.summary = done.summary;
                entry.card = done.card;
                entry.seconds = running_seconds();
            });
            set_state(row_of(running_), State::Done);
            start_next();
        });
    set_state(row_of(running_), State::Running);
}

int ConversionQueue::rowCount(const QModelIndex& parent) const {
    return parent.isValid() ? 0 : static_cast<int>(entries_.size());
}

int ConversionQueue::columnCount(const QModelIndex& parent) const { return parent.isValid() ? 0 : kStatusColumn + 1; }

QVariant ConversionQueue::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) return {};
    const Entry& entry = entries_[index.row()];
    if (role == Qt::DisplayRole) return index.column() == kFileColumn ? title_of(entry) : status_of(entry);
    if (role == Qt::ToolTipRole) return tooltip(details_of(entry));
    if (role == kDetailsRole) return details_of(entry);
    return {};
}

QVariant ConversionQueue::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || role != Qt::DisplayRole) return {};
    return section == kFileColumn ? "File" : "Progress";
}

}  // namespace ql::ui
