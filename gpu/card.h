#pragma once

#include "core/runtime/gpu.h"
#include "gpu/driver.h"

#include <functional>
#include <optional>
#include <string>

namespace ql::gpu {

struct FoundCard {
    Driver driver;
    int ordinal = 0;
    std::string name;
};

struct CardTiming {
    /// Starting the driver, opening the card, pinning memory, and giving it all back when the program ends.
    double seconds_to_wake = 1.5;
    /// Long enough for the next job of a queue, and short enough that an idle window leaves the card to ComfyUI.
    double seconds_to_linger = 5;
};

/// A card that is opened and closed by a thread of its own, so that no job waits for either. That thread calls `find`
/// at each waking. Until then the card has the name given here.
std::shared_ptr<Gpu> make_card(std::string name, std::function<std::optional<FoundCard>()> find, CardTiming timing);

/// Whether any such thread is at work, which may be inside the driver.
bool is_any_card_open();

}  // namespace ql::gpu
