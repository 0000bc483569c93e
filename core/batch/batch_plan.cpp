#include "core/batch/batch_plan.h"

#include "core/base/units.h"
#include "core/batch/ledger.h"
#include "core/batch/names.h"
#include "core/checkpoint/private_metadata.h"
#include "core/container/output_file.h"
#include "core/container/same_file.h"
#include "core/os/paths.h"
#include "core/plan/output_name.h"
#include "core/request/opening.h"

#include <algorithm>
#include <map>
#include <set>

namespace ql {
namespace {

/// The exception in flight, unless that is the user's wish to stop.
Error failure_of_one_job() {
    Error error = current_error();
    if (error.code() == ErrorCode::Cancelled) throw Error(error);
    return error;
}

PlanPtr plan_of(const ConvertRequest& request, const JobContext& context) {
    if (request.goal.empty()) return prepare_plan(request.input, context);
    return plan_for_goal(prepare_fit(request.input, context), request.goal, context).plan;
}

void warn_of_private_metadata(const Plan& plan, std::vector<std::string>& warnings) {
    std::vector<std::string> keys;
    for (const auto& [key, value] : plan.metadata) {
        if (private_content(key, value)) keys.push_back(key);
    }
    if (keys.empty()) return;
    warnings.push_back(
        fmt::format("its metadata may be private ({}); strip that before you publish it", list_some(keys)));
}

class BatchPlanner {
public:
    BatchPlanner(const Batch& batch, bool replace, const JobContext& context)
        : batch_(with_settled_paths(batch)), replace_(replace), context_(context) {}

    BatchPlan run() {
        plan_.folder = batch_.folder;
        ledger_ = read_ledger(plan_.folder);
        for (const std::string& typed : batch_.base_models) plan_.base_models.push_back(hub_repository(typed));

        for (const Source& source : batch_.sources) add_jobs(source);
        inputs_.erase(Path());
        plan_.inputs.assign(inputs_.begin(), inputs_.end());
        warn_of_missing_base_models();
        add_up_space();
        try {
            require_own_destinations();
            require_room();
        } catch (const Error& error) {
            plan_.obstacle = error;
        }
        return std::move(plan_);
    }

private:
    void add_jobs(const Source& source) {
        inputs_.insert(source.path);
        std::optional<OpenedSource> opened;
        std::optional<Error> failure;
        try {
            opened = open_for_comfyui(source, context_);
            for (const Path& file : opened->checkpoint->files()) inputs_.insert(file);
        } catch (const std::exception&) {
            failure = failure_of_one_job();
        }

        for (const BatchVariant& variant : batch_.variants) {
            throw_if_stopped(context_.stop);
            BatchJob& job =
                plan_.jobs.emplace_back(BatchJob{.source = source, .variant = variant.name, .obstacle = failure});
            try {
                if (opened) plan_job(*opened, variant, job);
            } catch (const std::exception&) {
                job.obstacle = failure_of_one_job();
            }
        }
    }

    void plan_job(const OpenedSource& opened, const BatchVariant& variant, BatchJob& job) {
        ConvertRequest request = request_for(batch_, opened.source, variant);
        for (const AdapterChoice& adapter : request.input.source.adapters) inputs_.insert(adapter.path);
        inputs_.insert({request.input.like.path, request.input.calibration});
        if (const std::string& recipe = request.input.selection.recipe; names_recipe_file(recipe))
            inputs_.insert(to_path(recipe));

        const PlanPtr plan = plan_of(request, context_);
        const NameFields fields{model_name(*plan->source), variant.name,
                                to_text(opened.source.path.parent_path().filename())};
        const std::string name = name_from(batch_.name_pattern, fields);
        require_plain_name(name, "the output's name");
        request.destination = plan_.folder / to_path(name + std::string(plan->target->extension()));

        // Whether a file is in the way is decided below.
        request.replace = true;
        const PreparedConversion conversion = prepare(request, context_, plan);
        request.replace = false;
        inputs_.insert(conversion.options.protect.begin(), conversion.options.protect.end());

        OrderOutline& outline = job.outline;
        outline = {.destination = request.destination, .found_there = os::state_of(request.destination)};
        conversion.require_runnable();
        outline_plan(conversion, outline);
        if (!opened.renaming_problem.empty()) outline.warnings.push_back(opened.renaming_problem);
        warn_of_private_metadata(*plan, outline.warnings);

        job.order = {.request = request,
                     .plan_digest = outline.plan_digest,
                     .replaces = replace_ ? outline.found_there : std::nullopt,
                     .source_bytes = outline.source_bytes};
        job.fate = fate_of(outline);
    }

    JobFate fate_of(const OrderOutline& outline) const {
        if (!outline.found_there) return JobFate::Write;
        const LedgerEntry* entry = ledger_.find(to_text(outline.destination.filename()));
        const bool may_be_sound = entry != nullptr && outline.found_there->size == entry->bytes &&
                                  !(entry->is_spoilt && entry->modified == outline.found_there->modified);
        if (may_be_sound && entry->plan_digest == outline.plan_digest) return JobFate::Skip;
        if (replace_) return JobFate::Replace;

        std::string_view cause = "no batch is known to have finished it";
        if (entry != nullptr && entry->plan_digest == outline.plan_digest) cause = "has changed since it was written";
        else if (entry != nullptr) cause = "was made with other choices, or from a source that has changed or moved";
        fail_with({{RemedyKind::Replace}}, ErrorCode::Exists,
                  "{} already exists, and {}; choose other names, or replace it", to_text(outline.destination), cause);
    }

    void warn_of_missing_base_models() {
        const auto has_one = [&](const Source& source) {
            return std::ranges::any_of(ledger_.entries, [&](const LedgerEntry& entry) {
                return entry.source == source.title() && !entry.base_models.empty();
            });
        };
        if (plan_.base_models.empty() && !std::ranges::all_of(batch_.sources, has_one))
            plan_.warnings.emplace_back(
                "no base model is named, so the Hub will not list these files under their original");
    }

    /// A file that is replaced makes room only once the new one is complete.
    void add_up_space() {
        std::int64_t growth = 0;
        for (const BatchJob& job : plan_.jobs) {
            if (job.fate != JobFate::Write && job.fate != JobFate::Replace) continue;
            growth += static_cast<std::int64_t>(job.outline.bytes);
            plan_.needed_bytes =
                std::max(plan_.needed_bytes, static_cast<std::uint64_t>(std::max<std::int64_t>(growth, 0)));
            if (job.outline.found_there) growth -= static_cast<std::int64_t>(job.outline.found_there->size);
        }
        plan_.free_bytes = free_space(plan_.folder / kLedgerName);
    }

    void require_own_destinations() const {
        std::map<std::string, const BatchJob*> owners;
        for (const BatchJob& job : plan_.jobs) {
            const Path& destination = job.outline.destination;
            if (destination.empty()) continue;
            // Many drives ignore case, and so do those of the people who download the files.
            const auto [owner, is_new] = owners.emplace(lower_case(to_text(resolved(destination))), &job);
            if (!is_new) refuse_shared_name(*owner->second, job);

            const auto is_destination = [&](const Path& input) { return is_same_file(destination, input); };
            if (job.outline.found_there && std::ranges::any_of(inputs_, is_destination)) {
                fail(ErrorCode::Refused,
                     "{} would be written, and is also read by this batch; choose another folder or other names",
                     to_text(destination));
            }
        }
    }

    [[noreturn]] static void refuse_shared_name(const BatchJob& first, const BatchJob& second) {
        const std::string name = to_text(second.outline.destination.filename());
        if (first.source == second.source) {
            fail(ErrorCode::Refused, "{} would be written twice, in {} and in {}; {}", name, first.variant,
                 second.variant,
                 first.variant == second.variant ? "list each model and each variant once"
                                                 : "the names must differ in {variant}");
        }
        fail(ErrorCode::Refused,
             "{} would be written twice, from {} and from {}; use a name pattern whose {{model}} or {{folder}} tells "
             "them apart, or "
             "make two batches",
             name, to_text(first.source.path), to_text(second.source.path));
    }

    void require_room() const {
        if (os::state_of(plan_.folder) && !os::is_folder(plan_.folder))
            fail(ErrorCode::Usage, "{} is a file; name a folder for the outputs", to_text(plan_.folder));
        if (!plan_.free_bytes || *plan_.free_bytes >= plan_.needed_bytes) return;
        fail(ErrorCode::Io,
             "not enough space in {}: the batch needs {} and {} is free; free some space or choose another drive",
             to_text(plan_.folder), size_text(plan_.needed_bytes), size_text(*plan_.free_bytes));
    }

    Batch batch_;
    bool replace_;
    const JobContext& context_;
    Ledger ledger_;
    BatchPlan plan_;
    std::set<Path> inputs_;  ///< Of all jobs.
};

}  // namespace

std::size_t BatchPlan::count(JobFate fate) const {
    return static_cast<std::size_t>(std::ranges::count(jobs, fate, &BatchJob::fate));
}

bool BatchPlan::offers(RemedyKind remedy) const {
    return std::ranges::any_of(jobs, [&](const BatchJob& job) {
        return job.obstacle && std::ranges::count(job.obstacle->remedies(), remedy, &Remedy::kind) > 0;
    });
}

BatchPlan plan_batch(const Batch& batch, bool replace, const JobContext& context) {
    if (batch.sources.empty()) fail(ErrorCode::Usage, "the batch has no model; add one");
    if (batch.variants.empty()) fail(ErrorCode::Usage, "the batch has no variant; add a format or a preset");
    if (batch.folder.empty()) fail(ErrorCode::Usage, "the batch has no folder to write into; choose one");
    // A fault of the pattern is told once, and not for each job.
    require_plain_name(name_from(batch.name_pattern, {"model", "variant", "folder"}), "the output's name");
    return BatchPlanner(batch, replace, context).run();
}

}  // namespace ql
