#pragma once

#include "core/base/json_fields.h"
#include "core/base/regex.h"
#include "core/family/kind.h"
#include "core/family/name_map.h"
#include "core/family/tensor_list.h"
#include "core/formats/format.h"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ql {

constexpr int kFamilyVersion = 1;

/// One way to recognise a family: all of `keys` and none of `without` under one prefix.
struct Signature {
    std::vector<std::string> keys;
    std::vector<std::string> without;
    std::map<std::string, std::uint64_t> rows;  ///< The first side of some of the keys.
};

/// A size or a kind of model within a family, with facts of its own.
struct Variant {
    std::string title;
    Signature signature;
    ComfyVersion since;
    std::string tokenizer;
    std::vector<std::string> needs;  ///< Tensors or blocks besides the family's.
};

/// A replacement of plain text in tensor names.
struct Respelling {
    std::string from;
    std::string to;
};

/// A layer that is others stacked along their rows, as "qkv" is "q", "k" and "v".
struct Fusion {
    std::string fused;
    std::vector<std::string> parts;
};

/// A buffer of rotary frequencies, base ^ (-i / count), that ComfyUI loads and diffusers computes.
struct Frequencies {
    std::string name;
    std::uint64_t count = 0;
    std::uint64_t base = 0;
    std::string count_setting;  ///< These two fields of config.json may say otherwise.
    std::string base_setting;
};

/// What ComfyUI-GGUF knows of a family.
struct GgufFacts {
    std::string label;  ///< Empty if its loader has none for it.
    std::vector<Regex>
        undecoded;  ///< Layers with four axes that are no plain convolutions, so that it does not decode them.
    /// Tensors whose shape ggml's tools spoil: convolutions with five axes, parameters of three that start with 1, and
    /// linears that are stored as convolutions.
    std::vector<Regex> five_axes;
    std::vector<Regex> three_axes;
    std::vector<Regex> two_axes;
};

/// The facts about one architecture and how ComfyUI loads it, from a file in resources/families. They hold whatever
/// the user chooses; choices are in a Recipe. docs/families.md describes each field.
struct Family {
    std::string name;
    std::string title;
    ModelKind kind = ModelKind::DiffusionModel;
    ComfyVersion since;
    std::string node;  ///< Empty if no stock node loads it.
    std::string folder;
    std::vector<std::string> other_loaders;  ///< Programs besides ComfyUI that were written for it.

    int order = 0;  ///< Families are tested from the lowest, as ComfyUI tests them.
    std::vector<Signature> detect;
    std::vector<Signature> detect_diffusers;  ///< The same model under the key names of diffusers,
    bool converts_diffusers = false;          ///< which ComfyUI may rename by itself.
    std::vector<std::string> prefixes{""};    ///< Those that its loader takes, unless that is the diffusion loader.
    std::vector<Respelling> misplaced;        ///< Starts of names that `detect` takes and ComfyUI does not.
    std::vector<std::string> bundled_under;   ///< Its prefixes in an all-in-one checkpoint.
    std::string component;                    ///< Its short name as a part of a pipeline,
    std::string component_folder;             ///< and its folder there.

    std::vector<Variant> variants;
    bool fixed_sizes = false;  ///< ComfyUI builds only the variants that give their rows.
    std::vector<TensorGroup> tensors;
    std::vector<Respelling> spellings;  ///< What ComfyUI renames before it looks for `tensors`.
    std::string tokenizer;              ///< The tensor that must hold it.

    std::vector<Regex> never_pack;      ///< ComfyUI reads the model's size from the shapes of these layers,
    std::string size_metadata;          ///< unless the file has this entry.
    std::vector<Regex> never_quantize;  ///< ComfyUI builds or renames these layers without their markers.
    std::string required_metadata;
    bool reads_markers = true;
    bool reads_header_markers = true;
    ComfyVersion markers_since;
    bool reads_lm_head_marker = false;
    GgufFacts gguf;

    std::vector<std::string> embeddings;  ///< The ends of the names of layers that are Embeddings, not Linears.
    std::vector<Fusion> fusions;

    std::vector<NameGroup> diffusers_names;
    std::string diffusers_key;  ///< Shows those names, in a family whose `detect` takes them too.
    Frequencies frequencies;
    std::vector<NameGroup> adapter_names;    ///< Further spellings, which only adapters use.
    std::vector<std::string> adapter_roots;  ///< Starts of names that adapters leave out.

    /// The name as ComfyUI's model has it, after `spellings`.
    std::string respelt(std::string key) const;
    /// Whether `tensors` says all that the model must have, and not only what its blocks share.
    bool is_listed() const;
};

Family parse_family(std::string_view text);
/// Adds the facts that a recipe may also state in place: order, detect, never_pack and never_quantize.
void read_basic_facts(JsonFields& fields, Family& family);

}  // namespace ql
