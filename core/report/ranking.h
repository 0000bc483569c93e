// Several candidates of one reference, side by side.
#pragma once

#include "core/report/standing.h"
#include "core/report/table.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ql {

/// File names, with as many folders as it takes to tell them apart.
std::vector<std::string> short_names(std::span<const Standing> standings);
/// "as expected" and the like.
std::string_view grade_words(Grade grade);
/// The grade and its cause, as sentences.
std::string grade_text(const Assessment& assessment);
Table ranking_table(std::span<const Standing> standings);
/// Which is best, for the card too if there is one, and how many are faulty.
std::string ranking_summary(std::span<const Standing> standings, const std::optional<GraphicsCard>& card);

}  // namespace ql
