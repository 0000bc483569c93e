#include "core/recipe/catalog.h"

#include "core/base/error.h"
#include "core/base/spelling.h"
#include "core/family/known_families.h"
#include "core/os/paths.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace ql {

/// Generated from resources/recipes by packaging/cmake/embed.cmake.
std::span<const std::span<const std::uint8_t>> embedded_recipes();

namespace {

/// A job needs one recipe, so the others stay as text and their patterns are never compiled.
struct BuiltinText {
    std::string name;
    std::string family;
    std::string_view text;
};

const std::vector<BuiltinText>& builtin_texts() {
    static const std::vector<BuiltinText> texts = [] {
        std::vector<BuiltinText> list;
        for (const auto bytes : embedded_recipes()) {
            const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
            const Json json = parse_json(text, "a built-in recipe");
            list.push_back({json.value("name", ""), json.value("family", ""), text});
        }
        return list;
    }();
    return texts;
}

/// Null if no built-in recipe has that value in that field.
const BuiltinText* find_builtin(std::string BuiltinText::* field, std::string_view value) {
    const auto found = std::ranges::find(builtin_texts(), value, field);
    return found != builtin_texts().end() ? &*found : nullptr;
}

Recipe parse_with_fallbacks(std::string_view text, const std::string& origin) {
    Recipe recipe = parse_recipe(text, origin);
    if (recipe.fallbacks.empty()) recipe.fallbacks = generic_recipe().fallbacks;
    return recipe;
}

Recipe parse_builtin(const BuiltinText& builtin) { return parse_with_fallbacks(builtin.text, builtin.name); }

}  // namespace

std::vector<Recipe> builtin_recipes() {
    std::vector<Recipe> recipes;
    for (const BuiltinText& builtin : builtin_texts()) recipes.push_back(parse_builtin(builtin));
    std::ranges::stable_sort(recipes, {}, [](const Recipe& recipe) { return recipe.family.order; });
    return recipes;
}

const Recipe& generic_recipe() {
    static const Recipe generic = parse_recipe(find_builtin(&BuiltinText::name, "generic")->text, "generic");
    return generic;
}

bool has_recipe(const Family* family) {
    return family != nullptr && find_builtin(&BuiltinText::family, family->name) != nullptr;
}

Recipe recipe_for(const Family* family) {
    if (!has_recipe(family)) return generic_recipe();
    return parse_builtin(*find_builtin(&BuiltinText::family, family->name));
}

bool names_recipe_file(const std::string& name_or_path) {
    return name_or_path != kAutomaticRecipe && find_builtin(&BuiltinText::name, name_or_path) == nullptr;
}

std::string recipe_meant_by(const std::string& typed) {
    if (!names_recipe_file(typed) || os::is_file(to_path(typed))) return typed;

    const std::string name = folded(typed);
    if (name == kAutomaticRecipe) return kAutomaticRecipe;
    for (const BuiltinText& builtin : builtin_texts()) {
        if (folded(builtin.name) == name) return builtin.name;
    }
    for (const BuiltinText& builtin : builtin_texts()) {
        const Family* family = find_family(builtin.family);
        if (family != nullptr && folded(family->title) == name) return builtin.name;
    }
    return typed;
}

bool is_builtin_pattern(const Regex& pattern) {
    // The first release's generic rule had this one.
    if (pattern.pattern() == "(^|[._])(final|head|proj_out|out_layer)([._]|$)") return true;
    const std::string quoted = json_quoted(pattern.pattern());
    return std::ranges::any_of(builtin_texts(), [&](const BuiltinText& builtin) {
        return builtin.text.find(quoted) != std::string_view::npos;
    });
}

Recipe load_recipe(const std::string& name_or_path) {
    if (const BuiltinText* builtin = find_builtin(&BuiltinText::name, name_or_path)) return parse_builtin(*builtin);

    const Path path = to_path(name_or_path);
    if (os::is_folder(path))
        fail(ErrorCode::Usage, "the recipe {} is a folder; name a JSON file, or a built-in recipe", name_or_path);
    if (os::state_of(path)) return parse_with_fallbacks(read_text_file(InputFile(path)), name_or_path);

    if (const Family* family = find_family(lower_case(name_or_path))) {
        fail(
            ErrorCode::Usage,
            "the family {} has no recipe of its own; use auto, which gives it the generic rule and protects its layers",
            family->name);
    }
    std::vector<std::string> names{kAutomaticRecipe};
    for (const BuiltinText& builtin : builtin_texts()) names.push_back(builtin.name);
    fail_with({{RemedyKind::ShowRecipes}}, ErrorCode::Usage,
              "'{}' is neither a built-in recipe nor a file{}; see the list of recipes", name_or_path,
              suggestion(name_or_path, names));
}

}  // namespace ql
