#include "core/library/comfyui_folders.h"

#include "core/base/error.h"
#include "core/base/regex.h"
#include "core/container/input_file.h"
#include "core/family/known_families.h"
#include "core/os/environment.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

namespace ql {
namespace {

/// With `~`, `$NAME` and `${NAME}` replaced, and on Windows `%NAME%`. A variable that is not set stays as it is.
std::string expanded(std::string text) {
    if (text == "~" || text.starts_with("~/") || text.starts_with("~\\"))
        text.replace(0, 1, to_text(os::home_folder()));

#ifdef _WIN32
    static const Regex variable(R"((?s)^(?|\$(\w+)|\$\{([^}]+)\}|%([^%]+)%)(.*))");
#else
    static const Regex variable(R"((?s)^(?|\$(\w+)|\$\{([^}]+)\})(.*))");
#endif
    std::string result;
    while (!text.empty()) {
        const std::optional<std::string> name = variable.replaced(text, "$1");
        const std::optional<std::string> value = name ? os::environment_value(*name) : std::nullopt;
        result += value.value_or(text.substr(0, 1));
        text = value ? variable.replaced(text, "$2").value() : text.substr(1);
    }
    return result;
}

bool holds_no_models(std::string_view key) {
    return key == "base_path" || key == "is_default" || key == "custom_nodes" || key == "configs" || key == "datasets";
}

void add_section(const YAML::Node& section, const Path& file, std::vector<ModelFolder>& folders) {
    Path base = file.parent_path();
    if (const YAML::Node given = section["base_path"]) base /= to_path(expanded(given.as<std::string>()));

    for (const auto& entry : section) {
        const auto key = entry.first.as<std::string>();
        if (holds_no_models(key)) continue;
        if (!entry.second.IsScalar())
            throw YAML::Exception(entry.first.Mark(), fmt::format("'{}' needs a folder, or several after a |", key));
        for (const std::string_view line : split(entry.second.Scalar(), '\n')) {
            if (!line.empty()) folders.push_back({(base / to_path(line)).lexically_normal(), purpose_named(key)});
        }
    }
}

}  // namespace

std::string purpose_named(std::string_view name) {
    std::string lower = lower_case(name);
    // ComfyUI still reads these older folders.
    if (lower == "unet") return "diffusion_models";
    if (lower == "clip") return "text_encoders";
    if (lower == "t2i_adapter") return "controlnet";
    const bool is_stock = lower == "diffusers" || lower == traits_of(ModelKind::Checkpoint).folder ||
                          std::ranges::count(known_families(), lower, &Family::folder) > 0;
    return is_stock ? lower : "";
}

std::optional<Path> comfyui_at(const Path& folder) {
    for (const Path& place : {folder, folder / "ComfyUI"}) {
        const auto has = [&](const char* name) { return os::state_of(place / name).has_value(); };
        if (has("extra_model_paths.yaml") || (has("models") && (has("custom_nodes") || has("folder_paths.py"))))
            return place;
    }
    return std::nullopt;
}

std::vector<ModelFolder> extra_model_folders(const Path& file) {
    std::vector<ModelFolder> folders;
    try {
        const YAML::Node sections = YAML::Load(read_text_file(InputFile(file)));
        if (sections.IsNull()) return {};
        if (!sections.IsMap()) throw YAML::Exception(sections.Mark(), "it must begin with a name, such as 'comfyui:'");
        for (const auto& section : sections) {
            if (section.second.IsMap()) add_section(section.second, file, folders);
            else if (!section.second.IsNull())
                throw YAML::Exception(section.first.Mark(), "it must be indented under a name, such as 'comfyui:'");
        }
    } catch (const YAML::Exception& error) {
        fail(ErrorCode::InvalidFile, "{} cannot be read at line {} ({}), so its folders are left out", to_text(file),
             error.mark.line + 1, error.msg);
    }
    return folders;
}

}  // namespace ql
