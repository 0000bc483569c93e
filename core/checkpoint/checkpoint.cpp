#include "core/checkpoint/checkpoint.h"

#include "core/base/error.h"
#include "core/base/regex.h"
#include "core/base/units.h"
#include "core/checkpoint/layer_builder.h"
#include "core/checkpoint/names.h"
#include "core/os/paths.h"

#include <algorithm>
#include <set>

namespace ql {
namespace {

/// A file's name without its own number, if it is named as one shard of several. The drive may ignore case.
std::optional<std::string> shard_set(const Path& path) {
    static const Regex numbered(R"(-\d{5}(?=-of-(?!00001)\d{5}(?!\d)))");
    return numbered.replaced(lower_case(to_text(path.filename())), "");
}

}  // namespace

Checkpoint::Checkpoint(Path path, std::vector<Tensor> tensors, Metadata metadata, Storage storage, Lineage lineage)
    : path_(std::move(path)),
      storage_(std::move(storage)),
      lineage_(std::move(lineage)),
      tensors_(std::move(tensors)),
      metadata_(std::move(metadata)) {
    tensors_by_name_.reserve(tensors_.size());
    for (const Tensor& tensor : tensors_) {
        const auto [first, added] = tensors_by_name_.emplace(tensor.name, &tensor);
        if (!added && !shards().empty()) {
            fail(ErrorCode::InvalidFile,
                 "tensor {} is in both {} and {}; the shards may come from two versions of the model, so download them "
                 "again",
                 tensor.name, first->second->source->name(), tensor.source->name());
        }
    }

    BuiltLayers built = build_layers(tensors_, tensors_by_name_, metadata_, name(), storage_.sdnq_is_plain);
    layers_ = std::move(built.layers);
    marker_header_problem_ = std::move(built.marker_header_problem);
    stray_header_names_ = std::move(built.stray_header_names);
    const auto rounding = metadata_.find(kRoundingKey);
    const bool is_calibrated = rounding != metadata_.end() && rounding->second == rounding_name(Rounding::Calibrated);
    layers_by_key_.reserve(layers_.size());
    for (Layer& layer : layers_) {
        if (is_calibrated && layer.layout.quantized) layer.rounding = Rounding::Calibrated;
        const std::string& key = layers_by_key_.emplace(layer.key(), &layer).first->first;
        if (const auto found = lineage_.origins.find(key); found != lineage_.origins.end())
            layer.origin = found->second;
    }
}

CheckpointPtr as_stored(CheckpointPtr checkpoint) {
    while (checkpoint && checkpoint->lineage().base) checkpoint = checkpoint->lineage().base;
    return checkpoint;
}

std::vector<std::string> Checkpoint::foreign_globals() const {
    std::set<std::string> globals;
    for (const Shard& shard : shards()) {
        if (shard.pickle) globals.insert(shard.pickle->foreign_globals.begin(), shard.pickle->foreign_globals.end());
    }
    return {globals.begin(), globals.end()};
}

bool Checkpoint::is_calibration() const { return metadata_.contains(kCalibrationKey); }

std::vector<std::string> Checkpoint::warnings() const {
    std::vector<std::string> all;
    for (const Shard& shard : shards()) {
        if (!shard.pickle) continue;
        const PickleFacts& pickle = *shard.pickle;
        const auto warn = [&](const std::vector<std::string>& names, std::string_view what) {
            if (!names.empty()) all.push_back(fmt::format("{}: {} {}", shard.file->name(), what, list_some(names, 5)));
        };
        warn(pickle.foreign_globals, "nothing in it was run; loading it in Python would call");
        warn(pickle.skipped, "these entries are no single tensors, and are left out:");
        std::vector<std::string> unread = pickle.other_state_dicts;
        std::erase_if(unread, [&](const std::string& other) { return other.starts_with(pickle.state_dict + "."); });
        if (pickle.state_dict != ".") warn(unread, fmt::format("only '{}' is read, and not", pickle.state_dict));
    }
    if (is_calibration()) all.push_back(name() + " is a calibration, and not a model");
    all.insert(all.end(), lineage_.warnings.begin(), lineage_.warnings.end());
    return all;
}

std::uint64_t Checkpoint::file_bytes() const {
    std::uint64_t sum = 0;
    for (const Shard& shard : shards()) sum += shard.file->size();
    return sum;
}

std::uint64_t Checkpoint::missing_bytes() const {
    std::uint64_t sum = 0;
    for (const Shard& shard : shards()) sum += shard.flaws.missing_bytes;
    return sum;
}

std::vector<Path> Checkpoint::files() const {
    std::vector<Path> paths;
    for (const Shard& shard : shards()) paths.push_back(shard.file->absolute_path());
    if (indexed()) paths.push_back(storage_.index->absolute_path());
    for (const auto& file : lineage_.other_files) paths.push_back(file->absolute_path());
    for (const MergedAdapter& adapter : lineage_.adapters)
        std::ranges::copy(adapter.file->files(), std::back_inserter(paths));
    std::ranges::copy(lineage_.other_parts, std::back_inserter(paths));
    if (!is_lone_shard()) return paths;

    // With "convert *.safetensors", the shell names the next shard as the destination.
    for (const os::Entry& entry : os::entries_in(os::absolute(path_).parent_path()).found) {
        const bool is_index = to_text(entry.path).ends_with(".index.json");
        if (is_index || shard_set(entry.path) == shard_set(path_)) paths.push_back(entry.path);
    }
    return paths;
}

std::string Checkpoint::fingerprint() const {
    // A file's id is left out, since some drives give it a new one whenever it is opened anew.
    std::string text = name();
    for (const Shard& shard : shards()) {
        const os::FileState& state = shard.file->opened_as();
        text += fmt::format("\n{} {} {}", shard.file->name(), state.size, state.modified);
        if (shard.pickle) text += " " + shard.pickle->state_dict;
    }
    if (lineage_.base)
        text += fmt::format("\npart '{}', renamed {} {}", lineage_.part, lineage_.renamed, lineage_.is_as_loaded);
    for (const MergedAdapter& adapter : lineage_.adapters)
        text +=
            fmt::format("\n{} at {} and {}", adapter.file->fingerprint(), adapter.strength, adapter.encoder_strength);
    return text;
}

const Tensor* Checkpoint::find_tensor(std::string_view name) const {
    const auto found = tensors_by_name_.find(name);
    return found == tensors_by_name_.end() ? nullptr : found->second;
}

const Layer* Checkpoint::find_layer(std::string_view key) const {
    const auto found = layers_by_key_.find(std::string(key));
    return found == layers_by_key_.end() ? nullptr : found->second;
}

const Tensor* Checkpoint::find_stored(std::string_view key) const {
    if (const Tensor* tensor = find_tensor(key)) return tensor;
    const Layer* layer = find_layer(key);
    return layer != nullptr ? layer->stored.weight : nullptr;
}

void Checkpoint::require_unchanged() const {
    for (const Shard& shard : shards()) shard.file->require_unchanged();
    for (const auto& file : lineage_.other_files) file->require_unchanged();
    for (const MergedAdapter& adapter : lineage_.adapters) adapter.file->require_unchanged();
}

void Checkpoint::require_sound_marker_header() const {
    if (marker_header_problem().empty()) return;
    fail_with({remedy_on(name(), RemedyKind::Repair)}, ErrorCode::InvalidFile, "{}: {}; repair the file first", name(),
              marker_header_problem());
}

void Checkpoint::require_intact() const {
    require_unchanged();
    for (const Shard& shard : shards()) {
        if (shard.flaws.missing_bytes == 0) continue;
        const auto first_lost = std::ranges::find_if(
            tensors_, [&](const Tensor& tensor) { return tensor.file() == shard.file.get() && tensor.cut_off(); });
        const std::string where =
            first_lost != tensors_.end() ? fmt::format(", from tensor {} on", first_lost->name) : "";
        fail(ErrorCode::InvalidFile, "{} is truncated: it is missing its last {}{}; download it again",
             shard.file->name(), size_text(shard.flaws.missing_bytes), where);
    }
}

void Checkpoint::require_undisputed(const Layer& layer) const {
    if (!layer.disputed()) return;
    fail_with({remedy_on(name(), RemedyKind::CompareWithOriginal), remedy_on(name(), RemedyKind::RepairAssuming)},
              ErrorCode::Refused,
              "{}: the header and the marker tensor of {} disagree, and the file cannot show which is right; compare "
              "it with the original to find out, then repair it assuming that format",
              name(), layer.name);
}

bool Checkpoint::is_lone_shard() const { return !indexed() && shard_set(path_).has_value(); }

void Checkpoint::require_readable(const Layer& layer) const {
    const Layout& layout = layer.layout;
    if (layout.readable()) return;

    const std::string cause = fmt::format("{}: layer {} cannot be decoded: {}", name(), layer.name,
                                          layout.problem.empty() ? "its dtype has no real values" : layout.problem);
    if (layout.defect == Defect::DamagedMarker) fail(ErrorCode::Unsupported, "{}; download the file again", cause);
    if (layout.defect == Defect::Ambiguous || layout.defect == Defect::StrayRotation) {
        fail_with({remedy_on(name(), RemedyKind::RepairAssuming)}, ErrorCode::Unsupported,
                  "{}; first repair the file, assuming the format that you know it has", cause);
    }
    fail_with({remedy_on(name(), RemedyKind::Check), keep_layer(layer.name)}, ErrorCode::Unsupported,
              "{}; check the file to learn more, or leave the layer as it is", cause);
}

}  // namespace ql
