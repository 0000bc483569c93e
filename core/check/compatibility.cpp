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

constexpr const char* kVibeVoice = "ComfyUI-VibeVoice";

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

/// Neither loader takes a file that is incomplete, or whose layers are another tool's.
bool is_understood(const Subject& subject, std::span<const Finding> findings) {
    const auto is_doubt = [](const Finding& finding) {
        return finding.rule == "unknown-family" || finding.rule == "calibration-file" ||
               finding.rule == "missing-tensors" || finding.rule == "orphan-bias";
    };
    const auto is_foreign = [](const Layer& layer) { return layer.layout.defect != Defect::None && !layer.marker; };
    return std::ranges::none_of(findings, is_doubt) && std::ranges::none_of(subject.checkpoint.layers(), is_foreign);
}

/// The marker that a truncated file has lost may have named a format that needs a later version.
bool has_lost_a_marker(const Checkpoint& checkpoint) {
    return std::ranges::any_of(checkpoint.layers(), [](const Layer& layer) {
        const Tensor* marker = layer.stored.companion(Role::Marker);
        return marker != nullptr && marker->cut_off() && layer.layout.format == nullptr;
    });
}

std::vector<LoaderVerdict> other_loaders(const Subject& subject) {
    const Detection& detected = subject.detected;
    // ai-toolkit imports the quantized layers of diffusion models and their encoders.
    std::vector<LoaderVerdict> verdicts;
    if (traits_of(detected.kind).reads_markers)
        verdicts.push_back(verdict_of(subject.checkpoint, "ai-toolkit", against_ai_toolkit));
    if (detected.family != nullptr && std::ranges::count(detected.family->other_loaders, kVibeVoice) > 0)
        verdicts.push_back(verdict_of(subject.checkpoint, kVibeVoice, against_vibevoice));
    return verdicts;
}

}  // namespace

ComfyVersion first_version_for(const Detection& detected) {
    const Family* family = detected.family != nullptr ? detected.family : detected.diffusers_family;
    ComfyVersion version = family != nullptr ? family->since : ComfyVersion();
    for (const Variant* variant : detected.variants) version = std::max(version, variant->since);
    return version;
}

std::string CheckReport::version_text() const {
    const ComfyVersion version = compatibility.version;
    const bool faulty = count(Severity::Error) > 0;
    if (version == ComfyVersion()) {
        if (verdict() == Verdict::Unknown) return "the version is not known";
        return faulty ? "no version loads it as it is" : "any version";
    }

    std::string text = version.text();
    if (version != kUnreleased) text += " or later";
    if (faulty) text += ", once the errors are mended";
    return text;
}

Compatibility compatibility_of(const Subject& subject, std::span<const Finding> findings) {
    const Family* family = subject.detected.family;
    Compatibility result;
    result.version = first_version_for(subject.detected);
    for (const Layer& layer : subject.checkpoint.layers()) {
        const Format* format = layer.layout.format;
        if (format == nullptr || format->dense()) continue;
        if (std::ranges::find(result.formats, format) == result.formats.end()) result.formats.push_back(format);
        result.version = std::max(result.version, version_for(layer, *format));
        if (family != nullptr) result.version = std::max(result.version, family->markers_since);
    }
    if (has_lost_a_marker(subject.checkpoint)) result.version = {};
    if (is_understood(subject, findings) && !subject.checkpoint.is_gguf()) result.loaders = other_loaders(subject);
    return result;
}

}  // namespace ql
