#include "ui/panels/current_job.h"

#include "ui/panels/job_actions.h"
#include "ui/widgets/banners.h"

#include <algorithm>

namespace ql::ui {

CurrentJob::CurrentJob(Session& session)
    : session_(session),
      queue_(session.queue()),
      file_(named(new ElidedLabel, "Current job")),
      status_(named(new ElidedLabel, "Its progress")),
      bar_(progress_bar()),
      actions_(row({})),
      card_(new Card(Tone::Info)) {
    card_->setLayout(row({{file_, 3}, {status_, 4}, bar_, actions_}));
    card_->layout()->setContentsMargins(12, 3, 4, 3);
    card_->hide();
    setLayout(column({card_}));
    setFixedHeight(QPushButton("Clear").sizeHint().height() + 8);

    connect(&queue_, &ConversionQueue::state_changed, this, &CurrentJob::follow);
    connect(&queue_, &ConversionQueue::rowsRemoved, this, [this] { follow(queue_.rowCount() - 1); });
    connect(&queue_, &ConversionQueue::dataChanged, this, &CurrentJob::draw_texts);
}

void CurrentJob::follow(int row) {
    card_->setVisible(row >= 0);
    update();
    if (row < 0) return;

    const std::vector<ConversionQueue::Entry>& jobs = queue_.entries();
    const auto running = std::ranges::find(jobs, ConversionQueue::State::Running, &ConversionQueue::Entry::state);
    const ConversionQueue::Entry& job = running != jobs.end() ? *running : jobs[row];
    if (job.id == id_ && job.state == state_) return;
    id_ = job.id;
    state_ = job.state;

    card_->set_tone(tone_of(job));
    bar_->setVisible(running != jobs.end());
    clear_layout(actions_);
    for (const JobAction action : kJobActions) {
        if (is_possible(action, job))
            actions_->addWidget(
                button(text_of(action), this, [this, action, id = id_] { perform(action, id, session_, this); }));
    }
    draw_texts();
}

void CurrentJob::draw_texts() {
    const ConversionQueue::Entry* job = queue_.find(id_);
    if (job == nullptr) return;
    const auto row = static_cast<int>(job - queue_.entries().data());
    const QModelIndex status = queue_.index(row, ConversionQueue::kStatusColumn);
    file_->set_text(queue_.index(row, ConversionQueue::kFileColumn).data().toString());
    status_->set_text(status.data().toString());
    status_->setToolTip(status.data(Qt::ToolTipRole).toString());
    show_progress(bar_, job->progress);
}

void CurrentJob::paintEvent(QPaintEvent* /*event*/) {
    if (queue_.rowCount() == 0) paint_empty_state(this, "No conversion has been started.");
}

}  // namespace ql::ui
