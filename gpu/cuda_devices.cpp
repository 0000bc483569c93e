#include "gpu/cuda_devices.h"

#include "gpu/kernel_timing.h"

#include <algorithm>

namespace ql::gpu {
namespace {

constexpr int kOldestArchitecture = 75;

Device describe(const Driver& driver, int ordinal, CardTiming timing) {
    CUdevice handle = 0;
    std::array<char, 256> name{};
    std::size_t memory = 0;
    int major = 0;
    int minor = 0;
    driver.check(driver.cuDeviceGet(&handle, ordinal), "finding a GPU");
    driver.check(driver.cuDeviceGetName(name.data(), name.size() - 1, handle), "asking for a GPU's name");
    driver.check(driver.cuDeviceTotalMem(&memory, handle), "asking for a GPU's memory");
    driver.check(driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle),
                 "asking for a GPU's generation");
    driver.check(driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle),
                 "asking for a GPU's generation");
    Device device{.id = fmt::format("cuda:{}", ordinal), .name = name.data(), .memory = memory};
    if ((10 * major) + minor < kOldestArchitecture) {
        device.problem =
            fmt::format("its compute capability {}.{} is under the 7.5 of an RTX 20 or GTX 16", major, minor);
        return device;
    }
    FoundCard card{driver, ordinal, fmt::format("{} ({})", device.name, device.id)};
    device.backend = cpu_backend();
    device.gpu = make_card(card.name, [card] { return card; }, timing);
    device.time_kernels = std::bind_front(time_kernels, card);
    return device;
}

}  // namespace

std::vector<Device> cuda_devices(Driver::Resolver resolve, CardTiming timing) {
    try {
        const Driver driver = Driver::load(resolve);
        int count = 0;
        driver.check(driver.cuDeviceGetCount(&count), "counting the GPUs");
        if (count == 0) fail(ErrorCode::Device, "the NVIDIA driver finds no GPU");
        std::vector<Device> devices;
        for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(describe(driver, ordinal, timing));
        return devices;
    } catch (const Error& error) {
        return {{.id = "cuda", .name = "NVIDIA GPU", .problem = error.what()}};
    }
}

Device unseen_cuda_device(Driver::Resolver resolve, CardTiming timing) {
    const auto find = [resolve]() -> std::optional<FoundCard> {
        const std::vector<Device> devices = cuda_devices(resolve);
        const auto usable = std::ranges::find_if(devices, [](const Device& device) { return device.gpu != nullptr; });
        if (usable == devices.end()) return std::nullopt;
        return FoundCard{Driver::load(resolve), static_cast<int>(usable - devices.begin()), usable->gpu->name()};
    };
    return {.id = "cuda", .name = "NVIDIA GPU", .backend = cpu_backend(), .gpu = make_card("NVIDIA GPU", find, timing)};
}

}  // namespace ql::gpu
