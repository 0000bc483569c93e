// The graphics cards that advice is given for, from resources/cards.json.
#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/formats/format.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ql {

/// How ComfyUI runs a format on a card, from the best to the worst.
enum class Support : std::uint8_t {
    Native,   ///< The card multiplies the codes as they are.
    Decoded,  ///< Each layer is turned back into floats whenever it is used.
    MayFail,
};

/// Cards that run the same formats.
struct Generation {
    std::string title;
    std::vector<Arithmetic> native;
    std::vector<Arithmetic> unsafe;  ///< ComfyUI does not fall back to decoding for these, though the card lacks them.
    bool lacks_fp8_type = false;     ///< It cannot even hold such a tensor.
    bool shares_memory = false;      ///< With the system and all other programs.

    Support support_for(const Format& format) const;
    /// The worst among them. Null stands for a layout that is no format of ours.
    Support support_for(std::span<const Format* const> formats) const;
};

struct GraphicsCard {
    std::string name;
    const Generation* generation = nullptr;
    /// A card that is sold with 12 GB counts as 12 billion bytes. The 7% that it has beyond go to the desktop.
    std::uint64_t memory = 0;

    bool operator==(const GraphicsCard&) const = default;
};

/// With their usual memory, generation by generation.
std::span<const GraphicsCard> known_cards();

/// Takes a name as people type it or as a driver reports it: "4090", "rtx4060ti 16GB", "NVIDIA A100-SXM4-80GB".
std::optional<GraphicsCard> find_card(std::string_view name);
/// The same, but throws for an unknown one.
GraphicsCard card_named(std::string_view name);

/// Those of its quantized layers, each once, as `support_for` takes them.
std::vector<const Format*> stored_formats(const Checkpoint& checkpoint);

}  // namespace ql
