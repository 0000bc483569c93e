// Where a ComfyUI looks for its models.
#pragma once

#include "core/base/path.h"

#include <optional>
#include <string>
#include <vector>

namespace ql {

struct ModelFolder {
    Path path;
    std::string purpose{};  ///< ComfyUI's name for what it looks for there, such as "loras". May be empty.
};

/// The purpose of a folder of this name in ComfyUI's `models`. Empty if stock ComfyUI has no such folder.
std::string purpose_named(std::string_view name);

/// The ComfyUI that the folder is, or holds as the portable build does.
std::optional<Path> comfyui_at(const Path& folder);

/// The folders of an extra_model_paths.yaml, as ComfyUI reads it. Throws if ComfyUI could not.
std::vector<ModelFolder> extra_model_folders(const Path& file);

}  // namespace ql
