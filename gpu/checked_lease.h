#pragma once

#include "core/base/error.h"
#include "gpu/pipe.h"

#include <atomic>
#include <functional>
#include <mutex>
#include <set>

namespace ql::gpu {

/// All that decides which kernels run, and which way they take.
struct TestedMode {
    bool is_product = false;
    Codec source{};
    Codec codec{};
    ScaleMode scales{};
    Rounding rounding{};
    BlockType block_type{};
    std::uint32_t bits = 0;
    std::uint32_t rotation = 0;
    std::uint32_t block = 0;
    bool spills = false;

    auto operator<=>(const TestedMode&) const = default;
};

/// What the leases of a card have checked. Any thread may call it.
class CheckRecord {
public:
    bool has_passed(const TestedMode& mode) const;
    void note_passed(const TestedMode& mode);
    /// Counts the calls, so that they sample different rows.
    std::size_t next_turn() { return turns_++; }

private:
    mutable std::mutex mutex_;
    std::set<TestedMode> passed_;
    std::atomic<std::size_t> turns_ = 0;
};

/// What a lease needs of its card.
struct Lessor {
    std::string name;
    CheckRecord& record;
    std::function<void(const Error&, GpuTrouble)> on_failure;
};

/// A lease that distrusts the card. Before a kernel first runs in some mode, it is held against the CPU on made-up
/// rows. After that the CPU does one row of every launch whose result is used.
std::unique_ptr<Lease> checked_lease(std::shared_ptr<Pipe> pipe, Lessor lessor);

}  // namespace ql::gpu
