#pragma once

#include "core/base/json.h"
#include "core/base/regex.h"
#include "core/family/family.h"
#include "core/formats/format.h"

namespace ql {

constexpr int kRecipeVersion = 1;

enum class MarkerPlace : std::uint8_t { Tensors, Header, Both };
std::string_view marker_place_name(MarkerPlace place);
MarkerPlace marker_place_named(std::string_view name);

/// The first rule that applies to a layer decides.
struct Rule {
    Regex pattern;
    bool keep = false;
    const Format* format = nullptr;  ///< Null for the conversion's own.
    std::uint32_t group_size = 0;
    std::string reason{};
    bool embedding = false;  ///< Store as an int8 embedding, whatever the format.
    // Conditions besides the pattern.
    std::vector<const Format*> when{};
    std::uint64_t min_rows = 0;
    std::uint64_t min_columns = 0;
    std::uint64_t column_multiple = 1;
    bool tall = false;
};

/// Who made a pin. It is not saved: in a saved recipe every pin is the user's.
enum class PinOrigin : std::uint8_t { User, Reference, Fit };

/// The choice for one layer by name, which comes before the rules.
struct Pin {
    const Format* format = nullptr;  ///< Null keeps the layer as it is.
    std::uint32_t group_size = 0;
    PinOrigin origin = PinOrigin::User;

    /// "keep", "fp8" or "int8-convrot:64".
    static Pin parse(std::string_view text);
    std::string text() const;
    bool operator==(const Pin& other) const { return format == other.format && group_size == other.group_size; }
};
using Pins = std::map<std::string, Pin>;

struct Rename {
    Regex pattern;
    std::string to;
};

/// A JSON tensor added for quantized layers that match; `name` replaces the match.
struct ExtraTensor {
    Regex pattern;
    std::string name;
    std::string text;
};

struct MetadataEntry {
    std::string text;
    bool is_json = false;
};

/// Which layers of a model to quantize, and how. docs/recipes.md describes each field.
struct Recipe {
    std::string name;
    std::string title;
    /// The family that the recipe was written for. Its facts apply besides those of the family that is detected,
    /// and a saved recipe spells them out, so that it gives the same file whatever later releases know.
    Family family;

    const Format* format = nullptr;
    ScaleMode scales = ScaleMode::Standard;
    const Format* cast_kept = nullptr;  ///< A dense format for the float tensors that no rule quantizes.
    std::vector<std::uint32_t> group_sizes{256, 64, 16};
    std::map<const Format*, const Format*> fallbacks;
    std::vector<Rule> rules;
    std::string otherwise = "no rule of the recipe selects it";
    std::vector<Regex> include;
    std::vector<Regex> exclude;

    Pins pins;

    MarkerPlace markers = MarkerPlace::Tensors;
    std::vector<const Format*> header_marker_formats;
    std::vector<Rename> renames;
    std::vector<ExtraTensor> extra_tensors;
    bool keep_metadata = true;
    std::map<std::string, MetadataEntry> metadata;

    bool has_fitted_pins() const;
};

/// `origin` names the text in messages. Unknown fields are errors, so that a typo changes nothing silently.
Recipe parse_recipe(std::string_view text, const std::string& origin);
Document recipe_document(const Recipe& recipe);
std::string recipe_text(const Recipe& recipe);

}  // namespace ql
