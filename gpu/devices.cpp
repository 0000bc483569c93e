#include "gpu/devices.h"

#ifdef QL_WITH_CUDA
#include "gpu/cuda_devices.h"
#endif

#include <cstdio>
#include <cstdlib>

namespace ql::gpu {

std::vector<Device> list_devices() {
#ifdef QL_WITH_CUDA
    std::vector<Device> devices = cuda_devices(system_driver_symbol);
#else
    std::vector<Device> devices{
        {.id = "cuda", .name = "NVIDIA GPU", .problem = "this copy of Quantlens was built without CUDA"}};
#endif
    devices.insert(devices.begin(), cpu_device());
    return devices;
}

std::vector<Device> devices_for(const std::string& id) {
    if (id.starts_with("cuda")) return list_devices();
#ifdef QL_WITH_CUDA
    if (id == "auto") return {unseen_cuda_device(system_driver_symbol)};
#endif
    return {};
}

int leave(int status) {
#ifdef QL_WITH_CUDA
    if (is_any_card_open()) {
        static_cast<void>(std::fflush(nullptr));
        std::_Exit(status);
    }
#endif
    return status;
}

}  // namespace ql::gpu
