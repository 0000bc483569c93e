#include "gpu/driver.h"

#include "core/base/error.h"
#include "core/os/system.h"

#define QL_SPELL(name) #name

namespace ql::gpu {

void* system_driver_symbol(const char* symbol) {
#ifdef _WIN32
    return os::library_function("nvcuda.dll", symbol);
#else
    return os::library_function("libcuda.so.1", symbol);
#endif
}

Driver Driver::load(Resolver resolve) {
    if (resolve("cuInit") == nullptr) fail(ErrorCode::Device, "no NVIDIA driver is installed");
    Driver driver;
    const auto find = [&]<class Function>(Function& function, const char* symbol) {
        function = reinterpret_cast<Function>(resolve(symbol));
        if (function == nullptr)
            fail(ErrorCode::Device, "the NVIDIA driver is too old: it lacks {}; update it", symbol);
    };
#define QL_FIND(name) find(driver.name, QL_SPELL(name));
    QL_DRIVER_FUNCTIONS(QL_FIND)
#undef QL_FIND

    int version = 0;
    driver.check(driver.cuDriverGetVersion(&version), "asking for the driver's version");
    // Machine code runs on any driver of the toolkit's major version.
    if (version / 1000 < CUDA_VERSION / 1000) {
        fail(ErrorCode::Device,
             "the NVIDIA driver is too old: it offers CUDA {}.{}, and this build needs {}; update it", version / 1000,
             version % 1000 / 10, CUDA_VERSION / 1000);
    }
    driver.check(driver.cuInit(0), "starting the NVIDIA driver");
    return driver;
}

void Driver::check(CUresult result, std::string_view doing) const {
    if (result == CUDA_SUCCESS) return;
    const char* text = nullptr;
    cuGetErrorString(result, &text);
    fail_with({{RemedyKind::UseCpu}}, ErrorCode::Device, "CUDA error {} while {}: {}{}", static_cast<int>(result),
              doing, text != nullptr ? text : "unknown error",
              result == CUDA_ERROR_OUT_OF_MEMORY ? "; unload other models from the card, or use the CPU" : "");
}

}  // namespace ql::gpu
