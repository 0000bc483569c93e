#pragma once

#include "core/runtime/device.h"

namespace ql::gpu {

/// The CPU, then each GPU or the reason that there is none. Starting the driver can take a second.
std::vector<Device> list_devices();
/// Enough for choose_device to find `id`. Only a demand for a GPU starts the driver.
std::vector<Device> devices_for(const std::string& id);

/// For the end of `main`. If a card is still open, it ends the process at once: the driver's own clean-up would wait
/// for the card, or pull the ground from under a thread that is still waking it.
int leave(int status);

}  // namespace ql::gpu
