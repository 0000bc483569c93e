#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ql {

enum class RemedyKind : std::uint8_t {
    // Changes to the request.
    Replace,        ///< Let the output replace the file of its name.
    KeepLayers,     ///< Leave `layers` as they are.
    PinLayers,      ///< Give `layers` the format `format`.
    IncludeLayers,  ///< Select more layers than the recipe does.
    UseFormat,      ///< Convert to `format`.
    Requantize,
    DropCast,  ///< Do not cast the floats that the recipe keeps.
    SkipScan,
    StripPrivate,  ///< Write a copy without its private metadata.
    FollowFile,    ///< Take each layer's format from `file`.
    StopFollowing,
    UseCpu,

    // Other jobs, on `file`.
    Inspect,
    Check,
    Repair,
    RepairAssuming,  ///< Repair it, told the format that nothing in it declares.
    CompareWithOriginal,

    // Other ways to open `file`.
    ChooseStateDict,  ///< Read the state dict that `layers` names.
    ChoosePart,       ///< Take the part that `layers` names.
    UseComfyNames,

    // Lists to look at.
    ShowPlan,
    ShowRecipes,
    ShowDevices,
    ShowCards,
};

/// A way out of an error or a finding, as data. Messages say in plain words what to do; the command line adds the
/// flag that does it, and the window a button.
struct Remedy {
    RemedyKind kind;
    std::vector<std::string> layers{};
    std::string format{};  ///< As a pin is written: a name, perhaps with a rotation group.
    std::string file{};
};

using Remedies = std::vector<Remedy>;

/// The stable spelling of a kind in JSON reports.
std::string_view remedy_name(RemedyKind kind);

inline Remedy keep_layer(std::string layer) { return {.kind = RemedyKind::KeepLayers, .layers = {std::move(layer)}}; }
inline Remedy remedy_on(std::string file, RemedyKind kind) { return {.kind = kind, .file = std::move(file)}; }

}  // namespace ql
