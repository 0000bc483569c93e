#pragma once

#include "gpu/cuda_devices.h"
#include "tests/gpu/shim/fake_driver.h"

namespace ql::test {

/// Any job is worth waking such a card, and it closes as soon as the job ends.
constexpr gpu::CardTiming kEagerCard{.seconds_to_wake = 0, .seconds_to_linger = 0};

/// On the stand-in driver, with the devices that the command line would have.
inline JobContext on(const std::string& device, unsigned threads = 1, gpu::CardTiming timing = kEagerCard) {
    JobContext context{.threads = threads};
    choose_device(context,
                  device == "auto" ? std::vector{gpu::unseen_cuda_device(shim::resolve, timing)}
                                   : gpu::cuda_devices(shim::resolve, timing),
                  device);
    return context;
}

}  // namespace ql::test
