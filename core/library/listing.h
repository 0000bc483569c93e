// Finding the models under a folder, by their names alone.
#pragma once

#include "core/base/path.h"

#include <stop_token>
#include <string>
#include <vector>

namespace ql {

/// In place of a purpose, for a file that lies in `models` itself, where no node looks.
constexpr const char* kModelsFolder = "models";

struct ListedFile {
    Path path;
    std::string name;                   ///< The path from the listing's root, or all of it if it lies elsewhere.
    std::vector<std::string> places{};  ///< The purposes of ComfyUI's folders that show it, through links too.
};

struct Listing {
    Path root{};
    Path paths_file{};                  ///< The extra_model_paths.yaml that was read, if any.
    std::vector<Path> extra_folders{};  ///< Those of extra_model_paths.yaml that exist.
    /// In natural order. A file is here once however many links lead to it, and an index stands for its shards.
    std::vector<ListedFile> files{};
    std::vector<std::string> warnings{};
};

/// For a ComfyUI, the folders that it takes models from. Throws only if `folder` itself is none.
Listing list_models(const Path& folder, const std::stop_token& stop = {});

}  // namespace ql
