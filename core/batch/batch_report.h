// A batch as a table, in sentences and as JSON.
#pragma once

#include "core/batch/batch_plan.h"
#include "core/batch/publish.h"
#include "core/check/check.h"
#include "core/report/table.h"

namespace ql {

/// What became of a job. One that was not reached has neither.
struct JobOutcome {
    std::optional<Published> published{};
    std::optional<Error> failure{};
};

/// A row for each job. Its first column is unique.
Table batch_table(const BatchPlan& plan);
/// Each warning once, with the outputs that it is about.
std::vector<std::string> batch_warnings(const BatchPlan& plan);
/// Each obstacle of a job once, likewise.
std::vector<Error> batch_refusals(const BatchPlan& plan);
/// How its row should stand out, if at all.
std::optional<Severity> severity_of(const BatchJob& job);
/// Whether a job is refused, replaces a file, or writes one that ComfyUI will not load.
bool needs_attention(const BatchPlan& plan);
/// "6 files to write, 41.2 GB; 310 GB is free."
std::string batch_summary(const BatchPlan& plan);
bool is_whole(std::span<const JobOutcome> outcomes);
/// "4 written, 1 already done, 1 failed."
std::string outcome_summary(std::span<const JobOutcome> outcomes);
/// Where the card is and what is left to do with it; empty if none was written.
std::string card_note(std::span<const JobOutcome> outcomes);

/// Without outcomes it describes a dry run.
std::string batch_json(const BatchPlan& plan, std::span<const JobOutcome> outcomes);

}  // namespace ql
