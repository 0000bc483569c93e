// Advice in words and tables.
#pragma once

#include "core/advice/advice.h"
#include "core/report/table.h"

#include <string>
#include <vector>

namespace ql {

/// "w4a8", "GGUF q4_k_m" or "int8-convrot + w6a8".
std::string option_title(const AdviceOption& option);
/// A row for each option, in words.
Table advice_table(const Advice& advice);
/// "Make w4a8: 6.81 GB".
std::string proposal_text(const AdviceOption& option);
/// Why that option is recommended, or what speaks for and against another.
std::string option_reasons(const Advice& advice, std::size_t index);
/// What holds for all the options.
std::vector<std::string> advice_notes(const Survey& surveyed, const Advice& advice);

constexpr std::string_view kEstimateCaveat =
    "Errors marked ~ are estimated from a sample of the weights. They are not a measure of picture quality.";

}  // namespace ql
