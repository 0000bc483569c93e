#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/target/target.h"

namespace ql {

/// Stands in the name of a fitted file, in place of a format.
constexpr const char* kMixedWord = "mixed";

/// What people call the model: its file's name without the precision word and the extension.
std::string model_name(const Checkpoint& source);

/// The source's name with its precision word replaced, beside the source. Without a format's name, that word stays.
Path default_destination(const Checkpoint& source, const std::string& format_name,
                         const Target& target = comfyui_target());

}  // namespace ql
