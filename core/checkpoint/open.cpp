// From a path to a checkpoint: single files, shard indexes and folders.

#include "core/base/error.h"
#include "core/base/json_dialects.h"
#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/foreign_8bit.h"
#include "core/checkpoint/shard_index.h"
#include "core/os/paths.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace ql {
namespace {

/// Some systems allow a program only 256 open files, and a job may read several checkpoints.
constexpr std::size_t kMostOpenShards = 64;

constexpr int kRankOfSafetensors = 5;

/// How surely a file of this name is what its folder is for; 0 if it is no checkpoint. A model is often published in
/// both containers, and trainers leave other pickles beside it.
int rank_of(const Path& path, Containers containers) {
    const std::string name = lower_case(to_text(path.filename()));
    if (is_shard_index(path)) return name.find(".safetensors.") != std::string::npos ? kRankOfSafetensors + 1 : 4;
    if (safetensors_container().has_extension(path)) return kRankOfSafetensors;
    if (!has_checkpoint_extension(path, containers)) return 0;
    // A GGUF beside a pickle is most likely a conversion of it.
    if (gguf_container().has_extension(path)) return 1;
    return name.find("_model.") != std::string::npos ? 3 : 2;
}

/// The files of the highest rank in a folder.
std::vector<Path> checkpoints_in(const Path& folder, Containers containers) {
    std::vector<Path> best;
    int best_rank = 1;
    for (const os::Entry& entry : os::entries_in(folder).found) {
        // macOS leaves "._name" files beside the real ones on other file systems.
        if (entry.is_folder() || to_text(entry.path.filename()).starts_with("._")) continue;
        const int rank = rank_of(entry.path, containers);
        if (rank > best_rank) best.clear();
        if (rank >= best_rank) best.push_back(entry.path);
        best_rank = std::max(best_rank, rank);
    }
    return best;
}

Path only_checkpoint_in(const Path& folder, Containers containers) {
    const auto found = checkpoints_in(folder, containers);
    if (found.size() == 1) return found.front();
    std::vector<std::string> names;
    for (const Path& path : found) names.push_back(to_text(path.filename()));
    const auto [entries, problem] = os::entries_in(folder);
    if (!problem.empty()) fail(ErrorCode::Io, "cannot list the folder {}: {}", to_text(folder), problem);
    for (const os::Entry& entry : entries) {
        if (found.empty() && entry.is_folder() && !checkpoints_in(entry.path, containers).empty())
            names.push_back(to_text(entry.path.filename()));
    }
    if (names.empty())
        fail(ErrorCode::Io, "the folder {} holds no safetensors file, GGUF file, pickle or shard index",
             to_text(folder));
    std::ranges::sort(names);
    fail(ErrorCode::Usage, "the folder {} is not one checkpoint; choose from {}", to_text(folder), list_some(names, 8));
}

void require_listed_tensors(const Checkpoint& checkpoint, const ShardContents& contents) {
    for (const auto& [shard, names] : contents) {
        for (const std::string& name : names) {
            if (checkpoint.find_tensor(name) != nullptr) continue;
            fail(ErrorCode::InvalidFile, "{} lacks the tensor {} that {} lists; download both again", to_text(shard),
                 name, checkpoint.name());
        }
    }
}

/// Shards may each list the markers of their own layers. For any other key the first shard wins.
class MergedMetadata {
public:
    void add(const Metadata& more, const std::string& shard) {
        for (const auto& [key, value] : more) {
            const auto [entry, added] = merged_.emplace(key, value);
            if (added || key != kMarkerHeaderKey || (!markers_ && entry->second == value)) continue;
            const std::string what = fmt::format("{}: {}", shard, key);
            if (!markers_) markers_ = parse_python_json(entry->second, what);
            markers_->merge_patch(parse_python_json(value, what));
        }
    }

    Metadata take() {
        if (markers_) merged_[kMarkerHeaderKey] = python_dumps(*markers_);
        return std::move(merged_);
    }

private:
    Metadata merged_;
    std::optional<Json> markers_;  ///< Set once two shards' lists differ.
};

}  // namespace

std::optional<Path> only_safetensors_in(const Path& folder) {
    const std::vector<Path> found = checkpoints_in(folder, known_containers());
    if (found.size() != 1 || rank_of(found.front(), known_containers()) < kRankOfSafetensors) return std::nullopt;
    return found.front();
}

CheckpointPtr Checkpoint::open(const Path& path, const ReadOptions& options, Containers containers) {
    const Path entry = os::is_folder(path) ? only_checkpoint_in(path, containers) : path;
    std::shared_ptr<const InputFile> index;
    ShardContents contents{{entry, {}}};
    if (has_extension(entry, ".json")) {
        index = std::make_shared<const InputFile>(entry);
        contents = read_index(*index);
    }

    std::vector<Shard> shards;
    std::vector<Tensor> tensors;
    MergedMetadata metadata;
    std::shared_ptr<const GgufPairs> gguf;
    for (const auto& [shard, names] : contents) {
        if (index && !os::state_of(shard))
            fail(ErrorCode::Io, "{} lists the shard {}, which is missing; download it", index->name(), to_text(shard));
        const auto hold = shards.size() < kMostOpenShards ? InputFile::Hold::Open : InputFile::Hold::Closed;
        auto file = std::make_shared<const InputFile>(shard, hold);
        const Container& container = container_of(*file, containers);
        Header header = container.read(file, options);
        if (!gguf) gguf = header.gguf;
        metadata.add(header.metadata, file->name());
        tensors.insert(tensors.end(), std::move_iterator(header.tensors.begin()),
                       std::move_iterator(header.tensors.end()));
        if (tensors.size() > kMaxTensors)
            fail(ErrorCode::Unsupported, "{} has more than {} tensors, which is the limit", to_text(entry),
                 kMaxTensors);
        shards.push_back({std::move(file), &container, std::move(header.flaws), std::move(header.pickle)});
    }

    Storage storage{std::move(shards), std::move(index), has_plain_sdnq(tensors, entry.parent_path()), gguf};
    auto checkpoint =
        std::make_shared<const Checkpoint>(entry, std::move(tensors), metadata.take(), std::move(storage));
    require_listed_tensors(*checkpoint, contents);
    return checkpoint;
}

}  // namespace ql
