#include "core/checkpoint/shard_index.h"

#include "core/base/error.h"
#include "core/base/json_dialects.h"
#include "core/container/containers.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace ql {
namespace {

/// Judged by the name alone, since the shards of the Hugging Face cache are links that lead outside.
Path shard_path(const InputFile& index, const std::string& name) {
    const Path relative = to_path(replace_all(name, "\\", "/"));
    const bool climbs = std::ranges::any_of(relative, [](const Path& part) { return part == ".."; });
    if (name.empty() || climbs || relative.has_root_path() ||
        name.find_first_of(std::string_view(":\0", 2)) != std::string::npos) {
        fail(ErrorCode::InvalidFile,
             "{} names the shard '{}', which is outside its folder; keep shards beside their index", index.name(),
             name);
    }
    // The folder stays as it was given: after a link, ".." does not lead back.
    return index.path().parent_path() / relative.lexically_normal();
}

}  // namespace

bool is_shard_index(const Path& path) {
    const std::string name = lower_case(to_text(path.filename()));
    return name.ends_with(".json") &&
           (name.find(".safetensors.index") != std::string::npos || name.find(".bin.index") != std::string::npos);
}

ShardContents read_index(const InputFile& index) {
    const std::string text = read_text_file(index);
    const std::size_t start = text.find_first_not_of(" \t\r\n");
    if (start == std::string::npos) fail(ErrorCode::InvalidFile, "{} is empty", index.name());
    if (text[start] != '{') refuse_foreign_file(text, index.name());

    const Json root = parse_edited_json(text, index.name());
    if (!root.contains("weight_map") || !root["weight_map"].is_object() || root["weight_map"].empty()) {
        fail(ErrorCode::InvalidFile,
             "{} is not a shard index: it has no 'weight_map'; open the .safetensors.index.json or .safetensors file",
             index.name());
    }
    ShardContents contents;
    for (const auto& entry : root["weight_map"].items()) {
        if (!entry.value().is_string())
            fail(ErrorCode::InvalidFile, "{}: the entry for {} is not a file name", index.name(), entry.key());
        contents[shard_path(index, entry.value().get<std::string>())].push_back(entry.key());
    }
    return contents;
}

}  // namespace ql
