// Several candidates of one reference, side by side.
#pragma once

#include "core/compare/grade.h"
#include "core/report/table.h"

#include <optional>
#include <span>
#include <string>
#include <vector>
#include "core/advice/cards.h"

namespace ql {

/// What is known of one candidate. It holds no file open.
struct Standing {
    Path path{};
    std::optional<std::uint64_t> bytes{};
    std::string formats{};                   ///< Those that hold most of its bytes.
    std::optional<Assessment> assessment{};  ///< Nothing until it has been compared.
    std::optional<Error> failure{};          ///< Why it could not be; it then counts as broken.

    std::optional<double> rel_l2{};
    std::optional<double> predicted_error{};
    std::string worst_layer{};
    std::optional<double> worst_error{};

    /// What candidates are ranked by: the predicted error, if there is a calibration.
    std::optional<double> error() const { return predicted_error ? predicted_error : rel_l2; }
    bool is_sound() const { return assessment && assessment->grade <= Grade::Expected; }
};

/// From the headers.
Standing standing_before(const Comparison& lined_up);
Standing standing_after(const Comparison& finished);
Standing failed_standing(Path path, const Error& failure);

/// The least error among those of the best grade that is not Broken.
std::optional<std::size_t> best_of(std::span<const Standing> standings);
/// The same among those that leave room to work on the card.
std::optional<std::size_t> best_of(std::span<const Standing> standings, const GraphicsCard& card);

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
