// Rules about how one layer is stored and declared.

#include "core/check/layer_facts.h"

#include <algorithm>

namespace ql {
namespace {

constexpr std::string_view kConvertAgain = "Convert again from the original.";
constexpr std::string_view kRequantize = "Requantize it, or export it to bf16.";
constexpr std::string_view kNoise = "ComfyUI ignores the scales, and renders noise or fails on the weight's shape.";

/// The test for a rule that reports what `recognise` found.
template <Defect Kind>
Cause defect(const Subject& /*subject*/, const Layer& layer) {
    return when(layer.layout.defect == Kind, layer.layout.problem);
}

bool is_stock_name(const std::string& name) { return format_marked(name) != nullptr; }

bool header_key_present(const Subject& subject) { return subject.checkpoint.metadata().contains(kMarkerHeaderKey); }

bool is_mendable_dtype(const Layer& layer, const Tensor* tensor) {
    return tensor->dtype == DType::F8E8M0 && quantized_as(layer) != nullptr && tensor == layer.stored.scale();
}

template <bool Mendable>
Cause unreadable_dtype(const Subject& /*subject*/, const Layer& layer) {
    static constexpr std::array kUnknown{DType::F8E8M0, DType::F4,         DType::F6E2M3,
                                         DType::F6E3M2, DType::F8E4M3Fnuz, DType::F8E5M2Fnuz};
    for (const Tensor* tensor : layer.tensors()) {
        if (std::ranges::find(kUnknown, tensor->dtype) != kUnknown.end() &&
            is_mendable_dtype(layer, tensor) == Mendable) {
            return fmt::format("{} has the dtype {}", tensor->name, info(tensor->dtype).name);
        }
    }
    return std::nullopt;
}

Cause header_prefix(const Subject& subject, const Layer& layer) {
    if (layer.header_name.empty() || layer.header_name == layer.name) return std::nullopt;
    // A marker tensor stays in force, unless the stray name makes ComfyUI take the file for a prefixed one.
    const bool harmless = layer.stored.has(Role::Marker) && !layer.header_name.starts_with(subject.comfy_prefix);
    return when(!harmless, fmt::format("the header calls it {}", shortened(layer.header_name, 200)));
}

Cause foreign_format(const Subject& /*subject*/, const Layer& layer) {
    const Layout& layout = layer.layout;
    const std::string name = marked_format(layer);
    if (layout.defect == Defect::UnknownFormat) return layout.problem;
    if (quantized_as(layer) != nullptr || layout.defect == Defect::StaleMarker) return std::nullopt;
    const std::string_view decodes = layout.readable() ? "Quantlens decodes" : "Quantlens cannot decode here";
    if (!name.empty() && is_stock_name(name)) return std::nullopt;
    if (!name.empty()) return fmt::format("its format is {}, which {}", shortened(name, 80), decodes);
    const bool has_scales =
        layout.readable() && layout.quantized && !layer.stored.companions.empty() && layout.scheme != Scheme::Plain;
    if (!has_scales || layer.stored.legacy) return std::nullopt;
    return fmt::format("it is undeclared {}, which {}", layout.name, decodes);
}

Cause scale_grid(const Subject& /*subject*/, const Layer& layer) {
    const bool stock = is_stock_name(marked_format(layer)) || (layer.stored.legacy && !layer.marker);
    const Tensor* scale = layer.stored.scale();
    if (!stock || !layer.layout.readable() || layer.layout.format != nullptr || scale == nullptr || scale->count() == 1)
        return std::nullopt;
    return fmt::format("its scale has the shape {}, which its format does not allow", shape_text(scale->shape));
}

Cause flat_scale(const Subject& /*subject*/, const Layer& layer) {
    const Format* format = quantized_as(layer);
    if (format == nullptr || !format->comfy.row_scales) return std::nullopt;
    const Role role = *format->comfy.row_scales;
    const Tensor* scale = layer.stored.companion(role);
    if (scale == nullptr || scale->count() == 1) return std::nullopt;

    const bool is_column = scale->shape.size() == 2;
    if (is_column == format->comfy.row_scales_as_column) return std::nullopt;
    return fmt::format("{} has the shape {} and must be {}", suffix_of(role), shape_text(scale->shape),
                       is_column ? "[N]" : "[N,1]");
}

Cause dtype_mismatch(const Subject& /*subject*/, const Layer& layer) {
    const Format* format = quantized_as(layer);
    if (format == nullptr || !is_stock_name(marked_format(layer))) return std::nullopt;
    const DType dtype = layer.stored.weight->dtype;
    const bool wrong =
        marked_format(layer) != format->comfy.marker_name || (dtype == DType::U8 && is_fp8(format->comfy.weight_dtype));
    return when(wrong, fmt::format("it is marked {} but its weight is {}", marked_format(layer), info(dtype).name));
}

Cause misnamed_scale(const Subject& /*subject*/, const Layer& layer) {
    const StoredLayer& stored = layer.stored;
    if (!layer.marker || stored.legacy || quantized_as(layer) == nullptr) return std::nullopt;
    if (stored.scale() == nullptr || stored.has(Role::Scale)) return std::nullopt;
    return fmt::format("its scale is named {}", stored.scale()->name);
}

Cause legacy_recast(const Subject& /*subject*/, const Layer& layer) {
    if (!layer.stored.legacy || layer.stored.weight == nullptr || layer.stored.weight->dtype == DType::F8E4M3)
        return std::nullopt;
    return fmt::format("it is a legacy scaled layer whose weight is {}", info(layer.stored.weight->dtype).name);
}

Cause not_linear(const Subject& /*subject*/, const Layer& layer) {
    if (!is_declared(layer) || layer.stored.weight == nullptr || is_wide_float(layer.stored.weight->dtype))
        return std::nullopt;
    const bool special = layer.marker && (layer.marker->has("num_experts") || marked_format(layer) == "svdquant_w4a4");
    return when(layer.stored.weight->shape.size() != 2 && !special,
                fmt::format("it is quantized, but its shape {} is not a linear layer's",
                            shape_text(layer.stored.weight->shape)));
}

Cause bare_parameter(const Subject& subject, const Layer& layer) {
    const DType dtype = layer.stored.weight != nullptr ? layer.stored.weight->dtype : DType::F32;
    if (layer.is_weight() || !(is_fp8(dtype) || dtype == DType::I8)) return std::nullopt;
    const auto has = [&](const char* suffix) { return subject.checkpoint.find_tensor(layer.name + suffix) != nullptr; };
    return when(has("_scale") || has(".weight_scale") || has(".comfy_quant"), "it is a bare parameter with a scale");
}

Cause ignored_tensor(const Subject& /*subject*/, const Layer& layer) {
    const Format* format = quantized_as(layer);
    if (format == nullptr) return std::nullopt;
    if (layer.stored.has(Role::Correction)) return "it depends on a weight_correction";
    return when(layer.stored.has(Role::InputFactors) && format->encoding.codec != Codec::Nvfp4,
                "it depends on a pre_quant_scale, which only nvfp4 reads");
}

Cause bad_linear_dtype(const Subject& /*subject*/, const Layer& layer) {
    if (marked_format(layer) != "convrot_w4a4" || !layer.marker->has("linear_dtype")) return std::nullopt;
    const std::string value = layer.marker->word("linear_dtype");
    return when(value != "int4" && value != "int8",
                fmt::format("its linear_dtype is '{}', not int4 or int8", shortened(value, 40)));
}

Cause missing_format(const Subject& /*subject*/, const Layer& layer) {
    if (!layer.marker || !layer.marker->damage().empty() || !marked_format(layer).empty()) return std::nullopt;
    if (layer.marker->has("per_row") || layer.marker->has("convrot"))
        return "its marker has no 'format', as INT8-Fast writes it";
    return "its marker has no 'format'";
}

Cause aliased_format(const Subject& /*subject*/, const Layer& layer) {
    const std::string name = marked_format(layer);
    const Format* format = quantized_as(layer);
    if (format == nullptr || name.empty() || is_stock_name(name)) return std::nullopt;
    return fmt::format("its format '{}' is another name for {}", name, format->comfy.marker_name);
}

Cause wrong_shapes(const Subject& subject, const Layer& layer) {
    // A convolution has the wrong shape too, but a rule of its own says so better.
    if (not_linear(subject, layer)) return std::nullopt;
    return defect<Defect::WrongShape>(subject, layer);
}

Cause undeclared_scales(const Subject& /*subject*/, const Layer& layer) {
    const Format* format = quantized_as(layer);
    if (format == nullptr || is_declared(layer) || !layer.layout.assumption.empty()) return std::nullopt;
    return fmt::format("it is {}, but nothing declares that", format->name);
}

Cause ambiguous_scales(const Subject& subject, const Layer& layer) {
    if (is_declared(layer) || layer.layout.assumption.empty()) return defect<Defect::Ambiguous>(subject, layer);
    return "it is int8 without a marker, and the file cannot show whether it was rotated (int8-convrot) or not "
           "(int8-rowwise)";
}

Cause stale_marker(const Subject& subject, const Layer& layer) {
    return layer.marker ? defect<Defect::StaleMarker>(subject, layer) : std::nullopt;
}

Cause stray_scale(const Subject& subject, const Layer& layer) {
    return layer.marker ? std::nullopt : defect<Defect::StaleMarker>(subject, layer);
}

Cause stale_header(const Subject& /*subject*/, const Layer& layer) {
    return when(layer.header_misfits, "its header entry does not fit its tensors, and its marker tensor does");
}

Cause markers_disagree(const Subject& /*subject*/, const Layer& layer) {
    return when(layer.disputed(), "its header entry and its marker tensor disagree about the rotation or the format");
}

Cause legacy_with_header(const Subject& subject, const Layer& layer) {
    return when(layer.stored.legacy && header_key_present(subject),
                "it is legacy scaled_fp8 in a file that also has _quantization_metadata");
}

Cause legacy_input_scale(const Subject& /*subject*/, const Layer& layer) {
    const Tensor* scale = layer.stored.companion(Role::LegacyInputScale);
    return when(layer.stored.legacy && scale != nullptr && scale->count() != 1,
                "its scale_input has more than one element");
}

Cause legacy_scaled_fp8(const Subject& /*subject*/, const Layer& layer) {
    return when(layer.stored.legacy, "it uses the legacy scaled_fp8 layout");
}

Cause textual_convrot(const Subject& /*subject*/, const Layer& layer) {
    return when(layer.layout.encoding.codec == Codec::Int8 && layer.layout.encoding.rotation != 0 &&
                    lower_case(layer.marker->word("convrot")) == "false",
                "its 'convrot' is the text \"false\"");
}

constexpr auto kStorageRules = std::to_array<LayerRule>({
    {{.id = "unreadable-dtype",
      .severity = Severity::Error,
      .symptom = "With dynamic VRAM, ComfyUI stops with a KeyError.",
      .advice = "Export it to bf16, or get another version of the model.",
      .remedies = {RemedyKind::UseFormat}},
     unreadable_dtype<false>},
    {{.id = "e8m0-scale",
      .severity = Severity::Error,
      .symptom = "With dynamic VRAM, ComfyUI stops with a KeyError.",
      .advice = "Repair stores the same bytes as U8.",
      .repairable = true},
     unreadable_dtype<true>},
    {{.id = "damaged-marker",
      .severity = Severity::Error,
      .symptom = "ComfyUI stops with a text decoding or JSON error.",
      .advice = "The download is probably damaged: get it again."},
     defect<Defect::DamagedMarker>},
    {{.id = "missing-format",
      .severity = Severity::Error,
      .symptom = "ComfyUI says \"Unknown quantization format for layer\".",
      .advice = "Repair adds the format, where the tensors show it.",
      .repairable = true},
     missing_format},
    {{.id = "aliased-format",
      .severity = Severity::Error,
      .symptom = "ComfyUI stops with a KeyError for that name.",
      .advice = "Repair renames the format.",
      .repairable = true},
     aliased_format},
    {{.id = "foreign-format",
      .severity = Severity::Error,
      .symptom = "Stock ComfyUI stops with a KeyError or renders noise; it needs a custom node or a newer version.",
      .advice = "What Quantlens decodes can be requantized into a stock format; otherwise convert the original.",
      .remedies = {RemedyKind::Requantize}},
     foreign_format},
    {{.id = "header-prefix",
      .severity = Severity::Error,
      .symptom =
          "ComfyUI misses the marker and renders noise, or cannot detect the model, depending on the loader node.",
      .advice = "Repair writes markers under the right names.",
      .repairable = true},
     header_prefix},
    {{.id = "missing-weight",
      .severity = Severity::Error,
      .symptom = "ComfyUI warns \"Missing weight for layer\" and fails at first use.",
      .advice = kConvertAgain},
     defect<Defect::MissingWeight>},
    {{.id = "missing-scale",
      .severity = Severity::Error,
      .symptom = "ComfyUI reports a missing scale, or fails at first use.",
      .advice = kConvertAgain},
     defect<Defect::MissingScale>},
    {{.id = "misnamed-scale",
      .severity = Severity::Error,
      .symptom = "ComfyUI reports a missing scale.",
      .advice = "Repair renames it.",
      .repairable = true},
     misnamed_scale},
    {{.id = "wrong-shape",
      .severity = Severity::Error,
      .symptom = "ComfyUI raises an error while loading or at first use.",
      .advice = kConvertAgain},
     wrong_shapes},
    {{.id = "bad-rotation",
      .severity = Severity::Error,
      .symptom = "ComfyUI fails at first use.",
      .advice = kConvertAgain},
     defect<Defect::BadRotation>},
    {{.id = "ignored-rotation",
      .severity = Severity::Error,
      .symptom = "ComfyUI does not undo the rotation, and renders noise.",
      .advice = "Use the custom node that it was made for. If the mark may be stray, repair it assuming the format; "
                "comparing the result with the original confirms that.",
      .remedies = {RemedyKind::RepairAssuming}},
     defect<Defect::StrayRotation>},
    {{.id = "bad-linear-dtype",
      .severity = Severity::Error,
      .symptom = "ComfyUI raises a ValueError.",
      .advice = kConvertAgain},
     bad_linear_dtype},
    {{.id = "scale-grid",
      .severity = Severity::Error,
      .symptom = "ComfyUI's NVIDIA kernels refuse it; elsewhere only [N,1] scales work, and others fail or give noise.",
      .advice = kRequantize,
      .remedies = {RemedyKind::Requantize, RemedyKind::UseFormat}},
     scale_grid},
    {{.id = "flat-scale",
      .severity = Severity::Error,
      .symptom = "ComfyUI fails at first use, or is silently wrong if the layer is square. An int8 layer is affected "
                 "only with a LoRA or in a text encoder.",
      .advice = "Repair reshapes the scale.",
      .repairable = true},
     flat_scale},
    {{.id = "undeclared-scales",
      .severity = Severity::Error,
      .symptom = kNoise,
      .advice = "Repair adds the marker.",
      .repairable = true},
     undeclared_scales},
    {{.id = "ambiguous-scales",
      .severity = Severity::Error,
      .symptom = kNoise,
      .advice = "If you know the format, repair it assuming that; comparing the result with the original confirms it.",
      .remedies = {RemedyKind::RepairAssuming}},
     ambiguous_scales},
    {{.id = "packed-unmarked",
      .severity = Severity::Error,
      .symptom = "ComfyUI reports a size mismatch or renders noise.",
      .advice = kConvertAgain},
     defect<Defect::BareCodes>},
    {{.id = "stale-marker",
      .severity = Severity::Error,
      .symptom = "ComfyUI casts the weight to the marked type and renders noise, or reports a missing scale.",
      .advice = "Repair removes the marks if the values prove to be real weights.",
      .repairable = true},
     stale_marker},
    {{.id = "stray-scale",
      .severity = Severity::Warning,
      .symptom = "ComfyUI ignores the scale, which is right only if the weight holds real values.",
      .advice = "Comparing with the original tells.",
      .remedies = {RemedyKind::CompareWithOriginal},
      .leaves_open = true},
     stray_scale},
    {{.id = "dtype-mismatch",
      .severity = Severity::Error,
      .symptom = "ComfyUI converts the weight by value, which degrades or destroys it.",
      .advice = "Repair makes marker and dtype agree.",
      .repairable = true},
     dtype_mismatch},
    {{.id = "stale-header",
      .severity = Severity::Error,
      .symptom = "ComfyUI believes the header, and fails or renders noise.",
      .advice = "Repair keeps the marker tensor.",
      .repairable = true},
     stale_header},
    {{.id = "markers-disagree",
      .severity = Severity::Error,
      .symptom = "ComfyUI believes the header, and renders noise if the tensor was right.",
      .advice = "Comparing with the original tells which is; then repair it assuming the format.",
      .remedies = {RemedyKind::CompareWithOriginal, RemedyKind::RepairAssuming}},
     markers_disagree},
    {{.id = "legacy-with-header",
      .severity = Severity::Error,
      .symptom = "ComfyUI never renames its scale, and renders noise.",
      .advice = "Repair converts the layer to markers.",
      .repairable = true},
     legacy_with_header},
    {{.id = "legacy-recast",
      .severity = Severity::Error,
      .symptom = "ComfyUI recasts the weight to E4M3, losing precision and anything above 448.",
      .advice = "Repair declares its true type.",
      .repairable = true},
     legacy_recast},
    {{.id = "legacy-input-scale",
      .severity = Severity::Error,
      .symptom = "ComfyUI stops with an exception while loading.",
      .advice = kRequantize,
      .remedies = {RemedyKind::Requantize, RemedyKind::UseFormat}},
     legacy_input_scale},
    {{.id = "legacy-scaled-fp8",
      .severity = Severity::Note,
      .symptom = "ComfyUI still loads it; other loaders may not.",
      .advice = "Repair converts it to markers.",
      .repairable = true},
     legacy_scaled_fp8},
    {{.id = "not-linear",
      .severity = Severity::Error,
      .symptom = "Only linear layers and embeddings read markers, so ComfyUI renders noise.",
      .advice = kConvertAgain},
     not_linear},
    {{.id = "scaled-parameter",
      .severity = Severity::Error,
      .symptom = "ComfyUI ignores the scale, and renders noise.",
      .advice = kConvertAgain},
     bare_parameter},
    {{.id = "ignored-tensor",
      .severity = Severity::Error,
      .symptom = "ComfyUI never reads that tensor, so the layer is wrong.",
      .advice = kRequantize,
      .remedies = {RemedyKind::Requantize, RemedyKind::UseFormat}},
     ignored_tensor},
    {{.id = "textual-convrot",
      .severity = Severity::Warning,
      .symptom = "ComfyUI takes any text for true, even \"false\".",
      .advice = "Comparing with the original tells whether the data is rotated.",
      .remedies = {RemedyKind::CompareWithOriginal},
      .leaves_open = true},
     textual_convrot},
    {{.id = "not-checked",
      .severity = Severity::Warning,
      .symptom = "ComfyUI may well load it.",
      .advice = "Quantlens copies it unchanged.",
      .leaves_open = true},
     defect<Defect::Unsupported>},
});

}  // namespace

std::span<const LayerRule> storage_rules() { return kStorageRules; }

}  // namespace ql
