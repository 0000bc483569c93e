#pragma once

#include "core/runtime/device.h"

namespace ql::gpu {

/// The CPU, then each GPU or the reason that there is none. Starting the driver can take a second.
std::vector<Device> list_devices();

}  // namespace ql::gpu
