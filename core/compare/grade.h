// What a finished comparison says of the candidate, in one word and one sentence.
#pragma once

#include "core/check/check.h"
#include "core/compare/compare.h"
#include "core/recipe/recipe.h"

#include <optional>
#include <string>
#include <vector>

namespace ql {

/// From the best to the worst.
enum class Grade : std::uint8_t { Identical, Expected, Worse, Broken };
std::string_view grade_name(Grade grade);

/// What a repair needs to be told; see plan_repair.
struct Mending {
    Pin assume{};
    std::vector<std::string> overrule{};
};

struct Assessment {
    Grade grade = Grade::Identical;
    std::string cause{};                      ///< For the last two grades: the likely one, as a sentence.
    std::optional<std::size_t> worst_pair{};  ///< Where to look first. Nothing if all are identical.
    std::optional<Mending> mending{};         ///< If a repair would mend some of it.
};

/// The grade of the worst layer, or Broken if ComfyUI would refuse the candidate for a fault that the reference lacks.
Assessment assess(const Comparison& comparison);

}  // namespace ql
