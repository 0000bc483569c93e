#pragma once

#include "core/base/json_fields.h"
#include "core/base/regex.h"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ql {

constexpr int kFamilyVersion = 1;

enum class ModelKind : std::uint8_t { DiffusionModel, TextEncoder, Vae, Any };

std::string_view kind_name(ModelKind kind);

/// One way to recognise a family: all of `keys` and none of `without` under one prefix.
struct Signature {
    std::vector<std::string> keys;
    std::vector<std::string> without;
    std::map<std::string, std::uint64_t> rows;  ///< The first side of some of the keys.
};

/// A layer that is others stacked along their rows, as "qkv" is "q", "k" and "v".
struct Fusion {
    std::string fused;
    std::vector<std::string> parts;
};

/// The facts about one architecture and how ComfyUI loads it, from a file in resources/families. They hold whatever
/// the user chooses; choices are in a Recipe. docs/recipes.md describes each field.
struct Family {
    std::string name;
    std::string title;
    ModelKind kind = ModelKind::DiffusionModel;

    int order = 0;  ///< Families are tested from the lowest, as ComfyUI tests them.
    std::vector<Signature> detect;
    std::vector<Signature> detect_diffusers;  ///< The same model under the key names of diffusers.
    std::vector<std::string> hints;           ///< Keys that show the family to the checks alone.
    std::vector<std::string> bundled_under;   ///< Its prefixes in an all-in-one checkpoint.
    std::string component;                    ///< Its short name as a part of a pipeline,
    std::string component_folder;             ///< and its folder there.

    std::vector<Regex> never_pack;      ///< ComfyUI reads the model's size from the shapes of these layers,
    std::string size_metadata;          ///< unless the file has this entry.
    std::vector<Regex> never_quantize;  ///< ComfyUI builds or renames these layers without their markers.
    std::string required_metadata;
    bool reads_markers = true;
    bool reads_lm_head_marker = false;

    std::vector<std::string> embeddings;  ///< The ends of the names of layers that are Embeddings, not Linears.
    std::vector<Fusion> fusions;
};

Family parse_family(std::string_view text);
/// Adds the facts that a recipe may also state in place: order, detect, never_pack and never_quantize.
void read_basic_facts(JsonFields& fields, Family& family);

}  // namespace ql
