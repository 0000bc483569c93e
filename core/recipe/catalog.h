#pragma once

#include "core/family/detection.h"
#include "core/recipe/recipe.h"

namespace ql {

/// The recipes of resources/recipes, in the order of their families.
const std::vector<Recipe>& builtin_recipes();
const Recipe& generic_recipe();
const Recipe* find_builtin_recipe(std::string_view name);
/// The built-in recipe for the family, or the generic one if it has none or is null.
const Recipe& recipe_for(const Family* family);
/// In place of a name: the recipe of the family that is detected.
constexpr const char* kAutomaticRecipe = "auto";
/// Whether this is neither that nor the name of a built-in recipe.
bool names_recipe_file(const std::string& name_or_path);
/// A built-in recipe by name, or a file. A file without fallbacks gets those of the generic recipe.
Recipe load_recipe(const std::string& name_or_path);

}  // namespace ql
