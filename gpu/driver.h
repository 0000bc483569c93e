#pragma once

#include <cuda.h>

#include <optional>
#include <string_view>

// cuda.h turns several of these into versioned names such as cuMemAlloc_v2, here and at every use alike.
// clang-format off
#define QL_DRIVER_FUNCTIONS(X) \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) \
    X(cuDeviceTotalMem) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) \
    X(cuCtxSetCurrent) X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuMemAlloc) X(cuMemFree) \
    X(cuMemGetInfo) X(cuMemAllocHost) X(cuMemFreeHost) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) \
    X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize) \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemsetD8Async) X(cuLaunchKernel)
// clang-format on

namespace ql::gpu {

/// The functions of NVIDIA's driver, which is loaded at run time so that nothing links to it.
struct Driver {
#define QL_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses): it declares the name
    QL_DRIVER_FUNCTIONS(QL_MEMBER)
#undef QL_MEMBER

    using Resolver = void* (*)(const char* symbol);
    /// Throws ErrorCode::Device, saying why, unless the driver is there, starts and is new enough.
    static Driver load(Resolver resolve);

    /// Throws ErrorCode::Device for anything but success.
    void check(CUresult result, std::string_view doing) const;
};

/// Looks a symbol up in the system's driver library.
void* system_driver_symbol(const char* symbol);

}  // namespace ql::gpu
