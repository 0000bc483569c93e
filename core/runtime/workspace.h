#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/compute/kernels.h"
#include "core/compute/multiplier.h"
#include "core/runtime/job.h"

namespace ql {

/// A stretch of rows, or of bytes.
struct Slice {
    std::uint64_t first = 0;
    std::size_t count = 0;

    std::uint64_t end() const { return first + count; }
};

/// Slices of `length`, of which the last may be shorter.
std::vector<Slice> slices_of(Slice whole, std::uint64_t length);

/// A layer's rows as tasks of a few million weights. The cut depends on the shape alone, so sums merged
/// in band order are the same for any thread count, and it falls on whole tiles of swizzled scales.
std::vector<Slice> bands_of(std::uint64_t rows, std::uint64_t columns);

/// What the CPU takes at a time. A run and its output stay in the second-level cache between the read and the write.
constexpr std::size_t kWeightsPerRun = std::size_t{1} << 17U;

/// The rows of such a run, rounded up to a multiple.
std::uint64_t rows_per_run(std::uint64_t columns, std::size_t multiple = 1);

/// One thread's device and memory.
class Workspace {
public:
    Workspace(const Backend& backend, std::stop_token stop) : backend_(backend), stop_(std::move(stop)) {}

    /// While it lives, the workspace computes on that GPU, and reads into its memory and writes from there.
    class OnGpu {
    public:
        OnGpu(Workspace& space, Lease& lease) : space_(space), multiplier_(lease) { space_.set_lease(&lease); }
        OnGpu(const OnGpu&) = delete;
        OnGpu& operator=(const OnGpu&) = delete;
        ~OnGpu() { space_.set_lease(nullptr); }

    private:
        Workspace& space_;
        Multiplier multiplier_;
    };

    Worker& worker();
    const std::stop_token& stop() const { return stop_; }
    void check_stop() const;

    /// A band in runs of rows_per_run, or on a GPU of a multiple of that.
    std::vector<Slice> runs_of(Slice band, std::uint64_t columns, std::size_t multiple = 1) const;
    /// The run as a dense source, decoded first if the layer is quantized.
    Rows read_dense(const Layer& layer, Slice run);
    std::span<float> decode(const Rows& rows, RowBuffer& into);

    // Scratch memory, which any slice may use and none may expect to last.
    ReadBuffer source;
    ReadBuffer other;  ///< For the second side of a comparison.
    RowBuffer target;
    RowBuffer first_values;
    RowBuffer second_values;
    std::vector<std::uint8_t> bytes;

private:
    void set_lease(Lease* lease);

    const Backend& backend_;
    std::stop_token stop_;
    std::unique_ptr<Worker> worker_;
    Lease* lease_ = nullptr;
};

}  // namespace ql
