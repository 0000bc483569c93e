// What a GPU is to do between two waits. Putting that together makes no call to the driver.
#pragma once

#include "gpu/kernels/arguments.h"

#include <exception>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace ql::gpu {

/// Thrown where rows need more memory than their stream has. The CPU then takes them.
class NoRoom : public std::exception {};

/// Hands out a stretch of memory from the front. A copy of it remembers how much was taken.
class Arena {
public:
    static constexpr std::size_t kAlignment = 256;

    Arena() = default;
    /// Device addresses are typed as pointers for the kernels' sake; the host never follows them.
    explicit Arena(std::span<std::uint8_t> memory) : whole_(memory) {}

    std::size_t room() const { return whole_.size() - used_; }
    bool holds(const void* address) const;
    /// Null for none.
    template <class T>
    T* take(std::size_t count) {
        return reinterpret_cast<T*>(take_bytes(count * sizeof(T)));
    }

private:
    std::uint8_t* take_bytes(std::size_t bytes);

    std::span<std::uint8_t> whole_;
    std::size_t used_ = 0;
};

struct Launch {
    std::string kernel;
    unsigned blocks = 0;
    unsigned threads = 0;
    std::size_t shared_bytes = sizeof(SharedHead);
    Arguments arguments{};
};

struct Copy {
    enum class Way : std::uint8_t { ToDevice, ToHost, WithinDevice };
    Way way{};
    void* to = nullptr;
    const void* from = nullptr;
    std::size_t bytes = 0;
};

struct Clearing {
    void* address = nullptr;
    std::size_t bytes = 0;
};

/// These touch only device and pinned memory, so they may outlive the job that gave them up.
using Step = std::variant<Launch, Copy, Clearing>;

class Batch {
public:
    Batch(Arena device, Arena pinned) : device_(device), pinned_(pinned) {}

    /// Steps run in order, so memory that later steps have no use for can be given back by assigning an earlier copy.
    Arena& device() { return device_; }
    Arena& pinned() { return pinned_; }

    void add(Step step) { steps_.push_back(std::move(step)); }

    /// Host memory that is not pinned goes through some that is.
    void upload_to(void* device, const void* host, std::size_t bytes);
    template <class T>
    T* upload(const T* host, std::size_t count) {
        T* address = device_.take<T>(count);
        upload_to(address, host, count * sizeof(T));
        return address;
    }

    /// `host` has the data after `deliver`.
    void download_to(void* host, const void* device, std::size_t bytes);
    /// The result has the data once the steps have run, until the next batch.
    template <class T>
    std::span<const T> download(const T* device, std::size_t count) {
        T* host = pinned_.take<T>(count);
        download_to(host, device, count * sizeof(T));
        return {host, count};
    }

    std::vector<Step> take_steps() { return std::exchange(steps_, {}); }
    /// Once they have run.
    void deliver() const;

private:
    Arena device_;
    Arena pinned_;
    std::vector<Step> steps_;
    std::vector<Copy> deliveries_;
};

/// All that this process has copied on the host on the way to or from a GPU.
std::uint64_t bytes_staged();

}  // namespace ql::gpu
