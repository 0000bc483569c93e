#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ql::cli {

/// The command line as typed. The commands give it meaning.
struct Options {
    std::string command;
    std::string first;   ///< FILE, SRC, REFERENCE or DIR.
    std::string second;  ///< DST.
    std::vector<std::string> candidates;
    std::vector<std::string> files;  ///< Of a command that takes several.
    /// The option whose value came right before DST, such as "--exclude"; empty if there was none.
    std::string option_before_second;

    bool json = false;
    bool full = false;
    std::string csv;
    std::string html;
    std::string device = "auto";
    unsigned threads = 0;

    std::string state_dict;
    std::string part;
    std::string names;
    std::vector<std::string> adapters;

    std::vector<std::string> set_metadata;
    std::vector<std::string> drop_metadata;
    bool strip_private = false;

    std::vector<std::string> formats;
    std::string cast_kept;
    std::string recipe = "auto";
    std::string like;
    std::string calibration;
    std::string rounding;
    std::vector<std::string> include;
    std::vector<std::string> exclude;
    std::vector<std::string> pins;
    std::optional<std::uint32_t> group_size;
    std::string scales;
    bool mseclip = false;
    std::string markers;
    bool requantize = false;
    bool no_int8_attention = false;
    std::string component;
    std::string mode;
    std::string comfyui_commit;
    std::optional<std::uint64_t> expect_tensors;
    std::optional<std::uint64_t> expect_layers;

    std::string target_size;
    std::string max_error;
    std::string compare;
    std::string receipt;
    std::string save_recipe;
    bool stats = false;
    bool dry_run = false;
    bool force = false;

    std::vector<std::string> presets;
    std::string name_pattern;
    std::vector<std::string> base_models;
    std::string load;
    std::string save;

    std::string gpu;
    std::string vram;
    std::string comfyui;

    std::string tolerance;
    bool quick = false;
    std::string assume;
    std::vector<std::string> overrule;
    bool benchmark = false;
    unsigned blocks = 0;
};

/// Nothing if the arguments asked for help or the version, which has then been printed.
std::optional<Options> parse_options(std::vector<std::string> arguments);

}  // namespace ql::cli
