// The page that goes with published files: Markdown under front matter that the Hugging Face Hub reads.
#pragma once

#include "core/batch/ledger.h"

#include <span>
#include <string>

namespace ql {

struct ModelCard {
    std::string head;  ///< The front matter and the title, which the publisher is meant to edit.
    std::string body;
};

/// `plot` is the name of the picture beside it.
ModelCard model_card(std::span<const LedgerEntry> files, std::string_view plot);

/// An SVG with a bar for each file's size, and one for its error.
std::string size_and_error_plot(std::span<const LedgerEntry> files);

/// By their source, and then from the largest down.
std::vector<LedgerEntry> in_card_order(std::span<const LedgerEntry> files);

}  // namespace ql
