#include "core/compute/backend.h"
#include "core/compute/kernels.h"

namespace ql {
namespace {

/// Takes each row through all its steps before the next, so that it stays in the cache.
class CpuWorker final : public Worker {
public:
    explicit CpuWorker(const cpu::Kernels& kernels) : kernels_(kernels) {}

    Range range(const Rows& source, bool with_blocks) override {
        scratch_.reserve(source.columns);
        Range result;
        for (std::size_t row = 0; row < source.rows; ++row)
            result.merge(kernels_.range(source.slice(row, 1), with_blocks, scratch_));
        return result;
    }

    ErrorSums encode(const Rows& source, const MutableRows& target) override {
        scratch_.reserve(source.columns);
        ErrorSums sums;
        for (std::size_t row = 0; row < source.rows; ++row)
            sums.merge(kernels_.encode(source.slice(row, 1), target.slice(row, 1), scratch_));
        return sums;
    }

    void decode(const Rows& rows, std::span<float> values) override {
        scratch_.reserve(rows.columns);
        for (std::size_t row = 0; row < rows.rows; ++row)
            kernels_.decode(rows.slice(row, 1), values.data() + (row * rows.columns), scratch_);
    }

    ErrorSums measure(const Rows& source, const Encoding& encoding, Histogram* errors) override {
        const MutableRows encoded = encoded_.shaped(encoding, 1, source.columns);
        ErrorSums sums;
        for (std::size_t row = 0; row < source.rows; ++row) {
            encode(source.slice(row, 1), encoded);
            sums.merge(compare(source.slice(row, 1), encoded.view(), errors));
        }
        return sums;
    }

    ErrorSums compare(const Rows& reference, const Rows& candidate, Histogram* errors) override {
        scratch_.reserve(reference.columns);
        const std::span x(scratch_.values, reference.columns);
        const auto y = decoded_.floats(reference.columns);
        ErrorSums sums;
        for (std::size_t row = 0; row < reference.rows; ++row) {
            decode(reference.slice(row, 1), x);
            decode(candidate.slice(row, 1), y);
            sums.merge(kernels_.difference(x, y.data()));
            if (errors != nullptr) kernels_.count(y, x.data(), errors->bins().data());
        }
        return sums;
    }

private:
    const cpu::Kernels& kernels_;
    cpu::Scratch scratch_;
    RowBuffer encoded_;
    RowBuffer decoded_;
};

class CpuBackend final : public Backend {
public:
    explicit CpuBackend(const cpu::Kernels& kernels) : kernels_(kernels) {}

    std::string name() const override { return "CPU (" + kernels_.name + ")"; }
    /// A run and its output stay in the second-level cache between the read and the write.
    std::size_t weights_per_run() const override { return std::size_t{1} << 17U; }
    unsigned max_workers() const override { return 64; }
    std::unique_ptr<Worker> make_worker() const override { return std::make_unique<CpuWorker>(kernels_); }

private:
    const cpu::Kernels& kernels_;
};

}  // namespace

std::shared_ptr<const Backend> cpu_backend() { return cpu_backend(cpu::best_kernels()); }

std::shared_ptr<const Backend> cpu_backend(const cpu::Kernels& kernels) {
    return std::make_shared<CpuBackend>(kernels);
}

}  // namespace ql
