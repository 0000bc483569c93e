#pragma once

#include "core/report/table.h"
#include "core/request/order.h"
#include "ui/jobs/background_job.h"

#include <QUndoStack>

namespace ql::ui {

/// The conversion that the user is putting together: one request, its history, and what follows from it.
/// Panels edit the request and draw themselves from it. They keep no part of it themselves.
class ConversionDraft : public QObject {
    Q_OBJECT

public:
    /// Edits of one kind that follow each other are undone as one.
    enum class Gesture : std::uint8_t { None, TypingInclude, TypingExclude, TypingOutput, Sliding };

    /// A plan, with all about it that would take the window's thread too long to work out.
    struct Planned {
        PlanPtr plan;
        std::string digest;
        std::string summary;
        std::vector<std::string> requirements;
        Path suggested_destination;
        std::optional<double> fit_error;
        Table metadata;
        CalibrationPtr calibration;  ///< The plan's, to keep for longer than that.
    };

    /// Whether the plan could be written to its destination.
    struct Readiness {
        std::optional<Error> obstacle;
        std::vector<std::string> warnings;
        std::optional<std::uint64_t> free_bytes;
    };

    /// `measuring_context` is asked whenever a fit has to measure.
    ConversionDraft(ConvertRequest first, std::function<JobContext()> measuring_context);

    /// Another model keeps the options, and starts without pins, calibration, goal, destination, history or edited
    /// entries of the metadata. The same one with other names or adapters loses only the history, and opened anew it
    /// keeps all.
    void use_source(const Source& source, CheckpointPtr checkpoint);

    std::uint64_t source_bytes() const { return checkpoint_ ? checkpoint_->file_bytes() : 0; }
    const ConvertRequest& request() const { return request_; }
    /// Replaces the whole request but for its source, as one step to undo. `what` names that step.
    void set(ConvertRequest request, const QString& what);
    void edit(const QString& what, const std::function<void(ConvertRequest&)>& change, Gesture gesture = Gesture::None);
    QUndoStack& history() { return history_; }

    /// Where some of the layers are weight matrices, only those are pinned. Without a pin, the recipe decides again.
    void pin(const std::vector<std::string>& layers, const std::optional<Pin>& pin);
    /// False if the remedy is no change to the request.
    bool apply(const Remedy& remedy);

    /// Measures the request's formats, and then sets a first goal.
    void start_fit();
    void stop_fit();
    const BackgroundJob& measuring() const { return measuring_; }
    /// Null without a fit, and while it measures.
    const FitTable* fit_table() const { return fit_table_.get(); }
    /// Size against error, from the smallest file up. Empty without a fit.
    const std::vector<FitTable::Point>& curve() const { return curve_; }

    /// Always that of the request as it is now, so null while that is being planned or if it cannot be.
    const Planned* planned() const { return planned_.get(); }
    const std::optional<Error>& planning_failure() const { return failure_; }
    /// Empty until the plan and its destination have been looked at.
    const std::optional<Readiness>& readiness() const { return readiness_; }
    /// For when something else may have changed the drive. The last answer stands until the new one is there.
    void check_destination();
    /// Plans again, for when the recipe's file or the reference may have changed.
    void reread_files();

    /// The request with the suggested name where it has none, once there is a plan to suggest one.
    ConvertRequest named_request() const;
    /// The job that writes the plan, if nothing stands in its way.
    std::optional<Order> order() const;

signals:
    void request_changed();
    void plan_changed();
    void readiness_changed();
    void curve_changed();
    /// `start_fit` came to nothing. The request is as it was.
    void fit_failed(const ql::Error& error);
    void measured_on(const ql::DeviceUse& device);

private:
    class Change;
    struct Measured {
        std::shared_ptr<const FitTable> table;
        std::vector<FitTable::Point> curve;
    };

    void record(ConvertRequest request, const QString& what, Gesture gesture);
    void adopt(ConvertRequest request);
    void replan();
    void start_planning();
    void update_fit();
    void forget_fit();
    void use_measured(Measured measured);
    void measuring_failed(const Error& error);
    void set_plan(std::shared_ptr<const Planned> planned, std::optional<Error> failure);

    std::function<JobContext()> measuring_context_;
    CheckpointPtr checkpoint_;
    ConvertRequest request_;
    QUndoStack history_;

    std::shared_ptr<const Planned> planned_;
    std::optional<Error> failure_;
    std::optional<Readiness> readiness_;

    bool seeking_goal_ = false;             ///< From `start_fit` until the curve is there to choose a goal from.
    std::optional<PlanRequest> fit_input_;  ///< What the table was measured for, or is being measured for.
    std::shared_ptr<const FitTable> fit_table_;
    std::vector<FitTable::Point> curve_;

    BackgroundJob measuring_;
    BackgroundJob planning_;
    BackgroundJob probing_;
};

}  // namespace ql::ui
