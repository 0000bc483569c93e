#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

// What the name of a tensor says about it.
namespace ql {

/// The metadata entry that marks a calibration, and holds its version.
constexpr const char* kCalibrationKey = "quantlens_calibration";

constexpr std::string_view kDiffusionPrefix = "model.diffusion_model.";
/// The prefixes that ComfyUI strips from a diffusion model, the longest first.
constexpr std::array<std::string_view, 5> kModelPrefixes{kDiffusionPrefix, "diffusion_model.", "model.model.", "model.",
                                                         "net."};

/// Up to and including the last dot; empty for a name without one.
std::string_view prefix_of(std::string_view name);

/// The module that holds a tensor: "attn.q" for "attn.q.qweight", and for "attn.q.weight._data" too.
std::string_view module_of(std::string_view name);

/// Segments that torch.compile and sharded training put into names, and that no loader takes out.
constexpr std::array<std::string_view, 3> kWrapperSegments{"_orig_mod", "_checkpoint_wrapped_module",
                                                           "_fsdp_wrapped_module"};
std::string without_wrappers(std::string_view name);

/// The empty tensor that switches on the legacy `scale_weight` layers under its prefix.
bool is_legacy_flag(std::string_view name);
/// The JSON tensor that switches a block to int8 attention.
bool is_attention_config(std::string_view name);
/// "blocks.7.attn.q" is stack "blocks", block 7, role "attn.q".
struct BlockName {
    std::string_view stack;
    std::string_view block;
    std::string_view role;
};
std::optional<BlockName> block_name(std::string_view layer);

}  // namespace ql
