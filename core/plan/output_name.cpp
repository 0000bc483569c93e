#include "core/plan/output_name.h"

#include "core/base/error.h"
#include "core/base/regex.h"

namespace ql {

Path default_destination(const Checkpoint& source, const std::string& format_name) {
    static const Regex precision(
        R"((?i)(?<![a-z0-9])(b?fp?16|fp?32|b?float(16|32)|(mx)?fp8([-_]?e4m3(fn)?|[-_]?e5m2)?([-_]?(scaled|mixed))?|nvfp4|int8([-_](convrot|rowwise))?|w\da\d)(?![a-z0-9])(?!.*(?<![a-z0-9])(?1)(?![a-z0-9])))");
    static const Regex anonymous(R"(^(diffusion_pytorch_)?model(\.\w+)?\.safetensors\.index.*)");
    Path folder = source.path().parent_path();
    std::string stem = to_text(source.path().stem());
    if (source.indexed()) {
        // A sharded model is known by its folder's name, and a second checkpoint in there would confuse loaders.
        const Path own = std::filesystem::absolute(source.path()).lexically_normal().parent_path();
        const std::string file = to_text(source.path().filename());
        stem =
            anonymous.found_in(file) ? to_text(own.filename()) : file.substr(0, lower_case(file).find(".safetensors"));
        if (anonymous.found_in(file)) folder = own.parent_path();
    }
    const std::string word = replace_all(format_name, "-", "_");
    const auto replaced = precision.replaced(stem, word);
    return folder /
           to_path((replaced && *replaced != stem ? *replaced : fmt::format("{}_{}", stem, replaced ? "new" : word)) +
                   ".safetensors");
}

}  // namespace ql
