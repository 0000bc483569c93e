#include "core/target/carry.h"

#include "core/base/error.h"
#include "core/checkpoint/names.h"
#include "core/family/known_families.h"
#include "core/formats/comfy_storage.h"
#include "core/target/dense_evidence.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace ql {
namespace {

/// A legacy flag tensor of two elements asks for full-precision products in the layers under it.
bool legacy_full_precision(const Checkpoint& source, const std::string& layer) {
    for (std::size_t end = layer.rfind('.');; end = layer.rfind('.', end - 1)) {
        const Tensor* flag = source.find_tensor(layer.substr(0, end + 1) + "scaled_fp8");
        if (flag != nullptr || end == std::string::npos || end == 0) return flag != nullptr && flag->count() == 2;
    }
}

Carried unchanged(const Layer& layer) {
    Carried carried;
    const Tensor* marker_tensor = layer.stored.companion(Role::Marker);
    const bool damaged = layer.marker && !layer.marker->damage().empty() && layer.header_name.empty();
    for (const Tensor* tensor : layer.tensors()) {
        if (tensor != marker_tensor || damaged) carried.tensors.push_back(*tensor);
    }
    if (layer.marker && !damaged) carried.marker = layer.marker->text();
    carried.needs_legacy_flag = layer.stored.legacy;
    return carried;
}

/// Gives one of a layer's tensors the name, shape and dtype under which ComfyUI reads the same bytes rightly.
void mend_tensor(Tensor& tensor, const std::string& layer, const Layout& layout, std::vector<std::string>& changes) {
    std::optional<Role> role;
    if (const auto name = split_companion(tensor.name)) role = name->role;

    if (const auto proper = role ? traits_of(*role).known_to_comfyui_as : std::nullopt) {
        changes.push_back(fmt::format("renamed {} to {}", suffix_of(*role), suffix_of(*proper)));
        tensor.name = companion_name(layer, *proper);
        role = proper;
    }

    const std::vector<PartSpec> parts = comfy_parts(*layout.format, layout.shape, layout.encoding);
    const auto wanted = std::ranges::find(parts, role, &PartSpec::role);
    if (wanted == parts.end()) return;
    const std::string_view suffix = role ? suffix_of(*role) : "weight";

    const bool scale_per_row = wanted->part == Part::RowScales && tensor.count() == layout.rows && layout.rows > 1;
    if (scale_per_row && tensor.shape != wanted->shape) {
        changes.push_back(fmt::format("reshaped {} to {}", suffix, wanted->shape.size() == 2 ? "[N,1]" : "[N]"));
        tensor.shape = wanted->shape;
    }

    // ComfyUI does not know the dtype E8M0. It also converts a weight by value, which would wreck fp8 bits kept in U8.
    const bool e8m0_scales = wanted->part == Part::BlockScales && tensor.dtype == DType::F8E8M0;
    const bool fp8_in_bytes = wanted->part == Part::Codes && tensor.dtype == DType::U8 && is_fp8(wanted->dtype);
    if (e8m0_scales || fp8_in_bytes) {
        changes.push_back(
            fmt::format("retyped {} from {} to {}", suffix, info(tensor.dtype).name, info(wanted->dtype).name));
        tensor.dtype = wanted->dtype;
    }
}

void mend_marker(Carried& carried, const Checkpoint& source, const Layer& layer, const Layout& layout) {
    const Json standard = Json::parse(comfy_marker(*layout.format, layout.encoding, DType::BF16));
    Json fields = layer.marker ? layer.marker->json() : Json::object();
    if (fields.value("format", Json()) != standard["format"]) {
        carried.changes.push_back(fmt::format("{} {}",
                                              layer.marker ? "set the marker's format to" : "added a marker for",
                                              layout.format->comfy.marker_name));
        if (layout.encoding.rotation != 0 && layer.marker && !layer.marker->has("convrot_groupsize"))
            carried.changes.emplace_back("wrote out the default rotation group 256, which 'compare' can confirm");
        fields.erase("per_row");
        for (const auto& item : standard.items()) {
            if (item.key() != "orig_dtype") fields[item.key()] = item.value();
        }
        if (layer.stored.legacy && legacy_full_precision(source, layer.name))
            fields["full_precision_matrix_mult"] = true;
    } else if (is_embedding(layer.name) && layout.encoding.rotation != 0 &&
               !(fields.contains("convrot") &&
                 (fields.contains("convrot_groupsize") || layout.encoding.rotation == kDefaultRotation))) {
        carried.changes.emplace_back("moved the rotation out of 'params', which embeddings ignore");
        fields.update(standard);
    } else {
        return;
    }
    carried.marker = python_dumps(fields);
}

Carried only_weight(const Layer& layer, std::string change) {
    return {{*layer.stored.weight}, std::nullopt, {std::move(change)}};
}

/// Of two markers in dispute, the one that the assumption picks out; else a new one.
Marker assumed_marker(const Checkpoint& source, const Layer& layer, const Pin& assume) {
    std::vector<const Marker*> fitting;
    for (const Marker* marker : {layer.marker.get(), layer.overridden_marker.get()}) {
        const Layout layout = layer.disputed() ? recognise(layer.stored, marker) : Layout();
        if (layout.format == assume.format && (assume.group_size == 0 || assume.group_size == layout.encoding.rotation))
            fitting.push_back(marker);
    }
    if (fitting.size() > 1) {
        fail_with({{.kind = RemedyKind::RepairAssuming,
                    .format = fmt::format("{}:256", assume.format->name),
                    .file = source.name()}},
                  ErrorCode::Refused,
                  "{}: the markers of {} disagree about the rotation group; give it too, as in {}:256", source.name(),
                  layer.name, assume.format->name);
    }
    if (!fitting.empty()) return *fitting.front();
    const std::string standard = comfy_marker(
        *assume.format, assume.format->encoding_with(assumed_group(layer, assume), ScaleMode::Standard), DType::BF16);
    if (!layer.marker || !layer.marker->is_true("full_precision_matrix_mult")) return Marker(standard);
    Json fields = Json::parse(standard);
    fields["full_precision_matrix_mult"] = true;
    return Marker(python_dumps(fields));
}

Carried declare(const Checkpoint& source, const Layer& layer, const Pin& assume) {
    const Marker marker = assumed_marker(source, layer, assume);
    const Layout layout = recognise(layer.stored, &marker);
    if (layout.format != assume.format) {
        fail(ErrorCode::Refused,
             "{}: layer {} cannot be {}: {}; assume another format, or another group as in int8-convrot:64",
             source.name(), layer.name, assume.format->name,
             layout.problem.empty() ? "its tensors are those of " + layout.name : layout.problem);
    }
    Carried carried{unchanged(layer).tensors,
                    marker.text(),
                    {"declared as " + Pin{layout.format, layout.encoding.rotation}.text()}};
    for (Tensor& tensor : carried.tensors) mend_tensor(tensor, layer.name, layout, carried.changes);
    return carried;
}

}  // namespace

std::uint32_t assumed_group(const Layer& layer, const Pin& assume) {
    if (assume.group_size != 0) return assume.group_size;
    const std::uint64_t marked = layer.marker ? layer.marker->number("convrot_groupsize").value_or(0) : 0;
    return is_rotation_group(marked) ? static_cast<std::uint32_t>(marked) : kDefaultRotation;
}

bool is_uncertain(const Layer& layer) {
    const Layout& layout = layer.layout;
    return layout.defect == Defect::Ambiguous || layout.defect == Defect::StrayRotation || !layout.assumption.empty();
}

Carried carry_for_comfyui(const Checkpoint& source, const Layer& layer, const Pin& assume) {
    const Layout& layout = layer.layout;
    if (layout.defect == Defect::StaleMarker && layer.marker && source.missing_bytes() == 0 &&
        !doubt_about_dense(layer)) {
        return only_weight(layer, "removed the marks of quantization from a dense weight");
    }
    const bool legacy_dense =
        layer.stored.legacy && layout.defect == Defect::None && is_wide_float(layer.stored.weight->dtype);
    if (legacy_dense && layer.stored.scale()->count() == 1 && layer.stored.scale()->read_float() == 1) {
        return only_weight(layer, "removed a scale of 1 from a dense weight");
    }
    if (is_uncertain(layer) && assume.format != nullptr) return declare(source, layer, assume);
    Carried carried = unchanged(layer);
    if (is_uncertain(layer) || layout.format == nullptr || layout.format->dense()) return carried;
    carried.needs_legacy_flag = false;
    for (Tensor& tensor : carried.tensors) mend_tensor(tensor, layer.name, layout, carried.changes);
    mend_marker(carried, source, layer, layout);
    return carried;
}

}  // namespace ql
