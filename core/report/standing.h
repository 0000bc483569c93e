#pragma once

#include "core/advice/cards.h"
#include "core/compare/grade.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ql {

/// What is known of one candidate. It holds no file open.
struct Standing {
    Path path{};
    std::optional<std::uint64_t> bytes{};
    std::string formats{};                   ///< Those that hold most of its bytes.
    std::vector<const Format*> stored{};     ///< See stored_formats.
    std::optional<Assessment> assessment{};  ///< Nothing until it has been compared.
    std::optional<Error> failure{};          ///< Why it could not be; it then counts as broken.

    std::optional<double> rel_l2{};
    std::optional<double> predicted_error{};
    std::string worst_layer{};            ///< The one to look at first.
    std::optional<double> worst_error{};  ///< The largest of any layer.

    /// What candidates are ranked by: the predicted error, if there is a calibration.
    std::optional<double> error() const { return predicted_error ? predicted_error : rel_l2; }
    bool is_sound() const { return assessment && assessment->grade <= Grade::Expected; }
    /// It leaves room to work there, and is not likely to fail.
    bool suits(const GraphicsCard& card) const;
};

/// The quantized formats by their share of the bytes, or else the commonest dense one.
std::string main_formats(const Checkpoint& checkpoint);

/// From the headers.
Standing standing_before(const Comparison& lined_up);
Standing standing_after(const Comparison& finished);
Standing failed_standing(Path path, const Error& failure);

/// The least error among those of the best grade that is not Broken. Given a card, those that suit it come first.
std::optional<std::size_t> best_of(std::span<const Standing> standings,
                                   const std::optional<GraphicsCard>& card = std::nullopt);

}  // namespace ql
