// Putting the card into a folder in which the user writes too.
#pragma once

#include "core/batch/ledger.h"

namespace ql {

constexpr const char* kCardName = "README.md";

/// Writes the ledger, and from it the card and its plot. Returns the card's path.
/// What the user added around the card's generated part stays. A file that is theirs otherwise is left alone, and ours
/// gets a number.
Path write_ledger_and_card(const Path& folder, Ledger ledger);

}  // namespace ql
