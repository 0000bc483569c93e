#pragma once

#include "core/math/feedback.h"
#include "core/math/product.h"
#include "core/stats/error_sums.h"
#include "core/stats/histogram.h"

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace ql {

/// Has memory that a GPU reaches without a copy on the host.
class Lender {
public:
    Lender() = default;
    Lender(const Lender&) = delete;
    Lender& operator=(const Lender&) = delete;
    virtual ~Lender() = default;

    /// Empty if it has too little left.
    virtual std::span<std::uint8_t> lend(std::size_t bytes) = 0;
};

/// Memory for a run of rows in any encoding, reused from run to run.
class RowBuffer {
public:
    MutableRows shaped(const Encoding& encoding, std::size_t rows, std::size_t columns);
    /// The same memory as plain f32.
    std::span<float> floats(std::size_t count);
    /// From now on the codes lie in that one's memory where they can, or with null in its own. The content is lost.
    void borrow_from(Lender* lender);

private:
    std::vector<float> codes_;
    std::vector<float> row_scales_;
    std::vector<std::uint8_t> block_scales_;
    Lender* lender_ = nullptr;
    std::span<std::uint8_t> borrowed_;
};

Rows float_rows(std::span<const float> values, std::size_t rows);
bool same_bytes(const Rows& a, const Rows& b);

/// What a comparison should look at, and what it found. A row's errors are the same to the last bit on every device.
/// So totals that take the rows in order do not depend on who compared which, nor on how many at a time.
struct Gauge {
    Histogram* histogram = nullptr;       ///< If given, the errors are counted into it.
    const InputMoment* moment = nullptr;  ///< If given, each row gets its output error.
    std::vector<LayerErrors> by_row{};    ///< Of the last call.

    void add_to(LayerErrors& total) const;
    ErrorSums sums() const;
};

/// One thread's access to a device. Every device stores the bytes of the scalar code. A `source` is dense.
class Worker {
public:
    Worker() = default;
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    virtual ~Worker() = default;

    /// Only `with_blocks` gives least_block_peak.
    virtual Range range(const Rows& source, bool with_blocks) = 0;
    /// The sums are good for relative L2 and cosine, which rotation preserves, but not for max_abs. Their last digits
    /// depend on the device.
    virtual ErrorSums encode(const Rows& source, const MutableRows& target) = 0;
    virtual void encode_and_compare(const Rows& source, const MutableRows& target, Gauge& gauge) = 0;
    virtual void decode(const Rows& rows, std::span<float> values) = 0;
    /// Encodes, decodes and compares, with a gauge for each encoding, and keeps nothing else.
    virtual void measure(const Rows& source, std::span<const Encoding> encodings, std::span<Gauge> gauges) = 0;
    virtual void compare(const Rows& reference, const Rows& candidate, Gauge& gauge) = 0;
    /// Adds to each sum its terms one by one, in order and each rounded.
    virtual void multiply(const Product& product, SumsStart start, std::span<float> sums) = 0;
};

/// `measure` for one encoding and its totals alone.
ErrorSums measured_sums(Worker& worker, const Rows& source, const Encoding& encoding);

/// What the threads of a job compute on by themselves: the CPU, with one of its instruction sets.
class Backend {
public:
    Backend() = default;
    Backend(const Backend&) = delete;
    Backend& operator=(const Backend&) = delete;
    virtual ~Backend() = default;

    virtual std::string name() const = 0;
    virtual std::unique_ptr<Worker> make_worker() const = 0;
};

namespace cpu {
struct Kernels;
}

/// On the best instruction set of this processor.
std::shared_ptr<const Backend> cpu_backend();
std::shared_ptr<const Backend> cpu_backend(const cpu::Kernels& kernels);

}  // namespace ql
