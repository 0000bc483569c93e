#include "core/library/summary.h"

#include "core/report/standing.h"
#include "core/runtime/task_list.h"
#include "core/source/comfyui_names.h"
#include "core/source/gguf_view.h"

#include <algorithm>

namespace ql {
namespace {

constexpr std::size_t kLongestFinding = 600;

std::string title_of(const CheckReport& report) {
    const Detection& detected = report.detected;
    if (report.adapter) {
        std::vector<std::string> fits;
        for (const Family* family : report.adapter->fits) fits.push_back(family->title);
        const std::string methods = join(report.adapter->methods, ", ");
        return fits.empty() ? methods : fmt::format("{} for {}", methods, join(fits, " or "));
    }
    if (detected.family == nullptr && detected.diffusers_family == nullptr) return "";
    const std::string variant = detected.variant_title();
    return variant.empty() || variant == detected.title() ? detected.title()
                                                          : fmt::format("{} ({})", detected.title(), variant);
}

/// The folders from which some node loads the model, the usual one first. None for a model that is only guessed at.
std::vector<std::string> folders_for(const Checkpoint& checkpoint, const Detection& detected) {
    const Loader loader = detected.loader();
    if ((detected.family == nullptr && detected.diffusers_family == nullptr) || loader.node.empty()) return {};

    std::vector<std::string> folders{loader.folder, "diffusers"};
    // These loaders pick their own half out of a file that has more.
    if (detected.kind == ModelKind::Checkpoint) folders.emplace_back(traits_of(ModelKind::DiffusionModel).folder);
    if (checkpoint.find_layer("vision_model.embeddings.patch_embedding.weight") != nullptr)
        folders.emplace_back("clip_vision");
    if (checkpoint.find_layer("text_model.embeddings.token_embedding.weight") != nullptr)
        folders.emplace_back(traits_of(ModelKind::TextEncoder).folder);
    return folders;
}

/// Under ComfyUI's names, so that a model is known again after it has been renamed.
std::optional<ModelTraits> traits_as_loaded(const CheckpointPtr& stored, const Detection& detected) {
    try {
        const CheckpointPtr loaded =
            detected.diffusers_family != nullptr ? with_comfyui_names(stored) : as_gguf_loader_reads(stored);
        return model_traits(*loaded, detected.diffusers_family != nullptr ? detect_family(*loaded) : detected);
    } catch (const Error&) {
        return std::nullopt;
    }
}

void add_findings(const CheckReport& report, ModelSummary& summary) {
    summary.verdict = report.verdict();
    summary.errors = report.count(Severity::Error);
    summary.warnings = report.count(Severity::Warning);
    if (summary.errors + summary.warnings > 0)
        summary.finding = shortened(report.findings.front().message, kLongestFinding);
}

ModelSummary summary_of(const CheckpointPtr& checkpoint, const ListedFile& file) {
    ModelSummary summary{.bytes = checkpoint->file_bytes(), .formats = main_formats(*checkpoint)};
    if (checkpoint->is_calibration()) {
        summary.title = "A calibration";
        return summary;
    }

    const CheckReport report = check_headers(*checkpoint);
    summary.kind = report.detected.kind;
    summary.family = report.detected.family;
    summary.title = title_of(report);
    add_findings(report, summary);
    summary.traits = traits_as_loaded(checkpoint, report.detected);

    if (const std::vector<std::string> folders = folders_for(*checkpoint, report.detected); !folders.empty()) {
        summary.folder = folders.front();
        summary.is_misplaced =
            !file.places.empty() && std::ranges::find_first_of(file.places, folders) == file.places.end();
    }
    return summary;
}

ModelSummary summary_of_failure(const Error& error, const Path& path) {
    const std::optional<os::FileState> state = os::state_of(path);
    ModelSummary summary{.bytes = state ? state->size : 0};
    if (error.code() == ErrorCode::InvalidFile || error.code() == ErrorCode::Io) {
        add_findings(unreadable_report(error), summary);
    } else {
        // Such a file is beyond our limits, or needs a choice, and may well be sound.
        summary.finding = shortened(error.what(), kLongestFinding);
    }
    return summary;
}

}  // namespace

ModelSummary summarise_model(const ListedFile& file) {
    try {
        return summary_of(Checkpoint::open(file.path), file);
    } catch (const std::exception&) {
        return summary_of_failure(current_error(), file.path);
    }
}

Library read_library(Listing listing, const JobContext& context,
                     const std::function<void(std::size_t, const ModelSummary&)>& on_model) {
    Library library{std::move(listing)};
    const std::vector<ListedFile>& files = library.listing.files;
    library.models.reserve(files.size());

    // The progress counts files and not bytes, so it has no pace to show.
    JobContext counting = context;
    counting.on_progress = [&](Progress progress) {
        progress.seconds = 0;
        if (context.on_progress) context.on_progress(progress);
    };
    TaskList tasks(counting, "Reading headers");
    tasks.add(
        {.item = "", .slices = slices_of({0, files.size()}, 1), .bytes = files.size()},
        [&](Workspace&, Slice file) { return summarise_model(files[file.first]); },
        [&](ModelSummary summary) {
            if (on_model) on_model(library.models.size(), summary);
            library.models.push_back(std::move(summary));
        });
    tasks.run();

    std::vector<const ModelTraits*> traits;
    for (const ModelSummary& model : library.models) traits.push_back(model.traits ? &*model.traits : nullptr);
    library.leaders = group_versions(traits);
    return library;
}

}  // namespace ql
