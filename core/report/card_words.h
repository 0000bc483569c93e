// Cards in words.
#pragma once

#include "core/advice/cards.h"
#include "core/report/table.h"

#include <string>

namespace ql {

/// "12 GB".
std::string memory_text(const GraphicsCard& card);
/// "RTX 3060 with 12 GB".
std::string card_text(const GraphicsCard& card);
/// A sentence on whether a file of that size fits the card.
std::string fit_text(std::uint64_t bytes, const GraphicsCard& card);

Table card_table();

}  // namespace ql
