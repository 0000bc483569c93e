#include "core/base/path.h"

#include "core/base/text.h"

namespace ql {

Path to_path(std::string_view text) { return {std::u8string(text.begin(), text.end())}; }

std::string to_text(const Path& path) {
    const auto text = path.u8string();
    return {text.begin(), text.end()};
}

bool has_extension(const Path& path, std::string_view extension) {
    return lower_case(to_text(path.extension())) == extension;
}

}  // namespace ql
