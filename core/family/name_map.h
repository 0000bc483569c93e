// Between the names that diffusers gives a model's tensors, and those that ComfyUI loads.
#pragma once

#include "core/base/json_fields.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ql {

/// What becomes of a tensor besides its name.
enum class Rearrangement : std::uint8_t {
    None,
    SwapHalves,     ///< Of its rows.
    Flatten,        ///< The same bytes as a vector,
    AsConvolution,  ///< as a matrix with two more sides of 1,
    AsChannels,     ///< or as a vector between sides of 1.
    Drop,
};

/// Some names under a pair of prefixes, as a family's file has them. docs/families.md describes each field.
struct NameGroup {
    std::string as_in;  ///< A family whose groups stand here instead.
    std::vector<std::string> diffusers_prefixes;
    std::vector<std::string> comfyui_prefixes;
    std::vector<std::pair<std::string, std::vector<std::string>>> names;  ///< ComfyUI's, and the parts that it stacks.
    std::vector<std::string> unless;
    Rearrangement rearrangement = Rearrangement::None;
    std::vector<std::uint64_t> shares{};
};

std::vector<NameGroup> read_name_groups(JsonFields& fields, const char* key);

/// One tensor of ComfyUI's, and those of diffusers that it is made of.
struct Mapping {
    std::string comfyui;
    std::vector<std::string> parts;
    Rearrangement rearrangement = Rearrangement::None;
    std::vector<std::uint64_t> shares{};  ///< The parts' numbers of rows, relative to each other.
};

class NameMap {
public:
    /// Whether the model has a tensor of this key.
    using HasKey = std::function<bool(const std::string&)>;

    NameMap(std::span<const NameGroup> groups, HasKey has_key);

    /// By the first rule that has the key among its parts.
    std::optional<Mapping> from_diffusers(std::string_view key) const;
    /// Every way in which diffusers spells the key.
    std::vector<Mapping> from_comfyui(std::string_view key) const;
    /// The names on the side of diffusers, with "#" for the numbers of blocks.
    std::vector<std::string> diffusers_patterns() const;

private:
    /// A Mapping with "#" for the numbers of blocks, and perhaps without the ending ".weight" or ".bias".
    struct Rule {
        Mapping pattern;
        std::vector<std::string> unless;
    };
    struct Entry {
        std::size_t rule;
        std::string pattern;
    };
    /// By the name with all its numbers as "#".
    using Index = std::unordered_map<std::string, std::vector<Entry>>;

    void add(const NameGroup& group);
    void add(Rule rule);
    std::vector<Mapping> matches(const Index& index, std::string_view key) const;

    HasKey has_key_;
    std::vector<Rule> rules_;
    Index by_diffusers_;
    Index by_comfyui_;
};

}  // namespace ql
