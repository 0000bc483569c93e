#pragma once

#include "core/base/remedy.h"
#include "core/checkpoint/checkpoint.h"
#include "core/family/family.h"
#include "core/runtime/job.h"

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ql {

enum class Naming : std::uint8_t { Source, ComfyUi };
std::string_view naming_name(Naming naming);
Naming naming_named(std::string_view name);

struct AdapterChoice {
    /// ComfyUI's own node goes no further, either way.
    static constexpr double kMostStrength = 100;

    Path path{};
    double strength = 1;
    std::optional<double> encoder_strength{};  ///< Without it, text encoders get `strength` too.

    /// "FILE", "FILE:0.8" or "FILE:0.8:0". Only numbers at the end are strengths, so a path may have colons.
    static AdapterChoice parse(std::string_view text);
    std::string text() const;
    bool operator==(const AdapterChoice&) const = default;
};

/// A checkpoint as a user names it. It holds nothing open. Its steps are taken in the order of its fields.
struct Source {
    Path path{};               ///< A file, a shard index or a folder.
    std::string component{};   ///< The part to take if that is MOSS-Image's folder, such as "dit".
    std::string state_dict{};  ///< Which one to read, if it is a pickle that has several.
    std::string part{};        ///< As PartName reads it. A pipeline without one gives its diffusion model.
    std::optional<Naming> names{};
    std::vector<AdapterChoice> adapters{};

    bool operator==(const Source&) const = default;

    bool empty() const { return path.empty(); }
    /// Its name without folders, and the part that is taken.
    std::string title() const;
    /// Unless they were chosen, a part gets the names that its loader expects, and anything else keeps its own.
    /// A text encoder in GGUF is then read as its loader reads it.
    Naming naming() const { return names.value_or(part.empty() ? Naming::Source : Naming::ComfyUi); }
    /// Only adapters make use of the context.
    CheckpointPtr open(const JobContext& context = {}) const;
    /// Null for an empty source.
    CheckpointPtr open_if_given() const { return empty() ? nullptr : open(); }
    /// The family that `component` stands for; null without one.
    const Family* component_family() const;
    /// The same model, as it is before any renaming or merging.
    Source model_alone() const { return {path, component, state_dict, part}; }
    /// With the state dict or the part that the remedy chooses, if it does.
    Source with_choice(const Remedy& remedy) const;
};

/// The name of a file or a folder, also if a slash follows it.
Path last_name(const Path& path);

CheckpointPtr with_adapters(CheckpointPtr model, std::span<const AdapterChoice> adapters, const JobContext& context);

/// The values that Source::part can have for the files that this was opened from.
std::vector<std::string> part_choices(const CheckpointPtr& checkpoint);

std::vector<Source> sources_at(const std::vector<Path>& paths);

}  // namespace ql
