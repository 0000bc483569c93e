#include "core/container/safetensors.h"
#include "core/family/fp8_product.h"
#include "core/family/gguf_loader.h"
#include "core/formats/comfy_storage.h"
#include "core/target/carry.h"
#include "core/target/target.h"

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ql {
namespace {

bool needs_full_precision(const Layer& layer, const Format& format) {
    return fp8_product_obstacle(layer, format) || prefers_full_precision(layer);
}

class ComfyUiTarget final : public Target {
public:
    std::optional<std::string> objection_to(const Layer& layer, const Format& format) const override {
        if (format.dense() || format.comfy.holds_embeddings || !is_embedding(layer.name)) return std::nullopt;
        return fmt::format("ComfyUI cannot load an embedding in {}", format.name);
    }

    std::optional<std::string> objection_to_copy(const Layer& layer) const override {
        if (layer.stored.weight == nullptr || !is_in_blocks(layer.stored.weight->dtype)) return std::nullopt;
        return fmt::format("safetensors cannot hold {}", info(layer.stored.weight->dtype).name);
    }

    const Format* dense_format_for(const Layer& layer, const Format* cast) const override {
        return cast == nullptr && layer.layout.scheme == Scheme::Blocks ? &format_named("bf16") : nullptr;
    }

    Carried carry(const Checkpoint& source, const Layer& layer) const override {
        return carry_for_comfyui(source, layer);
    }

    std::vector<NamedPart> parts(const Layer& layer, const Format& format, const Encoding& encoding) const override {
        std::vector<NamedPart> named;
        for (const PartSpec& spec : comfy_parts(format, layer.layout.shape, encoding)) {
            const std::string name = spec.role ? companion_name(layer.name, *spec.role) : layer.key();
            named.push_back({.part = spec.part,
                             .tensor = {name, spec.dtype, spec.shape},
                             .swizzled = spec.part == Part::BlockScales && format.comfy.swizzled});
        }
        return named;
    }

    /// Only fp8 inputs are cast without a look at their size.
    std::optional<Tensor> input_scale(const Layer& layer, const Format& format, float input_peak) const override {
        // Other prompts give larger inputs, and room costs a float next to nothing.
        constexpr float kHeadroom = 2;
        if (format.encoding.codec != Codec::Fp8E4M3 || !format.marked() || is_embedding(layer.name) ||
            needs_full_precision(layer, format))
            return std::nullopt;
        // ComfyUI's own scale is 1, and a smaller one could clip what that does not.
        const std::array scale{std::max(input_peak / E4M3::kLargest * kHeadroom, 1.0F)};
        return float_tensor(companion_name(layer.name, Role::InputScale), {}, scale);
    }

    std::optional<std::string> marker(const Layer& layer, const Format& format,
                                      const Encoding& encoding) const override {
        if (!format.marked()) return std::nullopt;
        const Tensor* weight = layer.stored.weight;
        return comfy_marker(format, encoding, weight != nullptr ? weight->dtype : DType::BF16,
                            needs_full_precision(layer, format));
    }

    Tensor marker_tensor(const LayerMarker& marker) const override {
        return text_tensor(companion_name(marker.layer, Role::Marker), marker.text);
    }

    void list_markers(std::span<const LayerMarker> markers, Metadata& metadata) const override {
        metadata.erase(kMarkerHeaderKey);
        if (markers.empty()) return;

        std::vector<std::string> entries;
        for (const LayerMarker& marker : markers)
            entries.push_back(fmt::format("{}: {}", json_quoted(marker.layer), marker.text));
        metadata[kMarkerHeaderKey] =
            fmt::format(R"({{"format_version": "1.0", "layers": {{{}}}}})", join(entries, ", "));
    }

    void describe(const Checkpoint& source, Metadata& metadata) const override {
        if (!source.is_gguf()) return;
        for (const auto& [key, value] : *source.storage().gguf) {
            const bool is_for_loader = key == kGgufLabelKey || key == kGgufFamilyKey || key == kGgufOldLabelKey ||
                                       key.starts_with("tokenizer.");
            if (is_for_loader || !value.is_text()) metadata.erase(key);
        }
    }

    std::string_view extension() const override { return safetensors_container().extensions.front(); }

    void require_name(const Path& path) const override {
        if (!has_extension(path, ".gguf")) return;
        fail(ErrorCode::Usage,
             "{} would be a safetensors file, which no GGUF loader reads; end its name in .safetensors, or choose a "
             "GGUF format such as q8_0",
             to_text(path));
    }

    std::optional<std::string> warning_about_name(const Path& path) const override {
        if (safetensors_container().has_extension(path)) return std::nullopt;
        return fmt::format("ComfyUI will not load {} until its name ends in .safetensors or .sft",
                           to_text(path.filename()));
    }

    FileMap lay_out(std::span<const Tensor> tensors, const Metadata& metadata) const override {
        return lay_out_safetensors(tensors, metadata);
    }

    CheckReport review(const Checkpoint& planned) const override { return check_headers(planned); }
};

}  // namespace

const Target& comfyui_target() {
    static const ComfyUiTarget target;
    return target;
}

}  // namespace ql
