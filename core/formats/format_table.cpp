#include "core/base/error.h"
#include "core/base/spelling.h"
#include "core/formats/format.h"
#include "core/formats/gguf_formats.h"

#include <algorithm>
#include <limits>

namespace ql {
namespace {

constexpr float kUnused = std::numeric_limits<float>::max();

/// comfy-kitchen's Lloyd-Max levels for rotated weights in units of their block's peak.
constexpr std::array<float, 16> kLevels4{-0.980602F, -0.794529F, -0.638165F, -0.500986F, -0.377321F, -0.263187F,
                                         -0.155210F, -0.050720F, 0.052541F,  0.156985F,  0.265284F,  0.379533F,
                                         0.502636F,  0.638953F,  0.794876F,  0.980671F};
constexpr std::array<float, 16> kLevels3{-0.923975F, -0.594572F, -0.336347F, -0.109145F, 0.109145F, 0.336347F,
                                         0.594572F,  0.923975F,  kUnused,    kUnused,    kUnused,   kUnused,
                                         kUnused,    kUnused,    kUnused,    kUnused};

constexpr std::string_view kInt8Gpus = "NVIDIA RTX 20 and later, AMD RDNA 3 and 4";
constexpr std::string_view kFp8Gpus = "NVIDIA RTX 40 and later, AMD RDNA 4";
constexpr std::string_view kBlackwell = "NVIDIA RTX 50 and other Blackwell cards";
constexpr std::string_view kNotReleased = "comfy-kitchen runs it, but no ComfyUI release is known to load it yet";

constexpr Format int8(Format format) {
    format.comfy.marker_name = "int8_tensorwise";
    format.encoding = {.codec = Codec::Int8, .bits = 8};
    format.comfy.row_scales = Role::Scale;
    format.comfy.row_scales_as_column = true;
    format.comfy.holds_embeddings = true;
    format.least_cosine = 0.99;
    format.comfy.since = {27, 0};
    format.arithmetic = Arithmetic::Int8;
    format.native_gpus = kInt8Gpus;
    return format;
}

constexpr Format fp8(Format format) {
    format.comfy.tensor_scale = Role::Scale;
    format.comfy.records_source_dtype = true;
    format.comfy.holds_embeddings = true;
    format.least_cosine = 0.99;
    return format;
}

constexpr Format grouped(Format format) {
    format.comfy.marker_fields = R"({"convrot": true})";
    format.rotated = true;
    // With any other group, the CUDA kernels of comfy-kitchen 0.2.31 raise an error.
    format.only_rotation = kDefaultRotation;
    format.column_multiple = kDefaultRotation;
    format.comfy.row_scales = Role::ChannelScales;
    format.comfy.block_scales = Role::GroupScales;
    format.arithmetic = Arithmetic::Int8;
    format.native_gpus = "NVIDIA RTX 30 and later, RTX 20 from comfy-kitchen 0.2.43, AMD RDNA 3 and 4";
    return format;
}

constexpr std::array kFormats{
    int8({.name = "int8-convrot",
          .summary = "8-bit integers after a rotation: the least error of the native formats",
          .rotated = true,
          .usual_error = 0.009,
          .comfy = {.marker_fields = R"({"convrot": true})", .weight_dtype = DType::I8}}),
    int8({.name = "int8-rowwise",
          .summary = "8-bit integers with a scale per row; outliers hurt it",
          .usual_error = 0.012,
          .comfy = {.records_source_dtype = true, .weight_dtype = DType::I8}}),
    fp8({.name = "fp8",
         .summary = "8-bit floats (E4M3): loads in the oldest ComfyUI",
         .encoding = {.codec = Codec::Fp8E4M3, .bits = 8},
         .usual_error = 0.027,
         .arithmetic = Arithmetic::Fp8,
         .native_gpus = kFp8Gpus,
         .comfy = {.marker_name = "float8_e4m3fn", .weight_dtype = DType::F8E4M3, .since = {3, 68}}}),
    fp8({.name = "fp8-e5m2",
         .summary = "8-bit floats with more range and twice the error",
         .encoding = {.codec = Codec::Fp8E5M2, .bits = 8},
         .usual_error = 0.053,
         .native_gpus = "no card: ComfyUI decodes it for each product",
         .comfy = {.marker_name = "float8_e5m2", .weight_dtype = DType::F8E5M2, .since = {8, 0}}}),
    Format{.name = "mxfp8",
           .summary = "8-bit floats with a power of two per 32 weights",
           .encoding = {.codec = Codec::Mxfp8, .bits = 8, .block = 32},
           .row_multiple = 32,
           .column_multiple = 32,
           .usual_error = 0.027,
           .least_cosine = 0.99,
           .arithmetic = Arithmetic::BlockFloats,
           .native_gpus = kBlackwell,
           .comfy = {.marker_name = "mxfp8",
                     .weight_dtype = DType::F8E4M3,
                     .block_scales = Role::Scale,
                     .swizzled = true,
                     .block_scale_dtype = DType::U8,
                     .since = {18, 0}}},
    grouped({.name = "w6a8",
             .summary = "6-bit weights run on int8 kernels",
             .encoding = {.codec = Codec::Uniform, .bits = 6, .block = 32},
             .usual_error = 0.023,
             .least_cosine = 0.99,
             .comfy = {.marker_name = "w6a8_int8", .weight_dtype = DType::I8, .since = {38, 0}}}),
    grouped({.name = "w5a8",
             .summary = "5-bit weights run on int8 kernels",
             .encoding = {.codec = Codec::Uniform, .bits = 5, .block = 16},
             .usual_error = 0.041,
             .least_cosine = 0.99,
             .warning = kNotReleased,
             .comfy = {.marker_name = "w5a8_int8", .weight_dtype = DType::I8, .since = kUnreleased}}),
    grouped({.name = "w4a8",
             .summary = "4-bit weights run on int8 kernels: the best native format of its size",
             .encoding = {.codec = Codec::Codebook, .bits = 4, .block = 16, .levels = kLevels4},
             .usual_error = 0.073,
             .least_cosine = 0.98,
             .comfy = {.marker_name = "asym_w4a8_int8", .weight_dtype = DType::I8, .since = {31, 0}}}),
    Format{.name = "nvfp4",
           .summary = "4-bit floats with a scale per 16 weights",
           .encoding = {.codec = Codec::Nvfp4, .bits = 4, .block = 16},
           .row_multiple = 16,
           .column_multiple = 16,
           .has_4_bit_inputs = true,
           .usual_error = 0.094,
           .least_cosine = 0.98,
           .arithmetic = Arithmetic::BlockFloats,
           .native_gpus = kBlackwell,
           .comfy = {.marker_name = "nvfp4",
                     .weight_dtype = DType::U8,
                     .block_scales = Role::Scale,
                     .tensor_scale = Role::SecondScale,
                     .swizzled = true,
                     .since = {8, 0}}},
    Format{.name = "w4a4",
           .summary = "4-bit weights and activations: the roughest, which ruins some models",
           .encoding = {.codec = Codec::Int4, .bits = 4},
           .rotated = true,
           .column_multiple = 64,
           .has_4_bit_inputs = true,
           .usual_error = 0.16,
           .least_cosine = 0.9,
           .arithmetic = Arithmetic::Int8,
           .native_gpus = kInt8Gpus,
           .warning = "it ruins the pictures of several model families, so try the result before you delete anything; "
                      "w4a8 is nearly as small with half the error",
           .comfy = {.marker_name = "convrot_w4a4",
                     .marker_fields = R"({"quant_group_size": 64})",
                     .weight_dtype = DType::I8,
                     .row_scales = Role::Scale,
                     .since = {28, 0}}},
    grouped({.name = "w3a8",
             .summary = "3-bit weights run on int8 kernels",
             .encoding = {.codec = Codec::Codebook, .bits = 3, .block = 16, .levels = kLevels3},
             .usual_error = 0.15,
             .least_cosine = 0.95,
             .warning = kNotReleased,
             .comfy = {.marker_name = "w3a8_int8", .weight_dtype = DType::I8, .since = kUnreleased}}),
    kQ8Plain,
    kQ6K,
    kQ5WithMin,
    kQ5K,
    kQ5Plain,
    kQ4WithMin,
    kQ4K,
    kQ4Plain,
    kQ3K,
    kQ2K,
    Format{.name = "bf16",
           .summary = "Decode to dense bfloat16",
           .encoding = dense_encoding(Codec::Bf16),
           .comfy = {.weight_dtype = DType::BF16}},
    Format{.name = "fp16",
           .summary = "Decode to dense float16",
           .encoding = dense_encoding(Codec::F16),
           .comfy = {.weight_dtype = DType::F16}},
    Format{.name = "fp32",
           .summary = "Decode to dense float32",
           .encoding = dense_encoding(Codec::F32),
           .comfy = {.weight_dtype = DType::F32}},
};

constexpr Format kFp8Cast{.name = "fp8-cast",
                          .summary = "8-bit floats without scales, for loaders that read no markers",
                          .encoding = {.codec = Codec::Fp8E4M3, .is_bare_cast = true, .bits = 8},
                          .usual_error = 0.027,
                          // Below 1/64 its steps are fixed, so layers of small weights are coarse by nature.
                          .least_cosine = 0.9,
                          .native_gpus = kFp8Gpus,
                          .comfy = {.weight_dtype = DType::F8E4M3, .holds_embeddings = true}};

constexpr Format kKeep{.name = "keep",
                       .summary = "Change no format: only rename, split, merge or edit the metadata",
                       .encoding = dense_encoding(Codec::F32)};

/// What PyTorch, ComfyUI's menus and published files call our formats.
constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"int8", "int8-convrot"},
    {"convrot", "int8-convrot"},
    {"convrot_int8", "int8-convrot"},
    {"e4m3", "fp8"},
    {"e4m3fn", "fp8"},
    {"fp8_e4m3", "fp8"},
    {"fp8_e4m3fn", "fp8"},
    {"fp8_e4m3fn_scaled", "fp8"},
    {"fp8_scaled", "fp8"},
    {"float8_e4m3fn", "fp8"},
    {"e5m2", "fp8-e5m2"},
    {"float8_e5m2", "fp8-e5m2"},
    {"convrot_w4a4", "w4a4"},
    {"bfloat16", "bf16"},
    {"float16", "fp16"},
    {"f16", "fp16"},
    {"half", "fp16"},
    {"float32", "fp32"},
    {"f32", "fp32"},
});

/// Names that may mean several formats, with the likeliest.
constexpr auto kLooseNames = std::to_array<std::pair<std::string_view, std::string_view>>({{"fp4", "nvfp4"},
                                                                                           {"int4", "w4a8"},
                                                                                           {"nf4", "w4a8"},
                                                                                           {"w8a8", "int8-convrot"},
                                                                                           {"gguf", "q8_0"},
                                                                                           {"q8", "q8_0"},
                                                                                           {"q6", "q6_k"},
                                                                                           {"q5", "q5_k_m"},
                                                                                           {"q4", "q4_k_m"},
                                                                                           {"q3", "q3_k_m"},
                                                                                           {"q2", "q2_k"}});

}  // namespace

std::span<const Format> all_formats() { return kFormats; }

const Format& fp8_cast_format() { return kFp8Cast; }
const Format& keep_format() { return kKeep; }

const std::vector<const Format*>& offered_formats() {
    static const std::vector<const Format*> offered = [] {
        std::vector<const Format*> list;
        for (const Format& format : kFormats) list.push_back(&format);
        // The mixes follow the types that they are made of.
        auto place = std::ranges::find_if(list, &Format::dense);
        for (const Format& mix : kGgufMixes) place = list.insert(place, &mix) + 1;
        list.insert(list.end(), {&kFp8Cast, &kKeep});
        return list;
    }();
    return offered;
}

const Format* find_format(std::string_view name) {
    const auto found = std::ranges::find(offered_formats(), name, &Format::name);
    return found != offered_formats().end() ? *found : nullptr;
}

const Format* format_meant_by(std::string_view typed) {
    std::string name = folded(typed);
    if (name.starts_with("torch")) name.erase(0, std::string_view("torch").size());
    for (const Format* format : offered_formats()) {
        if (folded(format->name) == name) return format;
    }
    for (const auto& [other, own] : kOtherNames) {
        if (folded(other) == name) return find_format(own);
    }
    return nullptr;
}

const Format& format_named(std::string_view name) {
    if (const Format* format = find_format(name)) return *format;
    if (const Format* format = format_meant_by(name)) return *format;
    if (folded(name).starts_with("iq"))
        fail(ErrorCode::Usage, "Quantlens does not write GGUF's IQ types such as '{}'; choose a K type, such as q4_k",
             name);

    const std::vector<std::string> names = names_of(offered_formats());
    for (const auto& [loose, likeliest] : kLooseNames) {
        if (folded(name) != loose) continue;
        fail(ErrorCode::Usage, "'{}' is not a format that Quantlens writes (did you mean '{}'?); choose from {}", name,
             likeliest, join(names, ", "));
    }
    return *offered_formats()[choice_named(name, names, "a format that Quantlens writes")];
}

const Format& dense_format_named(std::string_view name) {
    const Format* format = format_meant_by(name);
    if (format == nullptr || !format->dense() || format == &kKeep)
        fail(ErrorCode::Usage, "'{}' is not a dense format; choose from bf16, fp16 and fp32", name);
    return *format;
}

const Format* dense_format_of(DType dtype) {
    for (const Format& format : kFormats) {
        if (format.dense() && format.comfy.weight_dtype == dtype) return &format;
    }
    return nullptr;
}

const Format* gguf_format_of(DType dtype) {
    for (const Format& format : kFormats) {
        if (format.is_gguf() && format.gguf.dtype == dtype) return &format;
    }
    return nullptr;
}

const Format* format_marked(std::string_view marker_name) {
    for (const Format& format : kFormats) {
        if (format.marked() && format.comfy.marker_name == marker_name) return &format;
    }
    return nullptr;
}

}  // namespace ql
