#include "ui/panels/job_actions.h"

#include "ui/widgets/dialogs.h"

namespace ql::ui {
namespace {

using JobState = ConversionQueue::State;

void save_receipt(const ConversionQueue::Entry& job, Session& session, QWidget* parent) {
    const auto save = [&session, order = job.order, summary = job.summary](const SaveTarget& target) {
        emit session.noticed({Tone::Info, "Hashing both files for the receipt…"});
        session.save(target,
                     [order, summary](const JobContext& context) { return receipt_for(order, *summary, context); });
    };
    const Path suggestion = Path(job.outline.destination).replace_extension(".receipt.json");
    Dialogs(session, parent).ask_target("Save the receipt", suggestion, {"JSON (*.json)"}, save);
}

}  // namespace

QString text_of(JobAction action) {
    switch (action) {
        case JobAction::Cancel: return "Cancel";
        case JobAction::Retry: return "Retry";
        case JobAction::Edit: return "Edit";
        case JobAction::Open: return "Open";
        case JobAction::Compare: return "Compare with source";
        case JobAction::SaveReceipt: return "Save receipt…";
        case JobAction::Clear: break;
    }
    return "Clear";
}

bool is_possible(JobAction action, const ConversionQueue::Entry& job) {
    const bool is_done = job.state == JobState::Done;
    switch (action) {
        case JobAction::Cancel: return !job.finished();
        case JobAction::Retry: return job.finished() && !is_done;
        case JobAction::Edit:
            return job.finished() && !is_done && std::holds_alternative<ConvertRequest>(job.order.request);
        case JobAction::Open:
        case JobAction::Compare: return is_done;
        // A job that found its file done has measured no layer.
        case JobAction::SaveReceipt: return is_done && !job.summary->was_there;
        case JobAction::Clear: break;
    }
    return job.finished();
}

void perform(JobAction action, ConversionQueue::Id id, Session& session, QWidget* parent) {
    const ConversionQueue::Entry* found = session.queue().find(id);
    if (found == nullptr || !is_possible(action, *found)) return;

    // A copy, since the queue goes on behind a dialog.
    const ConversionQueue::Entry job = *found;
    const Source output{job.outline.destination};
    switch (action) {
        case JobAction::Cancel: session.queue().cancel(id); break;
        case JobAction::Retry: session.retry(job); break;
        case JobAction::Edit: emit session.edit_requested(std::get<ConvertRequest>(job.order.request)); break;
        case JobAction::Open: emit session.open_requested(output); break;
        case JobAction::Compare: emit session.compare_requested(job.order.source(), output); break;
        case JobAction::SaveReceipt: save_receipt(job, session, parent); break;
        case JobAction::Clear: session.queue().remove(id); break;
    }
}

Tone tone_of(const ConversionQueue::Entry& job) {
    if (job.state == JobState::Failed) return Tone::Error;
    if (job.state != JobState::Done) return Tone::Info;
    if (!job.outline.remaining_faults.empty()) return Tone::Error;
    return job.unseen_warnings().empty() && !job.outline.has_grave_warnings ? Tone::Good : Tone::Warning;
}

}  // namespace ql::ui
