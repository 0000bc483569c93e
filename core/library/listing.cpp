#include "core/library/listing.h"

#include "core/checkpoint/shard_index.h"
#include "core/container/containers.h"
#include "core/container/same_file.h"
#include "core/library/comfyui_folders.h"
#include "core/os/paths.h"
#include "core/runtime/job.h"
#include "core/source/pipeline.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

namespace ql {
namespace {

bool lies_within(const Path& path, const Path& folder) {
    return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

bool is_named_models(const Path& folder) { return lower_case(to_text(folder.filename())) == kModelsFolder; }

/// Absolute, and without a slash at its end.
Path plain_folder(const Path& folder) { return os::normal(os::absolute(folder) / "").parent_path(); }

/// For a folder such as models/loras/styles.
std::string purpose_of_path(const Path& folder) {
    for (Path path = plain_folder(folder); !os::is_root(path); path = path.parent_path()) {
        if (is_named_models(path.parent_path())) return purpose_named(to_text(path.filename()));
    }
    return "";
}

/// Goes through real folders before it follows any link, so that a file is known by its own path where it has one.
class Walk {
public:
    Walk(Listing& listing, std::stop_token stop) : listing_(listing), stop_(std::move(stop)) {}

    void run(const std::vector<ModelFolder>& folders) {
        pending_.assign(folders.begin(), folders.end());
        while (!pending_.empty()) {
            const ModelFolder next = std::move(pending_.front());
            pending_.pop_front();
            visit(next);
        }
        for (const auto& [path, place] : file_links_)
            add_file(path, resolved(resolved(path.parent_path()) / path.filename()), place);
        for (auto& [real, file] : files_) {
            if (!shards_.contains(real)) listing_.files.push_back(std::move(file));
        }
    }

private:
    std::vector<os::Entry> entries_of(const Path& folder) {
        auto [entries, problem] = os::entries_in(folder, stop_);
        throw_if_stopped(stop_);
        if (!problem.empty())
            listing_.warnings.push_back(fmt::format("{} cannot be listed: {}", to_text(folder), problem));
        // Hidden names are those of caches, of unfinished downloads, and of what macOS leaves on other drives.
        std::erase_if(entries, [](const os::Entry& entry) { return to_text(entry.path.filename()).starts_with('.'); });
        std::ranges::sort(entries, {}, &os::Entry::path);
        return entries;
    }

    /// Such a link would show the same files again, as if they lay in its own folder too.
    bool leads_back(const Path& link, const Path& from) {
        const Path target = resolved(link);
        const Path root = resolved(listing_.root);
        const bool is_above_root = target != root && lies_within(root, target);
        if (is_above_root) {
            listing_.warnings.push_back(
                fmt::format("{} leads to {}, which holds this whole folder, and was not followed; list that one too",
                            to_text(link), to_text(target)));
        }
        return lies_within(root, target) || lies_within(from, target);
    }

    void visit(ModelFolder folder) {
        // The folders of a pipeline's models are named as its library wants them.
        if (is_pipeline(folder.path)) folder.purpose = "diffusers";
        const Path real = resolved(folder.path);
        if (!visited_.emplace(to_text(real), folder.purpose).second) return;

        const std::vector<os::Entry> entries = entries_of(folder.path);
        const bool is_models = folder.purpose.empty() && is_named_models(plain_folder(folder.path));
        const bool names_purposes = is_models || (folder.purpose.empty() && folder.path == listing_.root);
        const auto purpose_of = [](const Path& path) { return purpose_named(to_text(path.filename())); };
        const bool is_comfyuis = is_models && std::ranges::any_of(entries, [&](const auto& entry) {
                                     return !purpose_of(entry.path).empty();
                                 });
        const std::string place = is_comfyuis ? kModelsFolder : folder.purpose;

        for (const os::Entry& entry : entries) {
            const Path& path = entry.path;
            const bool is_link = entry.is_link;
            if (entry.is_folder()) {
                ModelFolder inner{path, names_purposes ? purpose_of(path) : folder.purpose};
                if (!is_link) pending_.push_front(std::move(inner));
                else if (!leads_back(path, real)) pending_.push_back(std::move(inner));
            } else if (has_checkpoint_extension(path) || is_shard_index(path)) {
                if (is_link) file_links_.emplace_back(path, place);
                else add_file(path, real / path.filename(), place);
            } else if (is_link && !path.has_extension() && !os::state_of(path)) {
                listing_.warnings.push_back(
                    fmt::format("{} is a link that leads nowhere; is its drive connected?", to_text(path)));
            }
        }
    }

    void add_file(const Path& path, const Path& real, const std::string& place) {
        const auto [entry, is_new] = files_.try_emplace(to_text(real));
        ListedFile& file = entry->second;
        if (!place.empty() && std::ranges::count(file.places, place) == 0) file.places.push_back(place);
        if (!is_new) return;

        file.path = path;
        const Path relative = plain_folder(path).lexically_relative(plain_folder(listing_.root));
        file.name = to_text(relative.empty() || *relative.begin() == ".." ? plain_folder(path) : relative);
        if (is_shard_index(path)) note_shards(path);
    }

    void note_shards(const Path& index) {
        try {
            for (const auto& [shard, tensors] : read_index(InputFile(index))) shards_.insert(to_text(resolved(shard)));
        } catch (const Error&) {
            // The index's own row will say what is wrong with it.
            return;
        }
    }

    Listing& listing_;
    std::stop_token stop_;
    std::deque<ModelFolder> pending_;
    std::vector<std::pair<Path, std::string>> file_links_;
    // These three go by paths without links. A folder is visited once for each purpose that it serves.
    std::set<std::pair<std::string, std::string>> visited_;
    std::map<std::string, ListedFile> files_;
    std::set<std::string> shards_;
};

void add_extra_folders(const Path& file, Listing& listing, std::vector<ModelFolder>& folders) {
    listing.paths_file = file;
    try {
        std::vector<std::string> missing;
        for (ModelFolder& folder : extra_model_folders(file)) {
            if (!os::state_of(folder.path)) {
                missing.push_back(to_text(folder.path));
                continue;
            }
            listing.extra_folders.push_back(folder.path);
            folders.push_back(std::move(folder));
        }
        if (!missing.empty())
            listing.warnings.push_back(fmt::format("{} names {} that cannot be found: {}", to_text(file),
                                                   counted(missing.size(), "folder"), list_some(missing)));
    } catch (const Error& error) {
        listing.warnings.emplace_back(error.what());
    }
}

}  // namespace

Listing list_models(const Path& folder, const std::stop_token& stop) {
    if (!os::is_folder(folder)) {
        fail(ErrorCode::Io, "{} {}; choose a ComfyUI, or any folder of models", to_text(folder),
             os::state_of(folder) ? "is not a folder" : "does not exist");
    }

    Listing listing{.root = folder};
    std::vector<ModelFolder> folders;
    if (const std::optional<Path> comfyui = comfyui_at(folder)) {
        listing.root = *comfyui / kModelsFolder;
        if (os::state_of(listing.root)) folders.push_back({listing.root});
        if (const Path file = *comfyui / "extra_model_paths.yaml"; os::state_of(file))
            add_extra_folders(file, listing, folders);
    } else {
        folders.push_back({folder, purpose_of_path(folder)});
    }

    Walk(listing, stop).run(folders);
    std::ranges::sort(listing.files, natural_less, &ListedFile::name);
    return listing;
}

}  // namespace ql
