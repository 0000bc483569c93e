#include "ui/panels/queue_panel.h"

#include "core/base/units.h"
#include "core/report/documents.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"

namespace ql::ui {
namespace {

using State = ConversionQueue::State;

QString status_of(const ConversionQueue::Entry& entry) {
    switch (entry.state) {
        case State::Waiting: return "Waiting";
        case State::Running:
            return qt(entry.progress.activity.empty() ? "Starting"
                                                      : entry.progress.activity + " " + entry.progress.pace_text());
        case State::Failed: return "Failed: " + shown(entry.failure->what());
        case State::Cancelled: return "Cancelled; nothing was written";
        case State::Done: break;
    }
    const ConvertResult& result = *entry.result;
    return shown(fmt::format("{} in {} on {}", size_text(result.plan->file.size), duration_text(result.seconds),
                             result.device.name));
}

Tone tone_of(State state) {
    if (state == State::Done) return Tone::Good;
    return state == State::Failed ? Tone::Error : Tone::Info;
}

}  // namespace

QueuePanel::QueuePanel(Session& session) : session_(session), lines_(column({})) {
    named(this, "Queue")->hide();
    lines_->setSpacing(2);
    setLayout(column({scrolling(panel(lines_))}));
    ConversionQueue& queue = session.queue();
    connect(&queue, &ConversionQueue::added, this, &QueuePanel::add_line);
    connect(&queue, &ConversionQueue::ended, this, [this, &queue](std::size_t index) {
        const auto& entry = queue.entries()[index];
        if (entry.state == State::Failed) report_failure(entry);
        if (entry.state == State::Done) session_.report_fallback(entry.result->device);
    });
}

/// The job may be about another file than the open one, so its remedies change the job itself.
void QueuePanel::report_failure(const ConversionQueue::Entry& entry) {
    Notice notice{Tone::Error, shown(entry.failure->what())};
    for (const Remedy& remedy : entry.failure->remedies()) {
        const RemedyButton button = button_for(remedy);
        if (const auto order = ConversionQueue::mended_order(entry.order, remedy)) {
            const auto again = [this, order, remedy, replaces = entry.replaces] { retry(*order, remedy, replaces); };
            notice.offers.push_back({button.text + " and retry", again});
        } else if (button.place == RemedyPlace::MainWindow) {
            notice.offers.push_back(session_.offers_for({remedy}).front());
        }
    }
    emit session_.noticed(notice);
}

void QueuePanel::retry(ConversionQueue::Order order, const Remedy& remedy,
                       const std::optional<os::FileState>& replaces) {
    // A banner can be old. The user agreed to replace the file that was there then, and not one written since.
    if (os::state_of(order.request.destination) != replaces) order.request.replace = false;

    // The plan on show should go on describing the file that is written from it.
    const bool of_open_file = session_.checkpoint() && order.request.input.source.opened == session_.checkpoint();
    if (of_open_file && button_for(remedy).place == RemedyPlace::ConvertPage) emit session_.remedy_chosen(remedy);
    session_.queue().add(std::move(order));
}

void QueuePanel::add_line(std::size_t index) {
    ConversionQueue& queue = session_.queue();
    const ConversionQueue::Entry& entry = queue.entries()[index];
    auto* line = new Card(Tone::Info);
    auto* title = new ElidedLabel;
    auto* status = named(new ElidedLabel, "Job status");
    QProgressBar* bar = progress_bar();
    QPushButton* cancel = button("Cancel", line, [&queue, index] { queue.cancel(index); });
    QWidget* offers = panel(row({button("Open", line, [this, &entry] { session_.open({entry.result->destination}); }),
                                 button("Compare with source", line,
                                        [this, &entry] {
                                            emit session_.compare_requested({entry.result->plan->source->path()},
                                                                            {entry.result->destination});
                                        }),
                                 button("Save receipt…", line, [this, &entry] { save_receipt(entry); })}));
    QPushButton* remove = button("Clear", line, [this, line, &queue, index] {
        queue.forget(index);
        lines_->removeWidget(line);
        line->hide();
        line->deleteLater();
        fit_height();
    });
    line->setLayout(row({{title, 2}, bar, {status, 3}, offers, cancel, remove}));
    line->layout()->setContentsMargins(12, 3, 4, 3);
    const auto refresh = [=, &entry](std::size_t changed) {
        if (changed != index) return;
        line->set_tone(tone_of(entry.state));
        title->set_text(file_name(entry.result ? entry.result->destination : entry.title));
        status->set_text(status_of(entry));
        if (entry.result) status->setToolTip(tooltip(shown(error_summary(*entry.result))));
        show_progress(bar, entry.progress);
        bar->setVisible(entry.state == State::Running);
        offers->setVisible(entry.state == State::Done);
        cancel->setVisible(entry.state <= State::Running);
        remove->setVisible(entry.state > State::Running);
    };
    connect(&queue, &ConversionQueue::changed, line, refresh);
    lines_->insertWidget(0, line);
    refresh(index);
    fit_height();
}

void QueuePanel::fit_height() {
    setVisible(lines_->count() > 0);
    if (lines_->count() > 0)
        setFixedHeight(std::min(lines_->count(), 3) *
                       (lines_->itemAt(0)->widget()->sizeHint().height() + lines_->spacing()));
}

void QueuePanel::save_receipt(const ConversionQueue::Entry& entry) {
    const auto result = entry.result;
    const auto path =
        Dialogs(session_, this)
            .ask_new_name("Save the receipt", Path(entry.result->destination).replace_extension(".receipt.json"),
                          {"JSON (*.json)"});
    if (!path) return;
    emit session_.noticed({Tone::Info, "Hashing both files for the receipt…"});
    session_.save(*path, [result, written = entry.written](const JobContext& context) {
        if (os::state_of(result->destination) != written)
            fail(ErrorCode::Io, "{} changed after this job wrote it, so a receipt would not describe it",
                 to_text(result->destination));
        return receipt_json(*result, verify_output(*result->plan, result->destination, context));
    });
}

}  // namespace ql::ui
