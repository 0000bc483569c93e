#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ql {

using Path = std::filesystem::path;

/// All text in Quantlens is UTF-8; paths convert here and nowhere else.
Path to_path(std::string_view text);
std::string to_text(const Path& path);

/// In any case of letters. `extension` is in lower case, with its dot.
bool has_extension(const Path& path, std::string_view extension);

}  // namespace ql
