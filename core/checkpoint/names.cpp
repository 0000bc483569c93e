#include "core/checkpoint/names.h"

#include "core/base/text.h"

#include <algorithm>

namespace ql {
namespace {

std::string_view last_segment(std::string_view name) { return name.substr(name.rfind('.') + 1); }

}  // namespace

std::string_view prefix_of(std::string_view name) { return name.substr(0, name.size() - last_segment(name).size()); }

bool is_legacy_flag(std::string_view name) {
    return last_segment(name) == "scaled_fp8" || last_segment(name) == "scaled_int8";
}

bool is_attention_config(std::string_view name) { return name.ends_with("comfy_attention.config"); }

bool is_adapter_factor(std::string_view layer) {
    static constexpr auto kEndings = std::to_array<std::string_view>(
        {".lora_A", ".lora_B", ".lora_A.default", ".lora_B.default", ".lora_up", ".lora_down", ".lora_mid", "lora.up",
         "lora.down", ".lora_linear_layer.up", ".lora_linear_layer.down"});
    return std::ranges::any_of(kEndings, [&](std::string_view ending) { return layer.ends_with(ending); });
}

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
