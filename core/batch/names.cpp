#include "core/batch/names.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/regex.h"
#include "core/base/spelling.h"

#include <array>

namespace ql {

std::string name_from(std::string_view pattern, const NameFields& fields) {
    static const Regex extension(R"(\.(safetensors|sft|gguf)$)", Regex::Case::Ignored);
    const std::string bare = extension.replaced(pattern, "").value_or(std::string(pattern));
    const std::vector<std::string> keys{"model", "variant", "folder", "format"};
    const std::array values{fields.model, fields.variant, fields.folder, fields.variant};

    std::string name;
    for (std::string_view rest = bare; !rest.empty();) {
        const std::size_t open = rest.find('{');
        name += rest.substr(0, open);
        if (open == std::string_view::npos) break;
        const std::size_t close = rest.find('}', open);
        if (close == std::string_view::npos) fail(ErrorCode::Usage, "the name pattern '{}' lacks a }}", pattern);
        name += values.at(choice_named(rest.substr(open + 1, close - open - 1), keys, "a field of a name pattern"));
        rest.remove_prefix(close + 1);
    }
    return name;
}

void require_plain_name(const std::string& name, std::string_view what) {
    static const Regex unfit(R"([\x00-\x1f\x7f/\\:*?"<>|]|^[. ]|[. ]$)");
    if (name.empty()) fail(ErrorCode::Usage, "{} is empty", what);
    if (!is_utf8(name) || unfit.found_in(name)) {
        fail(ErrorCode::Usage,
             R"({} '{}' is no name for a file; leave out / \ : * ? " < > | and any dot or space at either end)", what,
             name);
    }
}

std::string hub_repository(std::string_view typed) {
    static const Regex repository(
        R"(^\s*(?:(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/)?(?!(?:huggingface|hf)\.co/))"
        R"(([A-Za-z0-9_][-\w.]*/[A-Za-z0-9_][-\w.]*)(?:/(?:tree|blob|resolve)/\S*|/)?(?:[?#]\S*)?\s*$)");
    if (std::optional<std::string> found = repository.replaced(typed, "$1")) return *found;
    fail(ErrorCode::Usage, "the base model '{}' is no repository of the Hugging Face Hub; write it as owner/name",
         typed);
}

}  // namespace ql
