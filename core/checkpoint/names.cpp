#include "core/checkpoint/names.h"

#include "core/base/text.h"

#include <algorithm>

namespace ql {
namespace {

std::string_view last_segment(std::string_view name) { return name.substr(name.rfind('.') + 1); }

}  // namespace

bool is_legacy_flag(std::string_view name) {
    return last_segment(name) == "scaled_fp8" || last_segment(name) == "scaled_int8";
}

bool is_embedding(std::string_view layer) {
    static constexpr auto kNames = std::to_array<std::string_view>({"embed_tokens",
                                                                    "embed_tokens_per_layer",
                                                                    "token_embedding",
                                                                    "word_embeddings",
                                                                    "tok_embeddings",
                                                                    "wte",
                                                                    "shared",
                                                                    "wpe",
                                                                    "pos_embed",
                                                                    "position_embedding",
                                                                    "position_embeddings",
                                                                    "embed_positions",
                                                                    "token_type_embeddings",
                                                                    "relative_attention_bias",
                                                                    "embed_tokens_prefill",
                                                                    "embed_tokens_audio",
                                                                    "audio_extra_embedding",
                                                                    "pos_embedding",
                                                                    "embed_image_indicator",
                                                                    "trainable_cond_mask",
                                                                    "addition_t_embedding",
                                                                    "lyric_embs",
                                                                    "style_embedder",
                                                                    "embedding_table",
                                                                    "controlnet_mode_embedder"});
    return layer.ends_with("llm_adapter.embed") || std::ranges::find(kNames, last_segment(layer)) != kNames.end();
}

bool is_adapter_factor(std::string_view layer) {
    static constexpr auto kEndings = std::to_array<std::string_view>(
        {".lora_A", ".lora_B", ".lora_A.default", ".lora_B.default", ".lora_up", ".lora_down", ".lora_mid", "lora.up",
         "lora.down", ".lora_linear_layer.up", ".lora_linear_layer.down"});
    return std::ranges::any_of(kEndings, [&](std::string_view ending) { return layer.ends_with(ending); });
}

bool is_bundled_vae(std::string_view name) {
    return name.starts_with("vae.") || name.starts_with("first_stage_model.");
}

std::optional<BlockName> block_name(std::string_view layer) {
    std::size_t start = 0;
    for (const auto segment : split(layer, '.')) {
        const std::size_t end = start + segment.size();
        if (is_number(segment) && end < layer.size())
            return BlockName{layer.substr(0, start == 0 ? 0 : start - 1), segment, layer.substr(end + 1)};
        start = end + 1;
    }
    return std::nullopt;
}

}  // namespace ql
