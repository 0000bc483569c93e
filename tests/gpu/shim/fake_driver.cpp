#include "tests/gpu/shim/fake_driver.h"

#include "core/os/monitor.h"
#include "gpu/card.h"
#include "tests/gpu/shim/launch_effects.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace ql::shim {
namespace {

constexpr std::size_t kGuard = 256;
constexpr std::uint8_t kGuardByte = 0xFF;
constexpr std::size_t kSharedLimit = std::size_t{48} * 1024;
constexpr std::uint32_t kFatbinMagic = 0xBA55ED50;

struct Allocation {
    std::vector<std::uint8_t> storage;
    std::size_t size;
    bool pinned;
};

struct Queue {
    std::vector<std::function<void()>> work;
    Clock::time_point ready;
    std::optional<Clock::time_point> idle_since;
};

struct Event {
    CUstream stream = nullptr;
};

struct State {
    os::Monitor mutex;
    Machine machine;
    std::map<const std::uint8_t*, Allocation> memory;
    std::map<CUstream, std::unique_ptr<Queue>> streams;
    std::map<CUevent, std::unique_ptr<Event>> events;
    std::map<CUfunction, std::string> kernel_names;
    std::size_t device_bytes = 0;
    std::size_t pinned_bytes = 0;
    bool is_hanging = false;
    std::size_t references = 0;
};

State& state() {
    static State only;
    return only;
}

thread_local bool context_is_current = false;

void require(bool holds, const char* fault) {
    if (!holds) state().machine.faults.emplace_back(fault);
}

bool untouched(std::span<const std::uint8_t> guard) {
    return std::ranges::count(guard, kGuardByte) == std::ssize(guard);
}

void check_guards() {
    for (const auto& [start, block] : state().memory)
        require(untouched({start - kGuard, kGuard}) && untouched({start + block.size, kGuard}),
                "a guard byte was overwritten");
}

bool owns(const void* address, std::size_t size, bool pinned) {
    const auto* start = static_cast<const std::uint8_t*>(address);
    auto block = state().memory.upper_bound(start);
    if (block == state().memory.begin()) return false;
    --block;
    return block->second.pinned == pinned && start + size <= block->first + block->second.size;
}

template <class Body>
CUresult call(bool needs_context, const Body& body, CUresult failure = CUDA_ERROR_UNKNOWN) {
    const std::scoped_lock lock(state().mutex);
    require(context_is_current || !needs_context, "a call without a current context");
    if (failure != CUDA_SUCCESS) {
        const long number = state().machine.calls++;
        if (number == state().machine.failing_call) return failure;
        if (number == state().machine.hanging_call) state().is_hanging = true;
        while (state().is_hanging) state().mutex.wait();
    }
    body();
    return CUDA_SUCCESS;
}

/// Giving things back never fails here, so that whatever is left over is the caller's fault.
template <class Body>
CUresult release(const Body& body) {
    return call(true, body, CUDA_SUCCESS);
}

CUresult allocate(void** address, std::size_t size, bool pinned) {
    bool fits = true;
    const CUresult result = call(
        true,
        [&] {
            fits = pinned || state().device_bytes + size <= state().machine.memory;
            if (!fits) return;
            require(size > 0, "an empty allocation");
            Allocation block{std::vector<std::uint8_t>(size + (3 * kGuard), kGuardByte), size, pinned};
            std::uint8_t* start =
                block.storage.data() + (2 * kGuard) - (std::bit_cast<std::uintptr_t>(block.storage.data()) % kGuard);
            (pinned ? state().pinned_bytes : state().device_bytes) += size;
            state().machine.peak_pinned_memory = std::max(state().machine.peak_pinned_memory, state().pinned_bytes);
            state().machine.peak_memory = std::max(state().machine.peak_memory, state().device_bytes);
            state().memory.emplace(start, std::move(block));
            *address = start;
        },
        CUDA_ERROR_OUT_OF_MEMORY);
    return fits ? result : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult deallocate(const void* address, bool pinned) {
    return release([&] {
        require(owns(address, 1, pinned), "freeing what was not allocated");
        const auto block = state().memory.extract(static_cast<const std::uint8_t*>(address));
        if (block) (pinned ? state().pinned_bytes : state().device_bytes) -= block.mapped().size;
    });
}

CUresult enqueue(CUstream stream, Engine engine, std::size_t amount, const std::function<void()>& work,
                 CUresult failure = CUDA_ERROR_UNKNOWN) {
    const auto book = [&] {
        Queue& queue = *state().streams.at(stream);
        if (const auto since = std::exchange(queue.idle_since, std::nullopt))
            state().machine.between_batches.push_back({*since, Clock::now()});
        queue.work.push_back(work);
        queue.ready = state().machine.timeline.book(state().machine.speeds, engine, amount, queue.ready);
    };
    return call(true, book, failure);
}

CUresult copy(void* to, bool to_host, const void* from, bool from_host, std::size_t size, CUstream stream) {
    return enqueue(stream, to_host ? Engine::Download : Engine::Upload, size, [=] {
        const bool valid = owns(to, size, to_host) && owns(from, size, from_host);
        require(valid, "a copy outside device or pinned memory");
        if (valid) std::memcpy(to, from, size);
        if (from_host) state().machine.uploaded_bytes += size;
        if (to_host) state().machine.downloaded_bytes += size;
    });
}

CUresult wait_for_stream(const std::function<CUstream()>& find) {
    Clock::time_point ready;
    bool fails = false;
    const CUresult result = call(true, [&] {
        Queue& queue = *state().streams.at(find());
        if (queue.work.empty() || state().machine.syncs++ == state().machine.ignored_sync) return;
        for (const auto& work : std::exchange(queue.work, {})) work();
        ready = queue.ready;
        fails = state().machine.syncs - 1 == state().machine.failing_sync;
        queue.idle_since = std::max(ready, Clock::now());
    });
    // A stream that has failed runs nothing more.
    if (result != CUDA_SUCCESS) release([&] { state().streams.at(find())->work.clear(); });
    std::this_thread::sleep_until(ready);
    return fails ? CUDA_ERROR_LAUNCH_FAILED : result;
}

void run_on_fibers(const gpu::Launch& launch) {
    const Schedule& schedule = state().machine.schedule;
    const Kernel kernel = find_kernel(launch.kernel);
    for (unsigned i = 0; i < launch.blocks; ++i) {
        std::ranges::fill(shared_bytes(), kGuardByte);
        set_block(schedule.backwards ? launch.blocks - 1 - i : i, launch.threads);
        const std::string fault = run_block(launch.threads, schedule, [&] { kernel(&launch.arguments); });
        require(fault.empty(), fault.c_str());
        require(untouched(shared_bytes().subspan(launch.shared_bytes)), "shared memory was written beyond its size");
    }
}

void run_kernel(const gpu::Launch& launch) {
    Machine& machine = state().machine;
    const gpu::Arguments& given = launch.arguments;
    const auto outputs = outputs_of(launch);
    for (const void* input : std::initializer_list<const void*>{given.source.codes, given.values, given.feedback.sketch,
                                                                given.feedback.costs, given.moment.rest,
                                                                given.product.left, given.product.panels}) {
        if (input != nullptr && !owns(input, 1, false))
            return require(false, "a kernel was given memory that is not the device's");
    }

    // Buffers lie side by side in one allocation, so a guard is what follows each.
    std::vector<std::pair<std::uint8_t*, std::vector<std::uint8_t>>> guards;
    for (const auto output : outputs) {
        if (output.empty()) continue;
        if (!owns(output.data(), output.size(), false))
            return require(false, "a kernel writes outside the device's memory");
        std::uint8_t* end = output.data() + output.size();
        const bool is_followed = std::ranges::any_of(
            outputs, [&](auto other) { return other.data() >= end && other.data() < end + kGuard; });
        guards.emplace_back(
            end, std::vector(end, output.data() + round_up(output.size(), kGuard) + (is_followed ? 0 : kGuard)));
    }

    if (!machine.replays || !replay(launch)) run_on_fibers(launch);
    const bool is_spoilt = !machine.spoilt_kernel.empty() && launch.kernel.starts_with(machine.spoilt_kernel);
    if (is_spoilt && std::max(given.source.rows, given.product.rows) >= machine.spoilt_from_rows) spoil(launch);
    ++machine.launches[launch.kernel];
    for (const auto& [start, before] : guards)
        require(std::equal(before.begin(), before.end(), start), "a kernel wrote beyond its output");
    check_guards();
}

void add_device_functions(gpu::Driver& driver) {
    driver.cuInit = [](unsigned) { return call(false, [] {}); };
    driver.cuDriverGetVersion = [](int* version) {
        return call(false, [&] { *version = state().machine.driver_version; });
    };
    driver.cuGetErrorString = [](CUresult, const char** text) {
        *text = "an injected failure";
        return CUDA_SUCCESS;
    };
    driver.cuDeviceGetCount = [](int* count) { return call(false, [&] { *count = state().machine.devices; }); };
    driver.cuDeviceGet = [](CUdevice* device, int ordinal) { return call(false, [&] { *device = ordinal; }); };
    driver.cuDeviceGetName = [](char* name, int, CUdevice) {
        return call(false, [&] { std::ranges::copy("Stand-in GPU", name); });
    };
    driver.cuDeviceTotalMem = [](std::size_t* bytes, CUdevice) {
        return call(false, [&] { *bytes = state().machine.memory; });
    };
    driver.cuDeviceGetAttribute = [](int* value, CUdevice_attribute attribute, CUdevice) {
        return call(false, [&] {
            *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? state().machine.generation : 0;
        });
    };
    driver.cuDevicePrimaryCtxRetain = [](CUcontext* context, CUdevice) {
        double seconds = 0;
        const CUresult result = call(false, [&] {
            *context = reinterpret_cast<CUcontext>(&state());
            ++state().references;
            ++state().machine.contexts;
            seconds = state().machine.speeds.seconds_to_start;
        });
        std::this_thread::sleep_for(duration_of(seconds));
        return result;
    };
    driver.cuDevicePrimaryCtxRelease = [](CUdevice) { return call(false, [] { --state().references; }, CUDA_SUCCESS); };
    driver.cuCtxSetCurrent = [](CUcontext context) {
        return call(false, [&] { context_is_current = context != nullptr; });
    };
    driver.cuModuleLoadData = [](CUmodule* module, const void* image) {
        return call(true, [&] {
            require(*static_cast<const std::uint32_t*>(image) == kFatbinMagic, "the module is not a fatbin");
            *module = reinterpret_cast<CUmodule>(&state());
            ++state().references;
        });
    };
    driver.cuModuleUnload = [](CUmodule) { return release([] { --state().references; }); };
    driver.cuModuleGetFunction = [](CUfunction* function, CUmodule, const char* name) {
        return call(true, [&] {
            *function = reinterpret_cast<CUfunction>(find_kernel(name));
            state().kernel_names[*function] = name;
        });
    };
}

void add_stream_functions(gpu::Driver& driver) {
    driver.cuMemAlloc = [](CUdeviceptr* address, std::size_t size) {
        void* start = std::bit_cast<void*>(*address);
        const CUresult result = allocate(&start, size, false);
        *address = std::bit_cast<CUdeviceptr>(start);
        return result;
    };
    driver.cuMemGetInfo = [](std::size_t* free, std::size_t* total) {
        return call(true, [&] {
            *total = state().machine.memory;
            *free = *total - state().device_bytes;
        });
    };
    driver.cuMemAllocHost = [](void** address, std::size_t size) { return allocate(address, size, true); };
    driver.cuMemFree = [](CUdeviceptr address) { return deallocate(std::bit_cast<void*>(address), false); };
    driver.cuMemFreeHost = [](void* address) { return deallocate(address, true); };
    driver.cuStreamCreate = [](CUstream* stream, unsigned) {
        return call(true, [&] {
            auto queue = std::make_unique<Queue>();
            *stream = reinterpret_cast<CUstream>(queue.get());
            state().streams[*stream] = std::move(queue);
            state().machine.most_streams = std::max(state().machine.most_streams, state().streams.size());
        });
    };
    driver.cuStreamDestroy = [](CUstream stream) { return release([&] { state().streams.erase(stream); }); };
    driver.cuStreamSynchronize = [](CUstream stream) { return wait_for_stream([=] { return stream; }); };
    driver.cuEventCreate = [](CUevent* event, unsigned flags) {
        return call(true, [&] {
            require((flags & CU_EVENT_BLOCKING_SYNC) != 0, "a wait for this event would spin");
            auto made = std::make_unique<Event>();
            *event = reinterpret_cast<CUevent>(made.get());
            state().events[*event] = std::move(made);
        });
    };
    driver.cuEventDestroy = [](CUevent event) { return release([&] { state().events.erase(event); }); };
    driver.cuEventRecord = [](CUevent event, CUstream stream) {
        return call(true, [&] { state().events.at(event)->stream = stream; });
    };
    driver.cuEventSynchronize = [](CUevent event) {
        return wait_for_stream([=] { return state().events.at(event)->stream; });
    };
    driver.cuMemcpyHtoDAsync = [](CUdeviceptr to, const void* from, std::size_t size, CUstream stream) {
        return copy(std::bit_cast<void*>(to), false, from, true, size, stream);
    };
    driver.cuMemcpyDtoHAsync = [](void* to, CUdeviceptr from, std::size_t size, CUstream stream) {
        return copy(to, true, std::bit_cast<void*>(from), false, size, stream);
    };
    driver.cuMemcpyDtoDAsync = [](CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
        return copy(std::bit_cast<void*>(to), false, std::bit_cast<void*>(from), false, size, stream);
    };
    driver.cuMemsetD8Async = [](CUdeviceptr to, unsigned char byte, std::size_t size, CUstream stream) {
        return enqueue(stream, Engine::Compute, 0, [=] { std::memset(std::bit_cast<void*>(to), byte, size); });
    };
    driver.cuLaunchKernel = [](CUfunction function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                               unsigned, unsigned shared, CUstream stream, void** parameters, void**) {
        if (blocks == 0 || shared > kSharedLimit || function == nullptr) return CUDA_ERROR_INVALID_VALUE;
        gpu::Launch launch{"", blocks, threads, shared, *static_cast<gpu::Arguments*>(*parameters)};
        release([&] { launch.kernel = state().kernel_names.at(function); });
        return enqueue(
            stream, Engine::Compute, launch.arguments.source.count(), [launch] { run_kernel(launch); },
            CUDA_ERROR_LAUNCH_FAILED);
    };
}

}  // namespace

void install(Machine machine) {
    settled();
    context_is_current = false;
    state().machine = std::move(machine);
}

Machine settled() {
    while (gpu::is_any_card_open()) std::this_thread::sleep_for(std::chrono::microseconds(200));
    const std::scoped_lock lock(state().mutex);
    require(state().memory.size() + state().streams.size() + state().events.size() + state().references == 0,
            "something was not given back");
    return state().machine;
}

bool is_hanging() {
    const std::scoped_lock lock(state().mutex);
    return state().is_hanging;
}

void revive() {
    const std::scoped_lock lock(state().mutex);
    state().is_hanging = false;
    state().machine.hanging_call = -1;
    state().mutex.notify_all();
}

void* resolve(const char* symbol) {
    gpu::Driver driver;
    add_device_functions(driver);
    add_stream_functions(driver);
    if (symbol == state().machine.missing_symbol) return nullptr;
#define QL_SPELL(name) #name
#define QL_OFFER(name) \
    if (std::string_view(symbol) == QL_SPELL(name)) return reinterpret_cast<void*>(driver.name);
    QL_DRIVER_FUNCTIONS(QL_OFFER)
    return nullptr;
}

}  // namespace ql::shim
