#include "ui/state/advisor.h"

#include "core/report/advice_report.h"

namespace ql::ui {

Advisor::Advisor(Session& session) : session_(session) {
    connect(&session, &Session::checkpoint_changed, this, &Advisor::forget);
    connect(&session, &Session::machine_changed, this, [this] {
        // The advice for the last card must not be acted on meanwhile.
        answer_.reset();
        advise_anew();
        emit changed();
    });
    for (const BackgroundJob* job : {&surveying_, &advising_}) {
        connect(job, &BackgroundJob::failed, this, [this](const Error& error) {
            failure_ = error;
            emit changed();
        });
    }
}

void Advisor::forget() {
    surveying_.cancel();
    advising_.cancel();
    is_started_ = false;
    surveyed_.reset();
    answer_.reset();
    failure_.reset();
    emit changed();
}

void Advisor::start() {
    if (!session_.checkpoint() || std::exchange(is_started_, true)) return;
    estimates_ = std::make_shared<const ErrorEstimates>();
    surveying_.start(
        {},
        [this, model = session_.checkpoint()](const JobContext& context, const BackgroundJob::Publish& publish) {
            const auto surveyed = shared_for_window(survey(model, context));
            publish([this, surveyed] {
                surveyed_ = surveyed;
                advise_anew();
            });
            return std::make_shared<const ErrorEstimates>(*surveyed, context);
        },
        [this](std::shared_ptr<const ErrorEstimates> estimates) {
            estimates_ = std::move(estimates);
            advise_anew();
        });
}

void Advisor::advise_anew() {
    if (!surveyed_) return;
    advising_.start(
        {},
        [surveyed = surveyed_, estimates = estimates_, machine = session_.machine()](const JobContext&) {
            const Advice advice = advise(*surveyed, *estimates, machine);
            return std::make_shared<const Answer>(
                Answer{surveyed, advice, advice_table(advice), advice_notes(*surveyed, advice)});
        },
        [this](std::shared_ptr<const Answer> answer) {
            answer_ = std::move(answer);
            emit changed();
        });
}

}  // namespace ql::ui
