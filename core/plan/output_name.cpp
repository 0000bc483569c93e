#include "core/plan/output_name.h"

#include "core/base/error.h"
#include "core/base/regex.h"
#include "core/os/paths.h"

#include <algorithm>
#include <string>

namespace ql {
namespace {

/// A word such as bf16, fp8_e4m3fn_scaled or int8-convrot, unless another follows it in the name.
const Regex& last_precision_word() {
    static const Regex pattern(
        "(?i)(?<![a-z0-9])("
        R"(b?fp?16|fp?32|b?float(16|32)|)"
        R"((mx)?fp8([-_]?e4m3(fn)?|[-_]?e5m2)?([-_]?(scaled|mixed|cast))?|)"
        R"(nvfp4|int8([-_](convrot|rowwise))?|w\da\d|i?q\d_(k(_(xl|[sml]))?|[01]|nl|xx?s))"
        ")(?![a-z0-9])"
        "(?!.*(?<![a-z0-9])(?1)(?![a-z0-9]))");
    return pattern;
}

struct Stem {
    Path folder;
    std::string name;
};

/// For a model that is known by the name of the folder that `path` lies in. A second checkpoint in there would
/// confuse loaders.
Stem stem_of_folder(const Path& path) {
    const Path folder = os::normal(os::absolute(path)).parent_path();
    return {os::is_root(folder) ? folder : folder.parent_path(), to_text(folder.filename())};
}

/// What people call the model, and the folder in which a converted copy belongs.
Stem stem_of(const Checkpoint& source) {
    if (const Path& pipeline = source.lineage().pipeline; !pipeline.empty()) return stem_of_folder(pipeline / "");
    const Path& path = source.path();
    if (!source.indexed()) return {path.parent_path(), to_text(path.stem())};

    static const Regex anonymous(R"(^((diffusion_)?pytorch_)?model(\.\w+)?\.(safetensors|bin)\.index.*)");
    const std::string index_name = to_text(path.filename());
    if (!anonymous.found_in(index_name)) {
        const std::string lower = lower_case(index_name);
        return {path.parent_path(), index_name.substr(0, std::min(lower.find(".safetensors"), lower.find(".bin.")))};
    }

    return stem_of_folder(path);
}

std::string with_precision(const std::string& name, const std::string& word) {
    const auto replaced = last_precision_word().replaced(name, word);
    if (!replaced) return fmt::format("{}_{}", name, word);
    // The source has that word already, and must not be suggested as its own destination.
    if (*replaced == name) return name + "_new";
    return *replaced;
}

std::string words_for(const Lineage& lineage) {
    std::string words;
    if (!lineage.part.empty()) words += "_" + replace_all(replace_all(lineage.part, "text-encoder:", ""), ":", "_");
    if (!lineage.adapters.empty()) words += "_merged";
    return words;
}

}  // namespace

std::string model_name(const Checkpoint& source) {
    // No name holds a slash, so one can mark the gap, which is then closed.
    static const Regex gap("^/[-_. ]*|[-_. ]*/");
    const std::string name = stem_of(source).name;
    const std::string marked = last_precision_word().replaced(name, "/").value_or(name);
    const std::string bare = gap.replaced(marked, "").value_or(marked);
    return (bare.empty() ? name : bare) + words_for(source.lineage());
}

Path default_destination(const Checkpoint& source, const std::string& format_name, const Target& target) {
    const Stem stem = stem_of(source);
    const Lineage& lineage = source.lineage();
    std::string name = stem.name + words_for(lineage);

    if (!format_name.empty()) name = with_precision(name, replace_all(format_name, "-", "_"));
    else if (lineage.renamed && name == stem.name) name += "_comfyui";
    else if (name == stem.name && has_extension(source.path(), target.extension())) name += "_new";
    return stem.folder / to_path(fmt::format("{}{}", name, target.extension()));
}

}  // namespace ql
