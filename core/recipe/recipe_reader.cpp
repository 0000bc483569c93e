#include "core/base/error.h"
#include "core/base/json_dialects.h"
#include "core/base/json_fields.h"
#include "core/base/spelling.h"
#include "core/family/known_families.h"
#include "core/recipe/recipe.h"

#include <nlohmann/json.hpp>

#include <charconv>

namespace ql {
namespace {

constexpr std::array<std::string_view, 3> kMarkerPlaces{"tensors", "header", "both"};

std::uint32_t checked_group(std::uint64_t size) {
    if (!is_rotation_group(size))
        fail(ErrorCode::Usage, "group size {} is not a power of 4 from 4 to {}", size, kMaxRotation);
    return static_cast<std::uint32_t>(size);
}

const Format& quantized_format(const std::string& name) {
    const Format& format = format_named(name);
    if (format.dense()) fail(ErrorCode::InvalidRecipe, "the fallback {} is not a quantized format", name);
    return format;
}

std::vector<const Format*> formats_in(JsonFields& fields, const char* key) {
    std::vector<const Format*> formats;
    for (const std::string& name : fields.texts(key)) formats.push_back(&format_named(name));
    return formats;
}

Rule read_rule(const Json& json, std::size_t number) {
    JsonFields fields(json, fmt::format("rule {}", number));
    Rule rule{Regex(fields.required_text("pattern"))};
    const std::string format = fields.text("format");
    rule.keep = folded(format) == "keep";
    if (!rule.keep && !format.empty()) rule.format = &format_named(format);
    if (const auto size = fields.number("group_size")) rule.group_size = checked_group(size);
    rule.reason = fields.text("reason");
    if (rule.reason.empty()) rule.reason = fmt::format("rule {} of the recipe", number);
    rule.embedding = fields.flag("embedding");
    rule.when = formats_in(fields, "when");
    rule.min_rows = fields.number("min_rows");
    rule.min_columns = fields.number("min_columns");
    rule.column_multiple = std::max<std::uint64_t>(1, fields.number("column_multiple"));
    rule.tall = fields.flag("tall");
    fields.finish();
    return rule;
}

void read_choices(JsonFields& fields, Recipe& recipe) {
    recipe.format = &format_named(fields.text("format", "int8-convrot"));
    recipe.scales = scale_mode_named(fields.text("scales", "standard"));
    if (!fields.list("group_sizes").empty()) recipe.group_sizes.clear();
    for (const Json& size : fields.list("group_sizes")) {
        if (!size.is_number_unsigned()) fail(ErrorCode::InvalidRecipe, "'group_sizes' must hold whole numbers");
        recipe.group_sizes.push_back(checked_group(size.get<std::uint64_t>()));
    }
    if (const std::string name = fields.text("cast_kept"); !name.empty()) recipe.cast_kept = &dense_format_named(name);
    for (const auto& item : fields.object("fallbacks").items()) {
        recipe.fallbacks[&quantized_format(item.key())] = &quantized_format(fields.text_in(item.value(), "fallbacks"));
    }
    for (const Json& rule : fields.list("rules")) recipe.rules.push_back(read_rule(rule, recipe.rules.size() + 1));
    recipe.otherwise = fields.text("otherwise", recipe.otherwise);
    recipe.include = fields.patterns("include");
    recipe.exclude = fields.patterns("exclude");
    for (const auto& item : fields.object("layers").items())
        recipe.pins[item.key()] = Pin::parse(fields.text_in(item.value(), "layers"));
}

void read_file_edits(JsonFields& fields, Recipe& recipe) {
    recipe.markers = marker_place_named(fields.text("markers", "tensors"));
    recipe.header_marker_formats = formats_in(fields, "header_markers_for");
    for (const Json& json : fields.list("renames")) {
        JsonFields rename(json, "an entry of 'renames'");
        recipe.renames.push_back({Regex(rename.required_text("pattern")), rename.required_text("to")});
        rename.finish();
    }
    for (const Json& json : fields.list("extra_tensors")) {
        JsonFields extra(json, "an entry of 'extra_tensors'");
        recipe.extra_tensors.push_back(
            {Regex(extra.required_text("pattern")), extra.required_text("name"), python_dumps(extra.object("json"))});
        extra.finish();
    }
    recipe.keep_metadata = fields.flag("keep_metadata", true);
    for (const auto& item : fields.object("metadata").items()) {
        if (item.key() == "_quantization_metadata")
            fail(ErrorCode::InvalidRecipe, "'metadata' may not set {}; use 'markers'", item.key());
        const bool is_json = !item.value().is_string();
        recipe.metadata[item.key()] = {is_json ? item.value().dump() : item.value().get<std::string>(), is_json};
    }
}

/// The family that the recipe names, if any, with the facts that it states in place.
Family read_recipe_family(JsonFields& fields) {
    Family family;
    if (const std::string name = fields.text("family"); !name.empty()) {
        std::vector<std::string> names;
        for (const Family& each : known_families()) names.push_back(each.name);
        family = known_families()[choice_named(name, names, "a family")];
    }
    if (fields.flag("text_encoder")) family.kind = ModelKind::TextEncoder;
    read_basic_facts(fields, family);
    return family;
}

Recipe read_recipe(const Json& json) {
    JsonFields fields(json, "the recipe");
    fields.require_version(kRecipeVersion, "recipe");
    Recipe recipe;
    recipe.name = fields.text("name", "custom");
    recipe.family = read_recipe_family(fields);
    recipe.title = fields.text("title", recipe.family.title.empty() ? recipe.name : recipe.family.title);
    read_choices(fields, recipe);
    read_file_edits(fields, recipe);
    fields.finish();
    return recipe;
}

}  // namespace

std::string_view marker_place_name(MarkerPlace place) { return kMarkerPlaces[static_cast<std::size_t>(place)]; }

MarkerPlace marker_place_named(std::string_view name) {
    const std::vector<std::string> names(kMarkerPlaces.begin(), kMarkerPlaces.end());
    return static_cast<MarkerPlace>(choice_named(name, names, "a place for markers"));
}

Pin Pin::parse(std::string_view text) {
    if (folded(text) == "keep") return {};
    const auto colon = text.find(':');
    Pin pin{&format_named(text.substr(0, colon))};
    if (pin.format == &keep_format()) return {};
    if (colon == std::string_view::npos) return pin;
    const auto digits = text.substr(colon + 1);
    std::uint64_t size = 0;
    if (is_number(digits)) std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), size);
    pin.group_size = checked_group(size);
    return pin;
}

std::string Pin::text() const {
    if (format == nullptr) return "keep";
    return group_size == 0 ? std::string(format->name) : fmt::format("{}:{}", format->name, group_size);
}

bool Recipe::has_fitted_pins() const {
    return std::ranges::any_of(pins, [](const auto& entry) { return entry.second.origin == PinOrigin::Fit; });
}

Recipe parse_recipe(std::string_view text, const std::string& origin) {
    try {
        return read_recipe(parse_edited_json(text, "the text"));
    } catch (const Error& error) {
        fail(ErrorCode::InvalidRecipe, "recipe {}: {}", origin, error.what());
    }
}

}  // namespace ql
