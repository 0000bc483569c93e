#include "core/request/source.h"

#include "core/base/error.h"
#include "core/base/spelling.h"
#include "core/family/known_families.h"
#include "core/source/adapters.h"
#include "core/source/all_in_one.h"
#include "core/source/comfyui_names.h"
#include "core/source/gguf_view.h"
#include "core/source/pipeline.h"

#include <charconv>
#include <cmath>
#include <vector>

namespace ql {
namespace {

/// Takes a colon and a number off the end of the text, if it ends so. The number may have a decimal comma, or be a
/// percentage.
std::optional<double> take_strength(std::string_view& text) {
    static const Regex number(R"(^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?$)");
    const std::size_t colon = text.rfind(':');
    if (colon == std::string_view::npos || !number.found_in(text.substr(colon + 1))) return std::nullopt;

    const std::string digits = replace_all(replace_all(text.substr(colon + 1), ",", "."), "+", "");
    double strength = 0;
    const std::errc problem = std::from_chars(digits.data(), digits.data() + digits.size(), strength).ec;
    if (digits.ends_with('%')) strength /= 100;
    if (problem != std::errc() || std::abs(strength) > AdapterChoice::kMostStrength)
        fail(ErrorCode::Usage, "the strength in '{}' is out of range; give one from -100 to 100, such as 0.8", text);
    text = text.substr(0, colon);
    return strength;
}

/// Many pipelines also come as one file. A conversion of one of their folders lands in the same place, and is not that.
bool holds_own_model(const Path& pipeline) {
    static const Regex conversion("^(transformer|unet|vae|text_encoder)_");
    const std::optional<Path> file = only_safetensors_in(pipeline);
    return file && !conversion.found_in(to_text(file->filename()));
}

CheckpointPtr open_part(const Source& source) {
    // People name either the pipeline or the component's own folder.
    const Family* family = source.component_family();
    const bool has_component = family != nullptr && os::state_of(source.path / to_path(family->component_folder));
    const Path path = has_component ? source.path / to_path(family->component_folder) : source.path;

    const ReadOptions options{source.state_dict};
    const PartName part = source.part.empty() ? PartName() : PartName::parse(source.part);
    if (is_pipeline(path) && (!source.part.empty() || !holds_own_model(path)))
        return open_pipeline_part(path, part, options);
    const CheckpointPtr whole = Checkpoint::open(path, options);
    return source.part.empty() ? whole : part_of(whole, part);
}

}  // namespace

std::string_view naming_name(Naming naming) { return naming == Naming::Source ? "source" : "comfyui"; }

Naming naming_named(std::string_view name) {
    const std::vector<std::string> names{"source", "comfyui"};
    return static_cast<Naming>(choice_named(name, names, "a choice of names"));
}

AdapterChoice AdapterChoice::parse(std::string_view text) {
    const std::optional<double> last = take_strength(text);
    const std::optional<double> first = take_strength(text);
    if (text.empty()) fail(ErrorCode::Usage, "an adapter needs a file, as in style.safetensors:0.8");
    if (first) return {to_path(text), *first, last};
    return {to_path(text), last.value_or(1)};
}

std::string AdapterChoice::text() const {
    // Both numbers are always there, so that a file whose name ends in one is read back rightly.
    return fmt::format("{}:{}:{}", to_text(path), strength, encoder_strength.value_or(strength));
}

std::string Source::title() const {
    const std::string name = to_text(last_name(path));
    std::vector<std::string> choices{component, state_dict, part};
    std::erase(choices, "");
    return choices.empty() ? name : fmt::format("{} ({})", name, join(choices, ", "));
}

const Family* Source::component_family() const {
    if (component.empty()) return nullptr;

    std::vector<const Family*> families;
    std::vector<std::string> components;
    for (const Family& family : known_families()) {
        if (family.component.empty()) continue;
        families.push_back(&family);
        components.push_back(family.component);
    }
    return families[choice_named(component, components, "a component of a pipeline")];
}

Source Source::with_choice(const Remedy& remedy) const {
    Source chosen = *this;
    if (remedy.kind == RemedyKind::ChooseStateDict) chosen.state_dict = remedy.layers.front();
    if (remedy.kind == RemedyKind::ChoosePart) chosen.part = remedy.layers.front();
    return chosen;
}

CheckpointPtr Source::open(const JobContext& context) const {
    CheckpointPtr model = open_part(*this);
    if (naming() == Naming::ComfyUi) model = with_comfyui_names(model);
    else if (!names) model = as_gguf_loader_reads(model);
    return with_adapters(model, adapters, context);
}

Path last_name(const Path& path) { return (path.has_filename() ? path : path.parent_path()).filename(); }

CheckpointPtr with_adapters(CheckpointPtr model, std::span<const AdapterChoice> adapters, const JobContext& context) {
    for (const AdapterChoice& adapter : adapters) {
        const double encoder_strength = adapter.encoder_strength.value_or(adapter.strength);
        model = with_adapter(model, {Checkpoint::open(adapter.path), adapter.strength, encoder_strength}, context);
    }
    return model;
}

std::vector<std::string> part_choices(const CheckpointPtr& checkpoint) {
    const Path& pipeline = checkpoint->lineage().pipeline;
    std::vector<std::string> choices;
    for (const PartName& part : pipeline.empty() ? parts_in(*as_stored(checkpoint)) : pipeline_parts(pipeline))
        choices.push_back(part.text());
    return choices;
}

std::vector<Source> sources_at(const std::vector<Path>& paths) {
    std::vector<Source> sources;
    for (const Path& path : paths) sources.push_back({path});
    return sources;
}

}  // namespace ql
