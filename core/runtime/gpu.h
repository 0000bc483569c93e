// A GPU, as the jobs see it. gpu/ implements this.
#pragma once

#include "core/base/clock.h"
#include "core/compute/backend.h"

#include <stop_token>

namespace ql {

/// Why a lease has thrown ErrorCode::Device.
enum class GpuTrouble : std::uint8_t {
    None,
    Late,    ///< The deadline passed. The GPU may serve again.
    Failed,  ///< The driver reported an error. What the GPU delivered before stands.
    Wrong,   ///< A result differed from the CPU's, so nothing that the GPU has delivered can be trusted.
};

struct LeaseReport {
    bool has_computed = false;     ///< False if all its calls went to the CPU.
    bool has_warmed_up = false;    ///< It did what is done only once, so its time says little.
    bool has_lacked_room = false;  ///< A call went to the CPU for want of memory.
    double seconds_asleep = 0;
    GpuTrouble trouble = GpuTrouble::None;
};

/// A stream and memory of a GPU, for one band. What the kernels do not take, it does on the CPU. No call of it waits
/// inside the driver, so every wait can be given up. Lent memory must not be used after that.
class Lease : public Worker, public Lender {
public:
    /// Ends the waits of later calls.
    virtual void set_limits(std::stop_token stop, Clock::time_point deadline) = 0;
    virtual std::size_t weights_per_run() const = 0;
    virtual LeaseReport report() const = 0;
};

class Gpu {
public:
    /// That many bands can be under way at once. More would take the host over 256 MB in a merge.
    static constexpr unsigned kMostLeases = 6;

    Gpu() = default;
    Gpu(const Gpu&) = delete;
    Gpu& operator=(const Gpu&) = delete;
    virtual ~Gpu() = default;

    virtual std::string name() const = 0;
    /// What waking is expected to cost; 0 while it is awake.
    virtual double seconds_to_wake() const = 0;
    /// Once woken, it stays awake for as long as the result is kept, and a little longer. A GPU that has failed
    /// gets another try, unless it has been wrong.
    virtual std::shared_ptr<void> hold() = 0;
    /// Wakes the GPU and waits for a free stream. Null after a stop, or if it turns out that there is no GPU.
    /// Throws ErrorCode::Device if the GPU has failed.
    virtual std::unique_ptr<Lease> lease(const std::stop_token& stop) = 0;
    /// Throws ErrorCode::Device if any job has caught it with a wrong result.
    virtual void require_sound() const = 0;
};

}  // namespace ql
