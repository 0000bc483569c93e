#include "core/checkpoint/names.h"

#include "core/base/text.h"

#include <algorithm>

namespace ql {
namespace {

std::string_view last_segment(std::string_view name) { return name.substr(name.rfind('.') + 1); }

}  // namespace

std::string_view prefix_of(std::string_view name) { return name.substr(0, name.size() - last_segment(name).size()); }

std::string_view module_of(std::string_view name) {
    const std::size_t within_weight = name.rfind(".weight.");
    return name.substr(0, within_weight != std::string_view::npos ? within_weight : name.rfind('.'));
}

std::string without_wrappers(std::string_view name) {
    // Every wrapper starts with an underscore, which few segments do.
    if (!name.starts_with('_') && name.find("._") == std::string_view::npos) return std::string(name);

    std::vector<std::string> kept;
    for (const std::string_view segment : split(name, '.')) {
        if (std::ranges::count(kWrapperSegments, segment) == 0) kept.emplace_back(segment);
    }
    return join(kept, ".");
}

bool is_legacy_flag(std::string_view name) {
    return last_segment(name) == "scaled_fp8" || last_segment(name) == "scaled_int8";
}

bool is_attention_config(std::string_view name) { return name.ends_with("comfy_attention.config"); }

std::optional<BlockName> block_name(std::string_view layer) {
    std::size_t start = 0;
    for (const auto segment : split(layer, '.')) {
        const std::size_t end = start + segment.size();
        if (is_number(segment) && end < layer.size()) {
            const std::string_view stack = start == 0 ? "" : layer.substr(0, start - 1);
            return BlockName{.stack = stack, .block = segment, .role = layer.substr(end + 1)};
        }
        start = end + 1;
    }
    return std::nullopt;
}

}  // namespace ql
