#pragma once

#include "core/checkpoint/layer.h"
#include "core/container/containers.h"

#include <optional>
#include <unordered_map>

namespace ql {

/// One file of a checkpoint.
struct Shard {
    std::shared_ptr<const InputFile> file;
    const Container* container = nullptr;
    ContainerFlaws flaws;
    std::optional<PickleFacts> pickle{};
};

/// Where a checkpoint lies. Without shards it is only planned.
struct Storage {
    std::vector<Shard> shards{};
    std::shared_ptr<const InputFile> index{};
    bool sdnq_is_plain = false;               ///< See has_plain_sdnq.
    std::shared_ptr<const GgufPairs> gguf{};  ///< The metadata with its types; null unless it is a GGUF.
};

class Checkpoint;
using CheckpointPtr = std::shared_ptr<const Checkpoint>;

struct MergedAdapter {
    CheckpointPtr file;
    double strength = 1;
    double encoder_strength = 1;
    std::size_t layers = 0;  ///< How many it changes.
};

/// How a checkpoint was made from the one in its files. All empty for that one.
struct Lineage {
    CheckpointPtr base{};  ///< One step back.
    Path pipeline{};       ///< The folder of which this is a part, if any.
    std::string part{};    ///< As a user names it, such as "text-encoder:clip_l".
    bool renamed = false;
    bool is_as_loaded = false;  ///< A GGUF, changed as its loader changes it.
    std::vector<MergedAdapter> adapters{};
    std::vector<std::shared_ptr<const InputFile>> other_files{};  ///< Such as a tokenizer.
    std::vector<Path> other_parts{};  ///< The files of the pipeline's models, which no output may replace.
    std::vector<std::string> warnings{};
    std::map<std::string, Origin> origins{};  ///< By the layer's key.
};

/// The tensors of one model, in one file or several. Immutable, and built from headers and markers alone.
class Checkpoint {
public:
    /// Takes a file, a shard index, or a folder that holds one checkpoint.
    static std::shared_ptr<const Checkpoint> open(const Path& path, const ReadOptions& options = {},
                                                  Containers containers = known_containers());

    Checkpoint(Path path, std::vector<Tensor> tensors, Metadata metadata, Storage storage = {}, Lineage lineage = {});
    Checkpoint(const Checkpoint&) = delete;
    Checkpoint& operator=(const Checkpoint&) = delete;
    ~Checkpoint() = default;

    const Path& path() const { return path_; }
    std::string name() const { return to_text(path_); }
    const std::vector<Shard>& shards() const { return storage_.shards; }
    const Storage& storage() const { return storage_; }
    const Lineage& lineage() const { return lineage_; }
    /// What its files had to leave out, and what went into deriving it, that a user should hear of.
    std::vector<std::string> warnings() const;
    /// The functions and classes in its pickles that were skipped, sorted.
    std::vector<std::string> foreign_globals() const;
    bool is_gguf() const { return storage_.gguf != nullptr; }
    bool is_calibration() const;
    bool indexed() const { return storage_.index != nullptr; }
    /// In the order of their data.
    const std::vector<Tensor>& tensors() const { return tensors_; }
    /// In natural order.
    const std::vector<Layer>& layers() const { return layers_; }
    const Metadata& metadata() const { return metadata_; }
    std::uint64_t file_bytes() const;
    std::uint64_t missing_bytes() const;
    /// Its files, which no job may replace. For a lone shard, the other shards and their index too.
    std::vector<Path> files() const;
    /// Equal for two openings of the same, unchanged files. Whatever else decides the weights must go into it.
    std::string fingerprint() const;

    const Tensor* find_tensor(std::string_view name) const;
    const Layer* find_layer(std::string_view key) const;
    /// The tensor of that name, or the codes that stand for it under another.
    const Tensor* find_stored(std::string_view key) const;
    /// The place in `layers` of one of them.
    std::size_t index_of(const Layer& layer) const { return static_cast<std::size_t>(&layer - layers_.data()); }

    /// Why the header's list of markers cannot be read; empty if it can or there is none.
    const std::string& marker_header_problem() const { return marker_header_problem_; }
    /// Names in that list that fit no layer.
    const std::vector<std::string>& stray_header_names() const { return stray_header_names_; }

    /// Throws if the files changed since they were opened.
    void require_unchanged() const;
    /// Throws for that, and also if the download was cut short.
    void require_intact() const;
    void require_sound_marker_header() const;
    /// Throws for a disputed layer: a new file holds one marker, so the other's evidence would be lost.
    void require_undisputed(const Layer& layer) const;
    /// Whether the name is that of one shard among several, opened without its index.
    bool is_lone_shard() const;
    /// Throws, with the remedy, if the layer's values cannot be read.
    void require_readable(const Layer& layer) const;

private:
    Path path_;
    Storage storage_;
    Lineage lineage_;
    std::vector<Tensor> tensors_;
    Metadata metadata_;
    std::unordered_map<std::string_view, const Tensor*> tensors_by_name_;
    std::vector<Layer> layers_;
    std::unordered_map<std::string, const Layer*> layers_by_key_;
    std::string marker_header_problem_;
    std::vector<std::string> stray_header_names_;
};

/// What Checkpoint::open would take from it, if that is a safetensors file or index.
std::optional<Path> only_safetensors_in(const Path& folder);

/// The checkpoint as it lies in its files.
CheckpointPtr as_stored(CheckpointPtr checkpoint);

}  // namespace ql
