#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/compute/kernels.h"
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

/// One thread's device and memory.
class Workspace {
public:
    Workspace(const Backend& backend, std::stop_token stop) : backend_(backend), stop_(std::move(stop)) {}

    Worker& worker();
    void check_stop() const;

    /// A band in runs of the size that the backend likes, rounded up to a multiple of that many rows.
    std::vector<Slice> runs_of(Slice band, std::uint64_t columns, std::size_t multiple = 1) const;
    /// The run as a dense source, decoded first if the layer is quantized.
    Rows read_dense(const Layer& layer, Slice run);
    /// Replaces sums that f32 could not be trusted with by exact ones.
    ErrorSums exact_if_needed(const ErrorSums& sums, const Rows& reference, const Rows& candidate);
    std::span<float> decode(const Rows& rows, RowBuffer& into);

    // Scratch memory, which any slice may use and none may expect to last.
    ReadBuffer source;
    ReadBuffer other;  ///< For the second side of a comparison.
    RowBuffer target;
    RowBuffer first_values;
    RowBuffer second_values;
    std::vector<std::uint8_t> bytes;
    cpu::Scratch scratch;

private:
    const Backend& backend_;
    std::stop_token stop_;
    std::unique_ptr<Worker> worker_;
};

}  // namespace ql
