// Which ComfyUI a file needs, and whether two other loaders take it.

#include "core/check/rules.h"
#include "core/checkpoint/names.h"

#include <algorithm>

namespace ql {
namespace {

// The first ComfyUI release that loads each thing.
constexpr ComfyVersion kLegacyFp8{2, 4};
constexpr ComfyVersion kMarkerTensors{4, 0};
/// Before it, Load Diffusion Model stripped the keys' prefix but not that of the header's names.
constexpr ComfyVersion kPrefixedHeader{19, 0};
constexpr ComfyVersion kFp8Embeddings{21, 0};
constexpr ComfyVersion kInt8Embeddings{30, 0};
constexpr ComfyVersion kInputFactors{30, 0};

ComfyVersion version_for(const Layer& layer, const Format& format) {
    if (layer.stored.legacy && !layer.marker) return kLegacyFp8;
    ComfyVersion version = format.comfy.since;
    if (layer.marker && layer.header_name.empty()) version = std::max(version, kMarkerTensors);
    if (layer.header_name.starts_with(kDiffusionPrefix) && !layer.stored.has(Role::Marker))
        version = std::max(version, kPrefixedHeader);
    if (is_embedding(layer.name))
        version = std::max(version, format.encoding.codec == Codec::Int8 ? kInt8Embeddings : kFp8Embeddings);
    if (layer.stored.has(Role::InputFactors)) version = std::max(version, kInputFactors);
    return version;
}

bool is_int8(const Layer& layer) { return layer.layout.encoding.codec == Codec::Int8; }

/// Both loaders read only marker tensors, and only their top level.
Cause unseen(const Layer& layer) {
    if (!layer.stored.has(Role::Marker)) return "it has no marker tensor";
    if (layer.layout.defect != Defect::None) return layer.layout.problem;
    if (layer.marker->format().empty()) return "its marker has no 'format'";
    if (is_int8(layer) && layer.rotation_only_in_params()) return "its rotation is inside 'params'";
    return std::nullopt;
}

Cause against_ai_toolkit(const Layer& layer) {
    if (Cause cause = unseen(layer)) return cause;
    const std::string format = layer.marker->format();
    if (format != "int8_tensorwise" && format != "nvfp4")
        return "it reads only int8_tensorwise and nvfp4, not " + format;
    if (format == "int8_tensorwise" && layer.stored.scale()->count() != layer.layout.rows)
        return "it needs a scale per row";
    if (is_embedding(layer.name) && (!is_int8(layer) || layer.layout.encoding.rotation != 0))
        return "it reads embeddings as unrotated int8 only";
    return std::nullopt;
}

Cause against_vibevoice(const Layer& layer) {
    if (Cause cause = unseen(layer)) return cause;
    const std::string format = layer.marker->format();
    if (format == "int8_tensorwise" && layer.marker->word("convrot") == "true") {
        if (!layer.marker->has_at_top("convrot_groupsize")) return "it needs convrot_groupsize in the marker";
        return std::nullopt;
    }
    if (format != "int8_tensorwise" && format != "int8_blockwise" && format != "float8_e4m3fn" &&
        format != "float8_e5m2")
        return "it reads only int8 and fp8, not " + format;
    const std::string dtype = layer.marker->has_at_top("orig_dtype") ? layer.marker->word("orig_dtype") : "";
    if (dtype != "torch.bfloat16" && dtype != "torch.float16" && dtype != "torch.float32")
        return "it needs orig_dtype in the marker of an unrotated layer";
    return std::nullopt;
}

LoaderVerdict verdict_of(const Checkpoint& checkpoint, std::string loader, Cause (*objection)(const Layer&)) {
    if (checkpoint.missing_bytes() > 0) return {std::move(loader), false, "the file is truncated"};
    for (const Layer& layer : checkpoint.layers()) {
        if (!layer.marker && layer.stored.companions.empty()) continue;
        if (const Cause cause = objection(layer))
            return {std::move(loader), false,
                    fmt::format("layer {}: {}", shortened(layer.name, 200), shortened(*cause, 300))};
    }
    return {std::move(loader)};
}

std::string node_for(const Subject& subject) {
    const Family* family = subject.detected.family;
    if (family == nullptr) return "";

    switch (family->kind) {
        case ModelKind::TextEncoder: return "Load CLIP (models/text_encoders)";
        case ModelKind::Vae: return "Load VAE (models/vae)";
        case ModelKind::DiffusionModel:
        case ModelKind::Any: break;
    }
    const bool all_in_one = std::ranges::any_of(subject.checkpoint.layers(), is_bundled_vae, &Layer::name);
    return all_in_one ? "Load Checkpoint (models/checkpoints)" : "Load Diffusion Model (models/diffusion_models)";
}

}  // namespace

std::string CheckReport::version_text() const {
    const ComfyVersion version = compatibility.version;
    const bool faulty = count(Severity::Error) > 0;
    if (version == ComfyVersion()) return faulty ? "no version loads it as it is" : "any version";

    std::string text = version.text();
    if (version != kUnreleased) text += " or later";
    if (faulty) text += ", once the errors are mended";
    return text;
}

Compatibility compatibility_of(const Subject& subject) {
    const Checkpoint& checkpoint = subject.checkpoint;
    Compatibility result;
    result.node = node_for(subject);
    for (const Layer& layer : checkpoint.layers()) {
        const Format* format = layer.layout.format;
        if (format == nullptr || format->dense()) continue;
        if (std::ranges::find(result.formats, format) == result.formats.end()) result.formats.push_back(format);
        result.version = std::max(result.version, version_for(layer, *format));
    }
    result.loaders = {verdict_of(checkpoint, "ai-toolkit", against_ai_toolkit),
                      verdict_of(checkpoint, "ComfyUI-VibeVoice", against_vibevoice)};
    return result;
}

}  // namespace ql
