// The rows of the table of formats that go into GGUF files.
#pragma once

#include "core/formats/format.h"

namespace ql {

constexpr Format gguf_type(Format format, BlockType type, std::uint32_t bits) {
    format.encoding = {.codec = Codec::Blocks, .block_type = type, .bits = bits};
    format.column_multiple = size_of(type).weights;
    format.native_gpus = "no card: ComfyUI-GGUF decodes it for each product";
    format.comfy.holds_embeddings = true;
    return format;
}

constexpr Format gguf_mix(Format base, std::string_view name, std::string_view summary, std::uint32_t file_type,
                          GgufMix mix) {
    base.name = name;
    base.summary = summary;
    base.gguf.file_type = file_type;
    base.gguf.mix = std::optional(mix);
    return base;
}

constexpr Format kQ8Plain = gguf_type({.name = "q8_0",
                                       .summary = "GGUF: 8.5 bits, usually with less error than any other format",
                                       .usual_error = 0.0054,
                                       .least_cosine = 0.99,
                                       .gguf = {DType::Q8_0, 7}},
                                      BlockType::Q8_0, 8);
constexpr Format kQ6K = gguf_type({.name = "q6_k",
                                   .summary = "GGUF: 6.6 bits",
                                   .usual_error = 0.017,
                                   .least_cosine = 0.99,
                                   .gguf = {DType::Q6K, 18, "q8_0"}},
                                  BlockType::Q6K, 6);
constexpr Format kQ5WithMin = gguf_type({.name = "q5_1",
                                         .summary = "GGUF: 6 bits, an older type that is quick to decode",
                                         .usual_error = 0.038,
                                         .least_cosine = 0.99,
                                         .gguf = {DType::Q5_1, 9}},
                                        BlockType::Q5_1, 5);
constexpr Format kQ5K = gguf_type({.name = "q5_k",
                                   .summary = "GGUF: 5.5 bits",
                                   .usual_error = 0.035,
                                   .least_cosine = 0.99,
                                   .gguf = {DType::Q5K, 16, "q5_1"}},
                                  BlockType::Q5K, 5);
constexpr Format kQ5Plain = gguf_type({.name = "q5_0",
                                       .summary = "GGUF: 5.5 bits, an older type that is quick to decode",
                                       .usual_error = 0.043,
                                       .least_cosine = 0.99,
                                       .gguf = {DType::Q5_0, 8}},
                                      BlockType::Q5_0, 5);
constexpr Format kQ4WithMin = gguf_type({.name = "q4_1",
                                         .summary = "GGUF: 5 bits, an older type that is quick to decode",
                                         .usual_error = 0.078,
                                         .least_cosine = 0.98,
                                         .gguf = {DType::Q4_1, 3}},
                                        BlockType::Q4_1, 4);
constexpr Format kQ4K = gguf_type({.name = "q4_k",
                                   .summary = "GGUF: 4.5 bits",
                                   .usual_error = 0.071,
                                   .least_cosine = 0.98,
                                   .gguf = {DType::Q4K, 14, "q5_0"}},
                                  BlockType::Q4K, 4);
constexpr Format kQ4Plain = gguf_type({.name = "q4_0",
                                       .summary = "GGUF: 4.5 bits, an older type that is quick to decode",
                                       .usual_error = 0.086,
                                       .least_cosine = 0.98,
                                       .gguf = {DType::Q4_0, 2}},
                                      BlockType::Q4_0, 4);
constexpr Format kQ3K = gguf_type({.name = "q3_k",
                                   .summary = "GGUF: 3.4 bits, with visible loss",
                                   .usual_error = 0.144,
                                   .least_cosine = 0.95,
                                   .gguf = {DType::Q3K, 11, "q4_0"}},
                                  BlockType::Q3K, 3);
constexpr Format kQ2K = gguf_type({.name = "q2_k",
                                   .summary = "GGUF: 2.6 bits, for when nothing else fits",
                                   .usual_error = 0.26,
                                   .least_cosine = 0.9,
                                   .gguf = {DType::Q2K, 10, "q4_0"}},
                                  BlockType::Q2K, 2);

/// As ComfyUI-GGUF's own quantizer makes them.
constexpr std::array kGgufMixes{
    gguf_mix(kQ5K, "q5_k_m", "GGUF: q5_k, with values and MLP outputs in q6_k", 17,
             {.values = "q6_k", .fused_attention = "q6_k", .down = "q6_k"}),
    gguf_mix(kQ5K, "q5_k_s", "GGUF: the published name of plain q5_k", 16, {}),
    gguf_mix(kQ4K, "q4_k_m", "GGUF: q4_k, with values and MLP outputs in q6_k; the usual download", 15,
             {.values = "q6_k", .fused_attention = "q5_k", .down = "q6_k"}),
    gguf_mix(kQ4K, "q4_k_s", "GGUF: q4_k, with MLP outputs in q5_k", 14,
             {.first_values = "q5_k", .first_count = 4, .down = "q5_k"}),
    gguf_mix(kQ3K, "q3_k_l", "GGUF: q3_k, with values and MLP outputs in q5_k", 13,
             {.values = "q5_k", .fused_attention = "q4_k", .down = "q5_k"}),
    gguf_mix(kQ3K, "q3_k_m", "GGUF: q3_k, with values and MLP outputs in q4_k", 12,
             {.first_values = "q5_k", .first_count = 2, .values = "q4_k", .fused_attention = "q4_k", .down = "q4_k"}),
    gguf_mix(kQ3K, "q3_k_s", "GGUF: the published name of plain q3_k", 11, {}),
};

}  // namespace ql
