#pragma once

#include "core/check/check.h"
#include "core/check/subject.h"

#include <array>

namespace ql {

/// What a rule means, apart from how it is detected. docs/findings.md lists them.
struct RuleText {
    std::string_view id;
    Severity severity;
    std::string_view symptom;  ///< What ComfyUI does with such a file.
    std::string_view advice;
    bool repairable = false;
    std::array<std::optional<RemedyKind>, 2> remedies{};  ///< The advice as data, besides a plain repair.
    bool loader_specific = false;                         ///< See Finding.
    bool leaves_open = false;                             ///< See Finding.
    std::string_view file_change{};                       ///< See Finding.
};

/// A clause such as "its marker is empty", or nothing if the rule does not apply.
using Cause = std::optional<std::string>;

struct LayerRule {
    RuleText text;
    Cause (*test)(const Subject&, const Layer&);
};

using Names = std::vector<std::string>;

struct FileRule {
    RuleText text;
    /// May name layers in its last argument.
    Cause (*test)(const Subject&, Names&);
};

// Each table has a source file of its name.
std::span<const FileRule> container_rules();
std::span<const FileRule> model_rules();
std::span<const FileRule> loader_rules();
std::span<const LayerRule> storage_rules();
std::span<const LayerRule> use_rules();
std::span<const FileRule> gguf_file_rules();
std::span<const LayerRule> gguf_layer_rules();

/// Those of the tables that hold for a GGUF file, or for any other.
std::vector<FileRule> file_rules(bool for_gguf);
std::vector<LayerRule> layer_rules(bool for_gguf);
std::span<const RuleText> scan_rules();

/// One finding for all the layers that share a rule. `cause` is that of the first.
Finding layer_finding(const RuleText& text, std::vector<std::string> layers, const std::string& cause);
/// `findings` tell whether the file was understood well enough to speak for other loaders.
Compatibility compatibility_of(const Subject& subject, std::span<const Finding> findings);

}  // namespace ql
