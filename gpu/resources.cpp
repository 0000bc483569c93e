#include "gpu/resources.h"

#include <bit>
#include <span>

namespace ql {
/// Generated from nvcc's fatbin by packaging/cmake/embed.cmake.
std::span<const std::span<const std::uint8_t>> embedded_kernels();
}  // namespace ql

namespace ql::gpu {

Context::Context(const Driver& driver, int ordinal) : driver_(driver) {
    try {
        driver_.check(driver_.cuDeviceGet(&device_, ordinal), "finding the GPU");
        driver_.check(driver_.cuDevicePrimaryCtxRetain(&context_, device_), "opening the GPU");
        make_current();
        driver_.check(driver_.cuModuleLoadData(&module_, embedded_kernels().front().data()), "loading the kernels");
        // The driver loads a kernel when it is first asked for, and may make all streams wait for that.
#define QL_NAME(name, ...) #name,
        for (const char* name : {QL_KERNELS(QL_NAME)})
            driver_.check(driver_.cuModuleGetFunction(&kernels_[name], module_, name), "finding a kernel");
#undef QL_NAME
    } catch (...) {
        release();
        throw;
    }
}

void Context::make_current() const { driver_.check(driver_.cuCtxSetCurrent(context_), "selecting the GPU"); }

std::size_t Context::free_memory() const {
    std::size_t free = 0;
    std::size_t total = 0;
    make_current();
    driver_.check(driver_.cuMemGetInfo(&free, &total), "asking for the GPU's free memory");
    return free;
}

void Context::release() noexcept {
    if (context_ == nullptr) return;
    driver_.cuCtxSetCurrent(context_);
    if (module_ != nullptr) driver_.cuModuleUnload(module_);
    driver_.cuDevicePrimaryCtxRelease(device_);
}

Stream::Stream(std::shared_ptr<const Context> context, StreamSize size) : context_(std::move(context)), size_(size) {
    context_->make_current();
    try {
        driver().check(driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "creating a stream");
        // Without the first flag, a thread that waits keeps a core busy.
        driver().check(driver().cuEventCreate(&done_, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING),
                       "creating an event");
        driver().check(driver().cuMemAlloc(&device_, size.device), "reserving GPU memory");
        driver().check(driver().cuMemAllocHost(&pinned_, size.pinned), "reserving pinned memory");
    } catch (...) {
        release();
        throw;
    }
}

std::span<std::uint8_t> Stream::device_memory() const { return {std::bit_cast<std::uint8_t*>(device_), size_.device}; }

void Stream::run(std::span<const Step> steps) const {
    context_->make_current();
    for (const Step& step : steps) std::visit([this](const auto& known) { queue(known); }, step);
    driver().check(driver().cuEventRecord(done_, stream_), "marking the end of a batch");
    driver().check(driver().cuEventSynchronize(done_), "waiting for the GPU");
}

void Stream::queue(const Launch& launch) const {
    Arguments arguments = launch.arguments;
    std::array<void*, 1> parameters{&arguments};
    driver().check(
        driver().cuLaunchKernel(context_->kernel(launch.kernel), launch.blocks, 1, 1, launch.threads, 1, 1,
                                static_cast<unsigned>(launch.shared_bytes), stream_, parameters.data(), nullptr),
        "launching " + launch.kernel);
}

void Stream::queue(const Copy& copy) const {
    const auto to = std::bit_cast<CUdeviceptr>(copy.to);
    const auto from = std::bit_cast<CUdeviceptr>(copy.from);
    switch (copy.way) {
        case Copy::Way::ToDevice:
            return driver().check(driver().cuMemcpyHtoDAsync(to, copy.from, copy.bytes, stream_), "copying to the GPU");
        case Copy::Way::ToHost:
            return driver().check(driver().cuMemcpyDtoHAsync(copy.to, from, copy.bytes, stream_),
                                  "copying from the GPU");
        case Copy::Way::WithinDevice:
            return driver().check(driver().cuMemcpyDtoDAsync(to, from, copy.bytes, stream_), "copying within the GPU");
    }
}

void Stream::queue(const Clearing& clearing) const {
    driver().check(driver().cuMemsetD8Async(std::bit_cast<CUdeviceptr>(clearing.address), 0, clearing.bytes, stream_),
                   "clearing GPU memory");
}

void Stream::release() noexcept {
    if (stream_ == nullptr) return;
    // After a failure, work that uses the memory may still be queued.
    driver().cuStreamSynchronize(stream_);
    if (pinned_ != nullptr) driver().cuMemFreeHost(pinned_);
    if (device_ != 0) driver().cuMemFree(device_);
    if (done_ != nullptr) driver().cuEventDestroy(done_);
    driver().cuStreamDestroy(stream_);
}

}  // namespace ql::gpu
