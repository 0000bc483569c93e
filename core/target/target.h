#pragma once

#include "core/check/check.h"
#include "core/source/head_order.h"

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ql {

/// A tensor of the output that holds one part of an encoded layer.
struct NamedPart {
    Part part;
    Tensor tensor;          ///< Without data, under the name that the layer has in the source.
    bool swizzled = false;  ///< For block scales: in the tiles of swizzle.h rather than row by row.
};

struct LayerMarker {
    std::string layer;
    std::string text;
};

/// A layer as it goes into a new file with its weight's bytes untouched.
struct Carried {
    std::vector<Tensor> tensors;  ///< Without the marker.
    std::optional<std::string> marker{};
    std::vector<std::string> changes{};
    bool needs_legacy_flag = false;
};

/// Where a conversion goes: a container, and the conventions of the program that will load it.
/// A plan asks its target about everything that is not arithmetic or the user's choice.
class Target {
public:
    Target() = default;
    Target(const Target&) = delete;
    Target& operator=(const Target&) = delete;
    virtual ~Target() = default;

    // What it can carry. An objection is a clause that gives the reason.

    virtual std::optional<std::string> objection_to(const Layer& layer, const Format& format) const = 0;
    /// Against keeping the layer's bytes as they are.
    virtual std::optional<std::string> objection_to_copy(const Layer& layer) const = 0;
    /// The dense format that it needs for a layer which would be kept, or be cast to `cast`. Null to let that stand.
    virtual const Format* dense_format_for(const Layer& /*layer*/, const Format* /*cast*/) const { return nullptr; }
    /// Throws if its loader has no use for the model, or for that metadata.
    virtual void require_loadable(const Metadata& /*metadata*/) const {}
    virtual std::vector<std::string> warnings() const { return {}; }

    // How it names things.

    virtual std::string name_of(std::string layer) const { return layer; }
    /// Unset if the layer's rows stay in their order.
    virtual HeadOrder row_order_of(const Layer& /*layer*/) const { return {}; }
    /// The tensors of a layer that is kept.
    virtual Carried carry(const Checkpoint& source, const Layer& layer) const = 0;
    /// The tensors of a layer that is written in `format`.
    virtual std::vector<NamedPart> parts(const Layer& layer, const Format& format, const Encoding& encoding) const = 0;
    /// The tensor that keeps such a layer's inputs from being clipped, if its loader would clip them.
    virtual std::optional<Tensor> input_scale(const Layer& /*layer*/, const Format& /*format*/,
                                              float /*input_peak*/) const {
        return std::nullopt;
    }
    /// The text that declares such a layer, if one is needed.
    virtual std::optional<std::string> marker(const Layer& layer, const Format& format,
                                              const Encoding& encoding) const = 0;
    virtual Tensor marker_tensor(const LayerMarker& marker) const = 0;
    /// Replaces the list of markers in the metadata.
    virtual void list_markers(std::span<const LayerMarker> markers, Metadata& metadata) const = 0;
    /// Adds the metadata that its loader needs, and drops what only the source's loader did.
    virtual void describe(const Checkpoint& /*source*/, Metadata& /*metadata*/) const {}

    // The file.

    /// With the dot.
    virtual std::string_view extension() const = 0;
    virtual bool is_gguf() const { return false; }
    /// Throws for a name that promises another kind of file.
    virtual void require_name(const Path& path) const = 0;
    virtual std::optional<std::string> warning_about_name(const Path& path) const = 0;
    virtual FileMap lay_out(std::span<const Tensor> tensors, const Metadata& metadata) const = 0;
    /// What a reader would learn of the file besides its tensors and that metadata.
    virtual Storage storage_for(const Metadata& /*metadata*/) const { return {}; }
    /// What its loader would need for the planned file, and have against it.
    virtual CheckReport review(const Checkpoint& planned) const = 0;
};

/// A safetensors file as stock ComfyUI loads it.
const Target& comfyui_target();

}  // namespace ql
