#pragma once

#include "gpu/batch.h"
#include "gpu/driver.h"

#include <map>
#include <memory>
#include <string>

// Owners of what the driver hands out. All throw ErrorCode::Device.
namespace ql::gpu {

/// A device's primary context with our kernels loaded.
class Context {
public:
    Context(const Driver& driver, int ordinal);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context() { release(); }

    const Driver& driver() const { return driver_; }
    void make_current() const;
    std::size_t free_memory() const;
    CUfunction kernel(const std::string& name) const { return kernels_.at(name); }

private:
    void release() noexcept;

    Driver driver_;
    CUdevice device_ = 0;
    CUcontext context_ = nullptr;
    CUmodule module_ = nullptr;
    std::map<std::string, CUfunction> kernels_;
};

/// In bytes, each a multiple of Arena::kAlignment.
struct StreamSize {
    std::size_t device = 0;
    std::size_t pinned = 0;
};

/// A stream with all the memory that it will use. Freeing memory makes the whole card wait, so none is freed before
/// the end. The thread that made it destroys it.
class Stream {
public:
    Stream(std::shared_ptr<const Context> context, StreamSize size);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream() { release(); }

    std::span<std::uint8_t> device_memory() const;
    std::span<std::uint8_t> pinned_memory() const { return {static_cast<std::uint8_t*>(pinned_), size_.pinned}; }
    /// Queues the steps and sleeps until they are done. Any thread may call it, one at a time.
    void run(std::span<const Step> steps) const;

private:
    const Driver& driver() const { return context_->driver(); }
    void queue(const Launch& launch) const;
    void queue(const Copy& copy) const;
    void queue(const Clearing& clearing) const;
    void release() noexcept;

    std::shared_ptr<const Context> context_;
    StreamSize size_;
    CUstream stream_ = nullptr;
    CUevent done_ = nullptr;
    CUdeviceptr device_ = 0;
    void* pinned_ = nullptr;
};

}  // namespace ql::gpu
