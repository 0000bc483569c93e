#include "core/plan/assembler.h"

#include "core/checkpoint/names.h"

#include <algorithm>

namespace ql {

MarkerPlace Assembler::marker_place() const {
    const Recipe& recipe = plan_.recipe;
    const bool header_by_format = std::ranges::count(recipe.header_marker_formats, recipe.format) > 0;
    return header_by_format ? MarkerPlace::Header : recipe.markers;
}

PlannedLayer& Assembler::start_layer(const Layer& layer, Choice choice) {
    return plan_.layers.emplace_back(
        PlannedLayer{&layer, std::move(choice), plan_.target->name_of(renamed_(layer.name))});
}

/// The layer is renamed once, so that its weight, scales, marker and header entry cannot part ways.
void Assembler::add_tensor(PlannedLayer& planned, Tensor tensor) {
    tensor.name.replace(0, planned.source->name.size(), planned.output_name);
    planned.bytes += tensor.bytes();
    plan_.tensors.push_back(std::move(tensor));
}

void Assembler::add_marker(PlannedLayer& planned, const std::string& text) {
    const MarkerPlace place = marker_place();
    if (place != MarkerPlace::Header) add_tensor(planned, plan_.target->marker_tensor({planned.source->name, text}));
    if (place != MarkerPlace::Tensors) header_markers_.push_back({planned.output_name, text});
}

void Assembler::add_kept(const Layer& layer, Choice choice, const Carried& carried) {
    PlannedLayer& planned = start_layer(layer, std::move(choice));
    if (!plan_.is_verbatim && !layer.is_weight() && is_legacy_flag(layer.name)) {
        legacy_flags_.push_back(plan_.layers.size() - 1);
        return;
    }
    if (carried.tensors.empty() && !carried.changes.empty()) planned.choice.reason = carried.changes.front();
    if (carried.needs_legacy_flag) legacy_layers_.push_back(layer.name);
    for (const Tensor& tensor : carried.tensors) add_tensor(planned, tensor);
    if (carried.marker) add_marker(planned, *carried.marker);
}

void Assembler::add_changed(const Layer& layer, Choice choice) {
    PlannedLayer& planned = start_layer(layer, std::move(choice));
    const Format& format = *planned.choice.format;
    const Encoding& encoding = planned.choice.encoding;
    planned.row_order = plan_.target->row_order_of(layer);

    for (NamedPart& named : plan_.target->parts(layer, format, encoding)) {
        Tensor& tensor = named.tensor;
        if (named.part == Part::Codebook) {
            // The levels are the format's own, so they are known before any weight is read.
            tensor = float_tensor(tensor.name, tensor.shape, std::span(encoding.levels).first(tensor.count()));
        } else {
            planned.computed[named.part] = plan_.tensors.size();
        }
        if (named.swizzled) planned.swizzled = true;
        add_tensor(planned, std::move(tensor));
    }
    const CalibrationEntry* inputs = plan_.calibration ? plan_.calibration->find(layer) : nullptr;
    if (inputs != nullptr && inputs->peak) {
        if (auto scale = plan_.target->input_scale(layer, format, *inputs->peak))
            add_tensor(planned, std::move(*scale));
    }
    if (const auto marker = plan_.target->marker(layer, format, encoding)) add_marker(planned, *marker);
}

void Assembler::add_extra(const std::string& name, const std::string& text) {
    if (plan_.source->find_tensor(name) == nullptr && extras_.insert(name).second)
        plan_.tensors.push_back(text_tensor(renamed_(name), text));
}

void Assembler::finish() {
    for (const std::size_t index : legacy_flags_) {
        PlannedLayer& flag = plan_.layers[index];
        const std::string_view prefix = prefix_of(flag.source->name);
        const auto under_flag = [&](const std::string& layer) { return layer.starts_with(prefix); };
        const bool needed = std::ranges::any_of(legacy_layers_, under_flag);
        if (needed) add_tensor(flag, *flag.source->stored.weight);
        flag.choice.reason = needed ? "kept layers still need this flag" : "dropped: no layer needs this legacy flag";
    }

    if (!plan_.is_verbatim) plan_.target->list_markers(header_markers_, plan_.metadata);
    plan_.file = plan_.target->lay_out(plan_.tensors, plan_.metadata);
}

}  // namespace ql
