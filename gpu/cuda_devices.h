#pragma once

#include "core/runtime/device.h"
#include "gpu/card.h"

namespace ql::gpu {

/// The GPUs of a driver, or one entry that says why there is none.
std::vector<Device> cuda_devices(Driver::Resolver resolve, CardTiming timing = {});
/// The first usable one, without starting the driver before a job wakes it.
Device unseen_cuda_device(Driver::Resolver resolve, CardTiming timing = {});

}  // namespace ql::gpu
