// From a request to a job that is ready to run. Preparing leaves nothing on disk.
#pragma once

#include "core/compare/compare.h"
#include "core/jobs/convert.h"
#include "core/jobs/fit.h"
#include "core/jobs/repair.h"
#include "core/request/report_files.h"
#include "core/request/requests.h"

#include <optional>
#include <string>
#include <vector>

namespace ql {

struct PreparedConversion {
    ConvertRequest request;  ///< With its destination filled in.
    PlanPtr plan;
    ConvertOptions options;
    CheckpointPtr compare_with{};
    ReportFiles reports{};
    DeviceUse fitted_on{};

    std::vector<std::string> warnings{};
    /// Why it must not run. It is kept rather than thrown, so that the window can show the plan beside it.
    std::optional<Error> obstacle{};

    void require_runnable() const;
};

/// Opens the sources, plans, fits if there is a goal, and checks the destination.
/// A caller that has the plan for this very request already passes it, and then nothing is planned again.
PreparedConversion prepare(const ConvertRequest& request, const JobContext& context, PlanPtr known_plan = nullptr);

/// Both are empty after a dry run.
struct ConversionOutcome {
    std::optional<ConvertResult> result;
    std::optional<Comparison> agreement;  ///< With `compare_with`.
};

/// Writes the checkpoint and the reports that were asked for.
ConversionOutcome run(const PreparedConversion& conversion, const JobContext& context);

// The steps of that `prepare`, for a caller that plans again after every edit.
// `model`, here and below, is the request's source if the caller has it open.

/// The plan without a fit.
PlanPtr prepare_plan(const PlanRequest& request, const JobContext& context, CheckpointPtr model = nullptr);
/// Measures what a fit chooses from.
FitTable prepare_fit(const PlanRequest& request, const JobContext& context, CheckpointPtr model = nullptr);

struct FittedPlan {
    PlanPtr plan;
    double total_error = 0;
};
FittedPlan plan_for_goal(const FitTable& table, const FitGoal& goal, const JobContext& context);

/// The name that the output gets if the request gives none.
Path suggested_destination(const Plan& plan, const FitGoal& goal);

struct PreparedRepair {
    Repair repair;
    PreparedConversion writing;  ///< Runnable: a repair that is not has been refused.
};

PreparedRepair prepare(const RepairRequest& request, const JobContext& context);

struct PreparedMeasurement {
    CheckpointPtr source;
    std::vector<Trial> trials{};
    std::vector<PlanPtr> plans{};  ///< One for each format.
    ReportFiles reports{};
    std::vector<std::string> warnings{};
};

PreparedMeasurement prepare(const MeasureRequest& request, const JobContext& context, CheckpointPtr model = nullptr);

}  // namespace ql
