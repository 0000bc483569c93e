#pragma once

#include "core/stats/error_sums.h"
#include "core/stats/histogram.h"

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace ql {

/// Memory for a run of rows in any encoding, reused from run to run.
class RowBuffer {
public:
    MutableRows shaped(const Encoding& encoding, std::size_t rows, std::size_t columns);
    /// The same memory as plain f32.
    std::span<float> floats(std::size_t count);

private:
    std::vector<float> codes_;
    std::vector<float> row_scales_;
    std::vector<std::uint8_t> block_scales_;
};

Rows float_rows(std::span<const float> values, std::size_t rows);
bool same_bytes(const Rows& a, const Rows& b);

/// One thread's access to a device. Every backend stores the bytes of the scalar code.
/// A `source` is dense. Errors are counted into `errors` unless that is null.
class Worker {
public:
    Worker() = default;
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    virtual ~Worker() = default;

    /// Only `with_blocks` gives least_block_peak.
    virtual Range range(const Rows& source, bool with_blocks) = 0;
    /// The sums are good for relative L2 and cosine, which rotation preserves, but not for max_abs.
    virtual ErrorSums encode(const Rows& source, const MutableRows& target) = 0;
    virtual void decode(const Rows& rows, std::span<float> values) = 0;
    /// Encodes, decodes and compares, keeping nothing.
    virtual ErrorSums measure(const Rows& source, const Encoding& encoding, Histogram* errors) = 0;
    virtual ErrorSums compare(const Rows& reference, const Rows& candidate, Histogram* errors) = 0;
};

/// A device. Its failures have ErrorCode::Device, after which a job may start again on another.
class Backend {
public:
    Backend() = default;
    Backend(const Backend&) = delete;
    Backend& operator=(const Backend&) = delete;
    virtual ~Backend() = default;

    virtual std::string name() const = 0;
    /// How many weights a call should bring, and how many workers may exist at once.
    virtual std::size_t weights_per_run() const = 0;
    virtual unsigned max_workers() const = 0;
    virtual std::unique_ptr<Worker> make_worker() const = 0;
};

namespace cpu {
struct Kernels;
}

/// On the best instruction set of this processor.
std::shared_ptr<const Backend> cpu_backend();
std::shared_ptr<const Backend> cpu_backend(const cpu::Kernels& kernels);

}  // namespace ql
