#include "core/report/card_words.h"

#include "core/advice/advice.h"
#include "core/base/text.h"
#include "core/base/units.h"

namespace ql {

std::string memory_text(const GraphicsCard& card) {
    return fmt::format("{:.4g} GB", static_cast<double>(card.memory) / kGigabyte);
}

std::string card_text(const GraphicsCard& card) { return fmt::format("{} with {}", card.name, memory_text(card)); }

std::string fit_text(std::uint64_t bytes, const GraphicsCard& card) {
    switch (fit_of(bytes, card)) {
        case MemoryFit::Fits: return fmt::format("It fits your {}, with room to work.", card_text(card));
        case MemoryFit::Tight: return fmt::format("It leaves too little room to work on your {}.", card_text(card));
        case MemoryFit::Offloads: break;
    }
    return fmt::format("It is too large for your {}, so part of it stays in main memory.", card_text(card));
}

Table card_table() {
    Table table{{{"name", "Card"},
                 {"bytes", "Usual memory", CellKind::Bytes},
                 {"generation", "Generation"},
                 {"native", "Native"}}};
    for (const GraphicsCard& card : known_cards()) {
        std::vector<std::string> native;
        for (const Format& format : all_formats()) {
            if (!format.dense() && card.generation->support_for(format) == Support::Native)
                native.emplace_back(format.name);
        }
        table.rows.push_back({card.name, card.memory, card.generation->title, join(native, ", ")});
    }
    return table;
}

}  // namespace ql
