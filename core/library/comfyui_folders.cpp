#include "core/library/comfyui_folders.h"

#include "core/base/error.h"
#include "core/base/regex.h"
#include "core/container/input_file.h"
#include "core/family/known_families.h"
#include "core/os/environment.h"
#include "core/os/paths.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>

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

struct YamlEntry {
    YAML::Mark mark;
    YAML::Node value;
};

/// Of a key that is given twice, Python keeps the last.
std::map<std::string, YamlEntry> entries_in(const YAML::Node& mapping) {
    std::map<std::string, YamlEntry> entries;
    for (const auto& entry : mapping) {
        const auto key = entry.first.as<std::string>();
        entries.erase(key);
        entries.emplace(key, YamlEntry{entry.first.Mark(), entry.second});
    }
    return entries;
}

void add_section(const YAML::Node& section, const Path& file, std::vector<ModelFolder>& folders) {
    const auto entries = entries_in(section);
    Path base = file.parent_path();
    if (const auto given = entries.find("base_path"); given != entries.end())
        base = os::path_in(base, to_path(expanded(given->second.value.as<std::string>())));

    for (const auto& [key, entry] : entries) {
        if (holds_no_models(key)) continue;
        if (!entry.value.IsScalar())
            throw YAML::Exception(entry.mark, fmt::format("'{}' needs a folder, or several after a |", key));
        for (const std::string_view line : split(entry.value.Scalar(), '\n')) {
            if (!line.empty()) folders.push_back({os::normal(os::path_in(base, to_path(line))), purpose_named(key)});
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
    const auto has = [&](const char* name) { return os::state_of(folder / name).has_value(); };
    if (has("extra_model_paths.yaml") || (has("models") && (has("custom_nodes") || has("folder_paths.py"))))
        return folder;
    // Any other folder that holds a ComfyUI may have models beside it.
    return has("python_embeded") && has("ComfyUI") ? comfyui_at(folder / "ComfyUI") : std::nullopt;
}

std::vector<ModelFolder> extra_model_folders(const Path& file) {
    std::vector<ModelFolder> folders;
    try {
        const YAML::Node sections = YAML::Load(read_text_file(InputFile(file)));
        if (sections.IsNull()) return {};
        if (!sections.IsMap()) throw YAML::Exception(sections.Mark(), "it must begin with a name, such as 'comfyui:'");
        for (const auto& [name, section] : entries_in(sections)) {
            if (section.value.IsMap()) add_section(section.value, file, folders);
            else if (!section.value.IsNull())
                throw YAML::Exception(section.mark, "it must be indented under a name, such as 'comfyui:'");
        }
    } catch (const YAML::Exception& error) {
        fail(ErrorCode::InvalidFile, "{} cannot be read at line {} ({}), so its folders are left out", to_text(file),
             error.mark.line + 1, error.msg);
    }
    return folders;
}

}  // namespace ql
