// Rules about the model in a file: whether ComfyUI finds it, and finds it whole.

#include "core/check/rules.h"
#include "core/checkpoint/names.h"

#include <algorithm>

namespace ql {
namespace {

Cause stray_model_key(const Subject& subject, Names& layers) {
    const Family* family = subject.detected.family;
    if (family == nullptr || family->kind != ModelKind::DiffusionModel || !subject.detected.scope.prefix.empty())
        return std::nullopt;
    for (const Layer& layer : subject.checkpoint.layers()) {
        if (layer.name.starts_with(subject.comfy_prefix)) layers.push_back(layer.name);
    }
    if (layers.empty()) return std::nullopt;
    return fmt::format("The model's keys have no prefix, but {} starts with '{}'", list_some(layers, 2),
                       subject.comfy_prefix);
}

Cause missing_config(const Subject& subject, Names& /*layers*/) {
    const Family* family = subject.detected.family;
    if (family == nullptr || family->required_metadata.empty()) return std::nullopt;
    if (subject.checkpoint.metadata().contains(family->required_metadata)) return std::nullopt;
    return fmt::format("This {} model has no '{}' in its metadata", family->title, family->required_metadata);
}

Cause wrapper_names(const Subject& subject, Names& /*layers*/) {
    for (const Layer& layer : subject.checkpoint.layers()) {
        if (without_wrappers(layer.name) == layer.name) continue;
        return fmt::format("Names such as {} were saved from inside torch.compile or a trainer's wrapper",
                           shortened(layer.name, 200));
    }
    return std::nullopt;
}

Cause wrong_prefix(const Subject& subject, Names& /*layers*/) {
    if (subject.detected.misplaced.empty() || !subject.is_mostly_the_model()) return std::nullopt;
    const Respelling& start = subject.detected.misplaced.front();
    if (without_wrappers(start.from) == start.to) return std::nullopt;
    const std::string wanted = start.to.empty() ? "no prefix" : fmt::format("'{}'", start.to);
    return fmt::format("The names of this {} model start with '{}', where its loader looks for {}",
                       subject.detected.title(), shortened(start.from, 200), wanted);
}

Cause foreign_names(const Subject& subject, Names& /*layers*/) {
    const Family* family = subject.detected.diffusers_family;
    if (family == nullptr || family->converts_diffusers) return std::nullopt;
    return fmt::format("This is {} with the key names of diffusers", family->title);
}

Cause demo_model(const Subject& subject, Names& /*layers*/) {
    const Metadata& metadata = subject.checkpoint.metadata();
    const auto description = metadata.find("description");
    if (description == metadata.end() || description->second != kDemoDescription) return std::nullopt;
    return "This is the demo of Quantlens, with random weights in a few layers";
}

Cause missing_tensors(const Subject& subject, Names& layers) {
    if (demo_model(subject, layers)) return std::nullopt;
    if (!subject.is_mostly_the_model() || subject.checkpoint.is_lone_shard()) return std::nullopt;
    // A model of a size that ComfyUI lacks may be of another design too, so then only its own blocks count.
    const Inventory& inventory = subject.inventory;
    const Names& missing = subject.has_known_size() ? inventory.missing : inventory.missing_beside_siblings;
    if (missing.empty()) return std::nullopt;

    for (const std::string& name : missing) layers.push_back(subject.detected.scope.prefix + name);
    return fmt::format("This {} model lacks {}", subject.detected.title(), list_some(layers));
}

/// Writers leave out an output layer's weight where it is the same tensor as the token embedding, and StyleGAN's
/// activations have a bias of their own.
bool may_lack_weight(std::string_view module) {
    static const Regex activation(R"((^|\.)(act|activate|activation|act_fn|noise)\d*$)");
    static const Regex output(R"((^|\.)(decoder|lm_head|vocab_projector|predictions|output|head)$)");
    return activation.found_in(module) || (!block_name(module) && output.found_in(module));
}

Cause orphan_bias(const Subject& subject, Names& layers) {
    // A family's list says it better, and an adapter may change a bias alone.
    const bool listed = subject.detected.family != nullptr && !subject.inventory.missing.empty();
    if (listed || subject.adapter || subject.checkpoint.is_lone_shard()) return std::nullopt;

    const std::vector<Layer>& all = subject.checkpoint.layers();
    for (std::size_t i = 0; i < all.size(); ++i) {
        const std::string& name = all[i].name;
        if (!name.ends_with(".bias") || all[i].layout.shape.size() != 1) continue;
        const std::string_view prefix = prefix_of(name);
        if (subject.checkpoint.find_layer(fmt::format("{}weight", prefix)) != nullptr) continue;

        // Some weights have another name, such as weight_v or gamma. Layers are in order, so they lie next to it.
        const bool has_sibling = (i > 0 && all[i - 1].name.starts_with(prefix)) ||
                                 (i + 1 < all.size() && all[i + 1].name.starts_with(prefix));
        if (!has_sibling && !may_lack_weight(module_of(name))) layers.push_back(name);
    }
    if (layers.empty()) return std::nullopt;
    return fmt::format("The file has {} without a weight", list_some(layers));
}

Cause missing_tokenizer(const Subject& subject, Names& /*layers*/) {
    if (!subject.lacks_tokenizer() || !subject.is_mostly_the_model()) return std::nullopt;
    const std::string variant = subject.detected.variant_title();
    return fmt::format("This {} encoder has no '{}' tensor, in which ComfyUI wants its tokenizer",
                       variant.empty() ? subject.detected.title() : variant, subject.detected.tokenizer());
}

Cause incomplete_part(const Subject& subject, Names& layers) {
    Names titles;
    for (const PartFacts& part : subject.parts) {
        if (!part.missing.empty()) titles.push_back(part.title);
        layers.insert(layers.end(), part.missing.begin(), part.missing.end());
    }
    if (titles.empty()) return std::nullopt;
    return fmt::format("In {}, this checkpoint lacks {}", list_some(titles), list_some(layers));
}

Cause unlisted_part(const Subject& subject, Names& /*layers*/) {
    Names titles;
    for (const PartFacts& part : subject.parts) {
        if (!part.is_listed) titles.push_back(part.title);
    }
    if (titles.empty()) return std::nullopt;
    return fmt::format("The checkpoint also holds {}", list_some(titles));
}

Cause broken_adapter(const Subject& subject, Names& layers) {
    if (!subject.adapter || subject.adapter->broken_targets.empty()) return std::nullopt;
    layers = subject.adapter->broken_targets;
    return fmt::format("The adapter's factors for {} are incomplete, or differ in rank", list_some(layers, 2));
}

Cause unused_tensors(const Subject& subject, Names& layers) {
    const Family* family = subject.detected.family;
    if (family == nullptr || !family->is_listed() || !subject.has_known_size()) return std::nullopt;
    if (demo_model(subject, layers)) return std::nullopt;
    for (const std::string& name : subject.inventory.unused) {
        const std::string key = subject.detected.scope.prefix + name;
        const Layer* layer = subject.checkpoint.find_layer(key);
        layers.push_back(layer != nullptr ? layer->name : key);
    }
    if (layers.empty()) return std::nullopt;
    return fmt::format("The {} that Quantlens knows has no place for {}", family->title, list_some(layers));
}

Cause calibration_file(const Subject& subject, Names& /*layers*/) {
    if (!subject.checkpoint.is_calibration()) return std::nullopt;
    return "This is a calibration, and not a model";
}

Cause unknown_family(const Subject& subject, Names& /*layers*/) {
    if (subject.checkpoint.is_calibration()) return std::nullopt;
    const Detection& detected = subject.detected;
    if (detected.family == nullptr && detected.diffusers_family == nullptr) return "The model family is not recognised";
    if (subject.is_mostly_the_model()) return std::nullopt;
    return fmt::format("The model family is not recognised, but for a {} under '{}'", detected.title(),
                       shortened(detected.scope.prefix, 200));
}

Cause unknown_size(const Subject& subject, Names& /*layers*/) {
    if (subject.has_known_size()) return std::nullopt;
    return fmt::format("This {} model has none of the sizes that ComfyUI is known to build", subject.detected.title());
}

Cause unknown_targets(const Subject& subject, Names& /*layers*/) {
    if (!subject.adapter) return std::nullopt;
    const AdapterFacts& adapter = *subject.adapter;
    if (adapter.doubtful_targets == 0 && !adapter.fits.empty()) return std::nullopt;
    if (adapter.fits.empty()) return "The adapter's layer names match no family that Quantlens knows";
    return fmt::format("The adapter names {} in a way that ComfyUI reads for some families only",
                       counted(adapter.doubtful_targets, "layer"));
}

Cause unread_keys(const Subject& subject, Names& layers) {
    if (!subject.adapter || subject.adapter->unread_keys.empty()) return std::nullopt;
    layers = subject.adapter->unread_keys;
    return fmt::format("The adapter has keys that ComfyUI is not known to read: {}", list_some(layers, 2));
}

Cause no_stock_node(const Subject& subject, Names& /*layers*/) {
    const Family* family = subject.detected.family;
    if (family == nullptr || (!family->node.empty() && family->since != kUnreleased)) return std::nullopt;
    return fmt::format("No release of ComfyUI is known to have a node for this model ({})", family->title);
}

Cause not_listed(const Subject& subject, Names& /*layers*/) {
    const Family* renamed = subject.detected.diffusers_family;
    if (renamed != nullptr && renamed->converts_diffusers)
        return fmt::format("This is {} with the key names of diffusers, which ComfyUI renames", renamed->title);

    const Family* family = subject.detected.family;
    if (family == nullptr || family->node.empty() || family->is_listed() || subject.adapter) return std::nullopt;
    return fmt::format("The model is recognised ({})", family->title);
}

constexpr auto kModelRules = std::to_array<FileRule>({
    {{.id = "stray-model-key",
      .severity = Severity::Error,
      .symptom = "ComfyUI keeps only the keys with that prefix and says \"Could not detect model type\".",
      .advice = "Rename those keys with a recipe."},
     stray_model_key},
    {{.id = "missing-config",
      .severity = Severity::Warning,
      .symptom = "ComfyUI may build the wrong variant and report size mismatches.",
      .advice = "Convert again from the original, keeping its metadata.",
      .leaves_open = true},
     missing_config},
    {{.id = "wrapper-names",
      .severity = Severity::Error,
      .symptom = "ComfyUI cannot detect the model, or runs with layers missing.",
      .advice = "Repair takes the wrapper out of the names.",
      .repairable = true,
      .file_change = "took the wrappers out of the names"},
     wrapper_names},
    {{.id = "wrong-prefix",
      .severity = Severity::Error,
      .symptom = "ComfyUI cannot detect the model, or takes it for another.",
      .advice = "Repair renames the keys.",
      .repairable = true,
      .file_change = "gave the names the prefix that ComfyUI looks for"},
     wrong_prefix},
    {{.id = "foreign-names",
      .severity = Severity::Error,
      .symptom = "ComfyUI does not rename them for this family, so it cannot detect the model or builds another.",
      .advice = "Give it ComfyUI's names, or get the single file that is published for ComfyUI.",
      .remedies = {RemedyKind::UseComfyNames},
      .loader_specific = true},
     foreign_names},
    {{.id = "missing-tensors",
      .severity = Severity::Error,
      .symptom = "ComfyUI stops with a KeyError, or runs without those weights and renders noise.",
      .advice = "Get the whole model; a part of one, or a merge that lost layers, cannot be mended.",
      .loader_specific = true},
     missing_tensors},
    {{.id = "orphan-bias",
      .severity = Severity::Error,
      .symptom = "ComfyUI warns of missing weights, and fails or renders noise.",
      .advice = "Get the whole model."},
     orphan_bias},
    {{.id = "missing-tokenizer",
      .severity = Severity::Error,
      .symptom = "ComfyUI stops with \"invalid tokenizer\" or the like.",
      .advice = "Get the single file that is published for ComfyUI, which has it."},
     missing_tokenizer},
    {{.id = "incomplete-part",
      .severity = Severity::Error,
      .symptom = "ComfyUI loads the rest, and that part fails or gives noise.",
      .advice = "Get the whole checkpoint, or load that part from a file of its own.",
      .loader_specific = true},
     incomplete_part},
    {{.id = "broken-adapter",
      .severity = Severity::Error,
      .symptom = "ComfyUI stops with a KeyError, or leaves those layers unchanged.",
      .advice = "Download it again."},
     broken_adapter},
    {{.id = "calibration-file",
      .severity = Severity::Warning,
      .symptom = "No loader of ComfyUI has a use for it.",
      .advice = "Give it as the calibration when you convert its model.",
      .leaves_open = true},
     calibration_file},
    {{.id = "unknown-family",
      .severity = Severity::Warning,
      .symptom = "If ComfyUI does not know it either, it says \"Could not detect model type\".",
      .advice = "It may need a custom node, or a ComfyUI that is newer than this Quantlens.",
      .leaves_open = true},
     unknown_family},
    {{.id = "unknown-size",
      .severity = Severity::Warning,
      .symptom = "ComfyUI would build one of those, and report size mismatches.",
      .advice = "It may need a custom node, or a ComfyUI that is newer than this Quantlens.",
      .leaves_open = true},
     unknown_size},
    {{.id = "unread-keys",
      .severity = Severity::Warning,
      .symptom = "ComfyUI logs \"lora key not loaded\", and applies only the rest.",
      .advice = "Export it from its trainer for ComfyUI.",
      .leaves_open = true},
     unread_keys},
    {{.id = "demo-model",
      .severity = Severity::Note,
      .symptom = "It is not a whole model, so only its layers were checked.",
      .advice = "Do not try it in ComfyUI.",
      .leaves_open = true},
     demo_model},
    {{.id = "no-stock-node",
      .severity = Severity::Note,
      .symptom = "It needs a custom node or a development build.",
      .advice = "Its publisher should say which.",
      .leaves_open = true},
     no_stock_node},
    {{.id = "unknown-targets",
      .severity = Severity::Note,
      .symptom = "ComfyUI reads many such spellings, and logs \"lora key not loaded\" for the others.",
      .advice = "Look for that line in its log.",
      .leaves_open = true},
     unknown_targets},
    {{.id = "not-listed",
      .severity = Severity::Note,
      .symptom = "Quantlens has no full list of its tensors, so it cannot tell whether any are missing.",
      .advice = "If some are, ComfyUI says so in its log.",
      .leaves_open = true},
     not_listed},
    {{.id = "unlisted-part",
      .severity = Severity::Note,
      .symptom = "Quantlens has no full list of those tensors, so it cannot tell whether any are missing.",
      .advice = "If some are, ComfyUI says so in its log.",
      .leaves_open = true},
     unlisted_part},
    {{.id = "unused-tensors",
      .severity = Severity::Note,
      .symptom = "ComfyUI loads the rest, and ignores these.",
      .advice = "If they are what makes this model special, it needs a custom node or a newer ComfyUI."},
     unused_tensors},
});

}  // namespace

std::span<const FileRule> model_rules() { return kModelRules; }

}  // namespace ql
