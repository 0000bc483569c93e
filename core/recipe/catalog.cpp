#include "core/recipe/catalog.h"

#include "core/base/error.h"

#include <algorithm>

namespace ql {

/// Generated from resources/recipes by packaging/cmake/embed.cmake.
std::span<const std::span<const std::uint8_t>> embedded_recipes();

namespace {

std::vector<Recipe> parse_builtin_recipes() {
    std::vector<Recipe> recipes;
    for (const auto bytes : embedded_recipes())
        recipes.push_back(parse_recipe({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, "(built in)"));
    std::ranges::stable_sort(recipes, {}, [](const Recipe& recipe) { return recipe.family.order; });

    const auto fallbacks = std::ranges::find(recipes, "generic", &Recipe::name)->fallbacks;
    for (Recipe& recipe : recipes) {
        if (recipe.fallbacks.empty()) recipe.fallbacks = fallbacks;
    }
    return recipes;
}

}  // namespace

const std::vector<Recipe>& builtin_recipes() {
    static const std::vector<Recipe> recipes = parse_builtin_recipes();
    return recipes;
}

const Recipe* find_builtin_recipe(std::string_view name) {
    const auto found = std::ranges::find(builtin_recipes(), name, &Recipe::name);
    return found == builtin_recipes().end() ? nullptr : &*found;
}

const Recipe& generic_recipe() { return *std::ranges::find(builtin_recipes(), "generic", &Recipe::name); }

const Recipe& recipe_for(const Family* family) {
    for (const Recipe& recipe : builtin_recipes()) {
        if (family != nullptr && recipe.family.name == family->name) return recipe;
    }
    return generic_recipe();
}

bool names_recipe_file(const std::string& name_or_path) {
    return name_or_path != kAutomaticRecipe && find_builtin_recipe(name_or_path) == nullptr;
}

Recipe load_recipe(const std::string& name_or_path) {
    if (const Recipe* builtin = find_builtin_recipe(name_or_path)) return *builtin;
    const Path path = to_path(name_or_path);
    if (!os::state_of(path)) {
        fail_with({{RemedyKind::ShowRecipes}}, ErrorCode::Usage,
                  "'{}' is neither a built-in recipe nor a file; see the list of recipes", name_or_path);
    }
    Recipe recipe = parse_recipe(read_text_file(InputFile(path)), name_or_path);
    if (recipe.fallbacks.empty()) recipe.fallbacks = generic_recipe().fallbacks;
    return recipe;
}

}  // namespace ql
