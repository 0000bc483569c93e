#include "core/batch/presets.h"

#include "core/base/spelling.h"
#include "core/batch/batch_files.h"
#include "core/batch/names.h"
#include "core/container/output_file.h"
#include "core/container/report_file.h"
#include "core/os/environment.h"
#include "core/os/paths.h"

#include <algorithm>

namespace ql {
namespace {

Path presets_folder() {
    const Path settings = os::settings_folder();
    return settings.empty() ? Path() : settings / "quantlens" / "presets";
}

}  // namespace

Path preset_path(const std::string& name) {
    require_plain_name(name, "the preset's name");
    if (presets_folder().empty()) fail(ErrorCode::Io, "this user has no home folder in which to keep presets");
    return presets_folder() / to_path(name + ".json");
}

std::vector<std::string> preset_names() {
    std::vector<std::string> names;
    for (const os::Entry& entry : os::entries_in(presets_folder()).found) {
        const std::string name = to_text(entry.path.stem());
        if (entry.path.extension() == ".json" && !name.starts_with('.')) names.push_back(name);
    }
    std::ranges::sort(names, natural_less);
    return names;
}

Path preset_file(const std::string& name_or_path) {
    const std::vector<std::string> names = preset_names();
    if (std::ranges::count(names, name_or_path) > 0) return presets_folder() / to_path(name_or_path + ".json");
    if (lower_case(name_or_path).ends_with(".json")) return to_path(name_or_path);
    if (names.empty()) fail(ErrorCode::Usage, "'{}' is not a preset; none has been saved yet", name_or_path);
    return preset_file(names[choice_named(name_or_path, names, "a preset")]);
}

BatchVariant load_preset(const std::string& name_or_path) { return load_preset_file(preset_file(name_or_path)); }

Path save_preset(const BatchVariant& variant, bool replace) {
    Path path = preset_path(variant.name);
    require_writable({.path = path, .replace = replace});
    write_report_file(path, preset_text(with_settled_paths(variant)));
    return path;
}

Table preset_table() {
    Table table{{{"name", "Preset"}, {"summary", "Makes"}}};
    for (const std::string& name : preset_names()) {
        try {
            table.rows.push_back({name, variant_text(load_preset(name))});
        } catch (const Error& error) {
            table.rows.push_back({name, std::string(error.what())});
        }
    }
    return table;
}

}  // namespace ql
