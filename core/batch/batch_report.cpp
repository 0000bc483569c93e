#include "core/batch/batch_report.h"

#include "core/base/units.h"
#include "core/batch/card_files.h"
#include "core/report/error_columns.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <ranges>

namespace ql {
namespace {

std::string_view fate_name(JobFate fate) {
    switch (fate) {
        case JobFate::Write: return "write";
        case JobFate::Replace: return "replace";
        case JobFate::Skip: return "skip";
        case JobFate::Refuse: break;
    }
    return "refuse";
}

bool will_not_load(const BatchJob& job) { return job.outline.has_grave_warnings; }

std::string fate_text(const BatchJob& job) {
    if (job.fate == JobFate::Refuse) return "refused";
    const std::string_view action =
        job.fate == JobFate::Skip ? "done; will be checked and skipped" : fate_name(job.fate);
    if (will_not_load(job)) return fmt::format("{}, but not for ComfyUI", action);
    const std::size_t warnings = job.outline.warnings.size();
    return std::string(action) + (warnings > 0 ? ", with " + counted(warnings, "warning") : "");
}

std::string plan_text(const BatchJob& job) {
    std::string text = job.outline.plan_summary;
    if (text.empty()) return text;
    const PlanRequest& input = std::get<ConvertRequest>(job.order.request).input;
    if (!input.source.adapters.empty())
        text += fmt::format("; {} merged", counted(input.source.adapters.size(), "LoRA"));
    return input.calibration.empty() ? text : text + "; calibrated";
}

std::string job_name(const BatchJob& job) {
    const Path& destination = job.outline.destination;
    return destination.empty() ? fmt::format("{} in {}", job.source.title(), job.variant)
                               : to_text(destination.filename());
}

/// Texts in the order of their first appearance, each with the jobs that have it.
class SharedTexts {
public:
    /// Returns whether the text is new.
    bool add(const std::string& text, const BatchJob& job) {
        std::vector<std::string>& names = jobs_[text];
        if (names.empty()) order_.push_back(text);
        names.push_back(job_name(job));
        return names.size() == 1;
    }

    std::vector<std::string> lines() const {
        std::vector<std::string> lines;
        for (const std::string& text : order_)
            lines.push_back(fmt::format("{}: {}", list_some(jobs_.at(text), 2), text));
        return lines;
    }

private:
    std::vector<std::string> order_;
    std::map<std::string, std::vector<std::string>> jobs_;
};

std::string_view outcome_name(const JobOutcome& outcome) {
    if (outcome.published) return outcome.published->summary->was_there ? "skipped" : "written";
    return outcome.failure && outcome.failure->code() != ErrorCode::Cancelled ? "failed" : "stopped";
}

Path card_of(std::span<const JobOutcome> outcomes) {
    for (const JobOutcome& outcome : std::views::reverse(outcomes)) {
        if (outcome.published) return outcome.published->card;
    }
    return {};
}

Document failure_document(const std::optional<Error>& error) {
    return error ? Document{{"code", code_name(error->code())}, {"message", error->what()}} : Document();
}

}  // namespace

Table batch_table(const BatchPlan& plan) {
    Table table{{{"name", "Output"},
                 {"source", "From"},
                 {"variant", "Variant"},
                 {"bytes", "Size", CellKind::Bytes},
                 {"fate", "Action"},
                 {"plan", "Plan"}}};
    std::map<std::string, int> uses;
    for (const BatchJob& job : plan.jobs) {
        std::string name = job_name(job);
        if (const int use = ++uses[name]; use > 1) name += fmt::format(" ({})", use);
        const OrderOutline& outline = job.outline;
        table.rows.push_back({name, job.source.title(), job.variant, outline.bytes > 0 ? Cell(outline.bytes) : Cell(),
                              fate_text(job), text_or_empty(plan_text(job))});
    }
    return table;
}

std::vector<std::string> batch_warnings(const BatchPlan& plan) {
    SharedTexts texts;
    for (const BatchJob& job : plan.jobs) {
        for (const std::string& warning : job.outline.warnings) texts.add(warning, job);
    }
    std::vector<std::string> lines = texts.lines();
    lines.insert(lines.end(), plan.warnings.begin(), plan.warnings.end());
    return lines;
}

std::vector<Error> batch_refusals(const BatchPlan& plan) {
    SharedTexts texts;
    std::vector<Error> errors;
    for (const BatchJob& job : plan.jobs) {
        if (job.obstacle && texts.add(job.obstacle->what(), job)) errors.push_back(*job.obstacle);
    }
    const std::vector<std::string> lines = texts.lines();
    for (std::size_t i = 0; i < errors.size(); ++i) {
        // Such a message begins with the output's name itself.
        if (errors[i].code() != ErrorCode::Exists) errors[i] = {errors[i].code(), lines[i], errors[i].remedies()};
    }
    return errors;
}

std::optional<Severity> severity_of(const BatchJob& job) {
    if (job.fate == JobFate::Refuse || will_not_load(job)) return Severity::Error;
    return job.fate == JobFate::Replace || !job.outline.warnings.empty() ? std::optional(Severity::Warning)
                                                                         : std::nullopt;
}

bool needs_attention(const BatchPlan& plan) {
    return plan.count(JobFate::Refuse) + plan.count(JobFate::Replace) > 0 ||
           std::ranges::any_of(plan.jobs, will_not_load);
}

std::string batch_summary(const BatchPlan& plan) {
    std::uint64_t bytes = 0;
    for (const BatchJob& job : plan.jobs) {
        if (job.fate == JobFate::Write || job.fate == JobFate::Replace) bytes += job.outline.bytes;
    }
    const std::size_t replaced = plan.count(JobFate::Replace);
    std::vector<std::string> parts{
        fmt::format("{} to write, {}", counted(plan.count(JobFate::Write) + replaced, "file"), size_text(bytes))};
    if (replaced > 0) parts.push_back(fmt::format("{} replaced", counted(replaced, "file")));
    if (const std::size_t done = plan.count(JobFate::Skip); done > 0)
        parts.push_back(fmt::format("{} done already", done));
    if (const std::size_t refused = plan.count(JobFate::Refuse); refused > 0)
        parts.push_back(fmt::format("{} refused", refused));
    if (const auto grave = std::ranges::count_if(plan.jobs, will_not_load); grave > 0)
        parts.push_back(fmt::format("{} will not work in ComfyUI", grave));
    if (plan.free_bytes) parts.push_back(size_text(*plan.free_bytes) + " is free");
    return join(parts, "; ") + ".";
}

bool is_whole(std::span<const JobOutcome> outcomes) {
    return std::ranges::all_of(outcomes, [](const JobOutcome& outcome) { return outcome.published.has_value(); });
}

std::string outcome_summary(std::span<const JobOutcome> outcomes) {
    std::vector<std::string> parts;
    for (const auto& [state, words] :
         {std::pair{"written", "written"}, {"skipped", "done already"}, {"failed", "failed"}, {"stopped", "stopped"}}) {
        const auto count = std::ranges::count(outcomes, std::string_view(state), outcome_name);
        if (count > 0) parts.push_back(fmt::format("{} {}", count, words));
    }
    return join(parts, ", ") + ".";
}

std::string card_note(std::span<const JobOutcome> outcomes) {
    const Path card = card_of(outcomes);
    if (card.empty()) return "";
    if (card.filename() == kCardName)
        return fmt::format("The model card is {}. Add the licence before you upload it.", to_text(card));
    return fmt::format("The model card is {}. Your own {} there has not been brought up to date.", to_text(card),
                       kCardName);
}

std::string batch_json(const BatchPlan& plan, std::span<const JobOutcome> outcomes) {
    Document jobs = Document::array();
    for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
        const BatchJob& job = plan.jobs[i];
        Document entry{{"source", to_text(job.source.path)},
                       {"variant", job.variant},
                       {"output", text_or_null(to_text(job.outline.destination))},
                       {"output_bytes", job.outline.bytes > 0 ? Document(job.outline.bytes) : Document()},
                       {"action", fate_name(job.fate)},
                       {"warnings", job.outline.warnings},
                       {"error", failure_document(outcomes.empty() ? job.obstacle : outcomes[i].failure)}};
        if (!outcomes.empty()) entry["state"] = outcome_name(outcomes[i]);
        if (!outcomes.empty() && outcomes[i].published) {
            entry["sha256"] = outcomes[i].published->sha256;
            if (!outcomes[i].published->summary->was_there)
                add_device(entry, outcomes[i].published->summary->result.device);
            for (const std::string& warning : outcomes[i].published->summary->result.warnings)
                entry["warnings"].push_back(warning);
        }
        jobs.push_back(std::move(entry));
    }
    return dump_document({{"version", kReportVersion},
                          {"folder", to_text(plan.folder)},
                          {"dry_run", outcomes.empty()},
                          {"needed_bytes", plan.needed_bytes},
                          {"free_bytes", plan.free_bytes ? Document(*plan.free_bytes) : Document()},
                          {"warnings", plan.warnings},
                          {"jobs", std::move(jobs)},
                          {"card", text_or_null(to_text(card_of(outcomes)))}});
}

}  // namespace ql
