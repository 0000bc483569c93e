#include "ui/state/conversion_draft.h"

#include "core/container/output_file.h"
#include "core/plan/chooser.h"
#include "core/plan/resolve.h"
#include "core/report/tables.h"
#include "ui/text.h"

#include <algorithm>

namespace ql::ui {
namespace {

/// Each step holds a whole request, which can have thousands of pins.
constexpr int kMostUndoSteps = 100;
constexpr std::size_t kMostCurvePoints = 400;

std::shared_ptr<const ConversionDraft::Planned> described(const PlanPtr& plan, const FitGoal& goal,
                                                          std::optional<double> fit_error) {
    return shared_for_window(ConversionDraft::Planned{.plan = plan,
                                                      .digest = digest_of(*plan),
                                                      .summary = plan_summary(*plan),
                                                      .requirements = plan_requirements(*plan),
                                                      .suggested_destination = suggested_destination(*plan, goal),
                                                      .fit_error = fit_error,
                                                      .metadata = planned_metadata_table(*plan),
                                                      .calibration = released_in_background(plan->calibration)});
}

ConversionDraft::Readiness readiness_of(ConvertRequest request, const PlanPtr& plan) {
    // The window asks before it replaces a file, so an existing one is no obstacle yet.
    request.replace = true;
    const PreparedConversion conversion = prepare(request, {}, plan);
    ConversionDraft::Readiness readiness{conversion.obstacle, conversion.warnings, free_space(request.destination)};

    if (!readiness.obstacle && readiness.free_bytes && *readiness.free_bytes < plan->file.size) {
        readiness.obstacle = Error(ErrorCode::Io, "There is not enough free space on that drive.");
    }
    // A slip of the finger would otherwise make a folder unnoticed.
    if (const Path folder = request.destination.parent_path(); !os::state_of(folder)) {
        readiness.warnings.insert(readiness.warnings.begin(),
                                  fmt::format("the folder {} does not exist, and will be created", to_text(folder)));
    }
    return readiness;
}

/// A large model's curve has far more points than a plot can show.
std::vector<FitTable::Point> thinned(const std::vector<FitTable::Point>& curve) {
    const std::size_t step = (curve.size() / kMostCurvePoints) + 1;
    std::vector<FitTable::Point> points;
    for (std::size_t i = 0; i + 1 < curve.size(); i += step) points.push_back(curve[i]);
    points.push_back(curve.back());
    return points;
}

}  // namespace

class ConversionDraft::Change : public QUndoCommand {
public:
    Change(ConversionDraft& draft, ConvertRequest request, const QString& what, Gesture gesture)
        : QUndoCommand(what), draft_(draft), other_(std::move(request)), gesture_(gesture) {}

    void redo() override { draft_.adopt(std::exchange(other_, draft_.request_)); }

    void undo() override {
        draft_.seeking_goal_ = false;
        redo();
    }

    int id() const override { return gesture_ == Gesture::None ? -1 : static_cast<int>(gesture_); }

    bool mergeWith(const QUndoCommand* /*next*/) override {
        setObsolete(other_ == draft_.request_);
        return true;
    }

private:
    ConversionDraft& draft_;
    ConvertRequest other_;  ///< The request on the other side of this step.
    Gesture gesture_;
};

ConversionDraft::ConversionDraft(ConvertRequest first, std::function<JobContext()> measuring_context)
    : measuring_context_(std::move(measuring_context)), request_(std::move(first)) {
    history_.setUndoLimit(kMostUndoSteps);
    connect(&measuring_, &BackgroundJob::failed, this, &ConversionDraft::measuring_failed);
    connect(&planning_, &BackgroundJob::failed, this, [this](const Error& error) { set_plan(nullptr, error); });
    connect(&probing_, &BackgroundJob::failed, this, [this](const Error& error) {
        readiness_ = Readiness{error, {}, {}};
        emit readiness_changed();
    });
}

void ConversionDraft::use_source(const Source& source, CheckpointPtr checkpoint) {
    checkpoint_ = std::move(checkpoint);
    seeking_goal_ = false;
    fit_input_.reset();
    if (source != request_.input.source) history_.clear();
    if (source.model_alone() != request_.input.source.model_alone()) {
        request_ = {.input = std::move(request_.input)};
        Selection& selection = request_.input.selection;
        selection.pins.clear();
        request_.input.calibration.clear();
        selection.rounding.reset();
        selection.metadata = {.strip_private = selection.metadata.strip_private};
    }
    request_.input.source = source;
    replan();
    emit request_changed();
}

void ConversionDraft::set(ConvertRequest request, const QString& what) {
    seeking_goal_ = false;
    record(std::move(request), what, Gesture::None);
    update_fit();
}

void ConversionDraft::edit(const QString& what, const std::function<void(ConvertRequest&)>& change, Gesture gesture) {
    ConvertRequest request = request_;
    change(request);

    // A fit that is still measuring must not override a choice of formats that came after it.
    const auto choice_of_formats = [](const PlanRequest& input) {
        return std::tie(input.selection.format, input.selection.recipe, input.like);
    };
    if (choice_of_formats(request.input) != choice_of_formats(request_.input)) seeking_goal_ = false;
    record(std::move(request), what, gesture);
}

void ConversionDraft::record(ConvertRequest request, const QString& what, Gesture gesture) {
    request.input.source = request_.input.source;
    if (request != request_) history_.push(new Change(*this, std::move(request), what, gesture));
}

void ConversionDraft::adopt(ConvertRequest request) {
    const bool same_plan = request.input == request_.input && request.goal == request_.goal;
    request_ = std::move(request);
    if (same_plan) {
        update_fit();
        readiness_.reset();
        emit readiness_changed();
        check_destination();
    } else {
        replan();
    }
    emit request_changed();
}

void ConversionDraft::pin(const std::vector<std::string>& layers, const std::optional<Pin>& pin) {
    // Whoever selects a block means its matrices, and not its biases and norms.
    std::vector<std::string> meant;
    if (pin && checkpoint_) {
        std::ranges::copy_if(layers, std::back_inserter(meant), [&](const std::string& name) {
            const Layer* layer = layer_named(*checkpoint_, name);
            return layer != nullptr && is_quantizable(*layer);
        });
    }
    if (meant.empty()) meant = layers;

    edit(qt("format of " + counted(meant.size(), "layer")), [&](ConvertRequest& request) {
        for (const std::string& layer : meant) {
            if (pin) request.input.selection.pins[layer] = *pin;
            else request.input.selection.pins.erase(layer);
        }
    });
}

bool ConversionDraft::apply(const Remedy& remedy) {
    ConvertRequest request = mended(request_, remedy).value_or(request_);
    // Core leaves these to the user, who has now chosen them.
    if (remedy.kind == RemedyKind::DropCast) request.input.selection.cast_kept = nullptr;
    if (remedy.kind == RemedyKind::StopFollowing) request.input.like = {};
    if (remedy.kind == RemedyKind::StripPrivate) {
        request.input.selection.metadata.strip_private = true;
        request.input.selection.format = &keep_format();
        request.goal = {};
    }
    if (remedy.kind == RemedyKind::UseFormat) {
        request.input.selection.format = &format_named(remedy.format);
        request.goal = {};
    }

    const bool changes = request != request_;
    set(std::move(request), "remedy");
    return changes;
}

void ConversionDraft::start_fit() {
    if (!checkpoint_) return;
    seeking_goal_ = request_.goal.empty();
    if (failure_) replan();
    else update_fit();
}

void ConversionDraft::stop_fit() {
    ConvertRequest request = request_;
    request.goal = {};
    set(std::move(request), "end of the fit");
}

void ConversionDraft::forget_fit() {
    measuring_.cancel();
    fit_input_.reset();
    fit_table_.reset();
    if (!std::exchange(curve_, {}).empty()) emit curve_changed();
}

/// Sees to it that there is a table for the request's input, or soon will be, just when one is wanted.
void ConversionDraft::update_fit() {
    if (!checkpoint_ || (!seeking_goal_ && request_.goal.empty())) {
        forget_fit();
        return;
    }
    // After a failure, only an edit that plans again measures again.
    if (fit_input_ == request_.input || failure_) return;

    fit_input_ = request_.input;
    fit_table_.reset();
    measuring_.start(
        measuring_context_(),
        [input = request_.input, model = checkpoint_](const JobContext& context) {
            const auto table = shared_for_window(prepare_fit(input, context, model));
            return Measured{table, thinned(table->curve())};
        },
        std::bind_front(&ConversionDraft::use_measured, this));
}

void ConversionDraft::use_measured(Measured measured) {
    fit_table_ = std::move(measured.table);
    curve_ = std::move(measured.curve);
    emit curve_changed();
    emit measured_on(fit_table_->device());

    const bool needs_goal = std::exchange(seeking_goal_, false) && request_.goal.empty();
    if (!needs_goal) {
        start_planning();
        return;
    }
    // The curve is steepest near its small end, which is also where a fit is of most use.
    const std::uint64_t size = curve_.front().bytes + ((curve_.back().bytes - curve_.front().bytes) / 8);
    edit("fit", [&](ConvertRequest& request) { request.goal = {.size = size}; });
}

void ConversionDraft::measuring_failed(const Error& error) {
    seeking_goal_ = false;
    forget_fit();
    if (request_.goal.empty()) emit fit_failed(error);
    else set_plan(nullptr, error);
}

void ConversionDraft::replan() {
    // First, so that whoever hears of what follows cannot find the old plan.
    planning_.cancel();
    planned_.reset();
    readiness_.reset();
    failure_.reset();

    update_fit();
    set_plan(nullptr, std::nullopt);
    // With a goal and no table yet, the planning starts when the measuring ends.
    if (checkpoint_ && (request_.goal.empty() || fit_table_)) start_planning();
}

void ConversionDraft::start_planning() {
    planning_.start(
        {},
        [input = request_.input, goal = request_.goal, model = checkpoint_,
         table = fit_table_](const JobContext& context) {
            if (goal.empty()) return described(prepare_plan(input, context, model), goal, std::nullopt);
            const FittedPlan fitted = plan_for_goal(*table, goal, context);
            return described(fitted.plan, goal, fitted.total_error);
        },
        [this](std::shared_ptr<const Planned> planned) { set_plan(std::move(planned), std::nullopt); });
}

void ConversionDraft::set_plan(std::shared_ptr<const Planned> planned, std::optional<Error> failure) {
    planned_ = std::move(planned);
    failure_ = std::move(failure);
    readiness_.reset();
    check_destination();
    emit plan_changed();
    emit readiness_changed();
}

void ConversionDraft::check_destination() {
    probing_.cancel();
    if (!planned_) return;
    probing_.start(
        {},
        [request = named_request(), planned = planned_](const JobContext&) {
            return readiness_of(request, planned->plan);
        },
        [this](Readiness readiness) {
            readiness_ = std::move(readiness);
            emit readiness_changed();
        });
}

void ConversionDraft::reread_files() {
    fit_input_.reset();
    replan();
}

ConvertRequest ConversionDraft::named_request() const {
    ConvertRequest request = request_;
    if (request.destination.empty() && planned_) request.destination = planned_->suggested_destination;
    return request;
}

std::optional<Order> ConversionDraft::order() const {
    if (!readiness_ || readiness_->obstacle) return std::nullopt;
    return Order{.request = named_request(), .plan_digest = planned_->digest, .source_bytes = source_bytes()};
}

}  // namespace ql::ui
