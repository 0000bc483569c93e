#include "ui/state/batch_draft.h"

#include "core/batch/batch_files.h"
#include "ui/text.h"

namespace ql::ui {
namespace {

constexpr auto kBatchKey = "batch";

BatchDraft::Planned describe_batch(BatchPlan plan) {
    std::vector<std::string> notes;
    for (const Error& refusal : batch_refusals(plan)) notes.push_back(fmt::format("Refused: {}", refusal.what()));
    for (const std::string& warning : batch_warnings(plan)) notes.push_back("Warning: " + warning);
    const auto shared = shared_for_window(std::move(plan));
    return {shared, batch_table(*shared), batch_summary(*shared), notes};
}

}  // namespace

BatchDraft::BatchDraft(Session& session) : session_(session) {
    session.report_failures(loading_);
    connect(&planning_, &BackgroundJob::failed, this, [this](const Error& error) {
        failure_ = error;
        emit plan_changed();
    });

    const std::string remembered = session.settings().value(kBatchKey).toString().toStdString();
    if (remembered.empty()) return;
    loading_.start(
        {}, [remembered](const JobContext&) { return parse_batch(remembered, "the last batch"); },
        [this](Batch batch) { set(std::move(batch)); });
}

void BatchDraft::edit(const std::function<void(Batch&)>& change) {
    loading_.cancel();
    change(batch_);
    session_.settings().set(kBatchKey, qt(batch_text(batch_)));
    emit changed();
    replan();
}

void BatchDraft::set(Batch batch) {
    replaces_ = false;
    edit([&](Batch& old) { old = std::move(batch); });
    emit replaced();
}

void BatchDraft::load(const Path& file) {
    loading_.start(
        {}, [file](const JobContext&) { return load_batch(file); }, [this](Batch batch) { set(std::move(batch)); });
}

void BatchDraft::set_replaces(bool replaces) {
    replaces_ = replaces;
    emit changed();
    replan();
}

void BatchDraft::set_watched(bool is_watched) {
    is_watched_ = is_watched;
    replan();
}

void BatchDraft::replan() {
    planned_.reset();
    failure_.reset();
    if (is_watched_) {
        planning_.start(
            session_.context(),
            [batch = batch_, replaces = replaces_](const JobContext& context) {
                return shared_for_window(describe_batch(plan_batch(batch, replaces, context)));
            },
            [this](std::shared_ptr<const Planned> planned) {
                planned_ = std::move(planned);
                emit plan_changed();
            });
    } else {
        planning_.cancel();
    }
    emit plan_changed();
}

bool BatchDraft::is_under_way() const { return planned_ && session_.queue().has_batch_for(planned_->plan->folder); }

bool BatchDraft::can_start() const { return planned_ && planned_->plan->can_start() && !is_under_way(); }

void BatchDraft::allow_requantizing() {
    edit([](Batch& batch) {
        for (BatchVariant& variant : batch.variants) variant.choices.input.selection.requantize = true;
    });
}

void BatchDraft::start() {
    if (!can_start()) return;
    session_.enqueue(planned_->plan);
    set_replaces(false);
}

}  // namespace ql::ui
