#include "core/compute/backend.h"
#include "core/compute/kernels.h"

#include <algorithm>

namespace ql {
namespace {

/// Takes each row through all its steps before the next, so that it stays in the cache. Blocks go a run at a time.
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
        if (target.encoding.rounding == Rounding::Calibrated)
            return kernels_.encode_calibrated(source, target, scratch_);
        if (is_in_blocks(target.encoding.codec)) return kernels_.encode_blocks(source, target);
        scratch_.reserve(source.columns);
        ErrorSums sums;
        for (std::size_t row = 0; row < source.rows; ++row)
            sums.merge(kernels_.encode(source.slice(row, 1), target.slice(row, 1), scratch_));
        return sums;
    }

    void encode_and_compare(const Rows& source, const MutableRows& target, Gauge& gauge) override {
        encode(source, target);
        compare(source, target.view(), gauge);
    }

    void decode(const Rows& rows, std::span<float> values) override {
        if (is_in_blocks(rows.encoding.codec)) return kernels_.decode_blocks(rows, values.data());
        scratch_.reserve(rows.columns);
        for (std::size_t row = 0; row < rows.rows; ++row)
            kernels_.decode(rows.slice(row, 1), values.data() + (row * rows.columns), scratch_);
    }

    void measure(const Rows& source, std::span<const Encoding> encodings, std::span<Gauge> gauges) override {
        for (std::size_t i = 0; i < encodings.size(); ++i) measure_one(source, encodings[i], gauges[i]);
    }

    void compare(const Rows& reference, const Rows& candidate, Gauge& gauge) override {
        gauge.by_row.clear();
        append_rows(reference, candidate, gauge);
    }

    void multiply(const Product& product, SumsStart start, std::span<float> sums) override {
        if (start == SumsStart::AtZero) std::ranges::fill(sums, 0.0F);
        kernels_.add_product(product, sums.data());
    }

private:
    void measure_one(const Rows& source, const Encoding& encoding, Gauge& gauge) {
        const bool needs_many_rows =
            is_in_blocks(encoding.codec) || encoding.rounding == Rounding::Calibrated || gauge.moment != nullptr;
        const std::size_t together = needs_many_rows ? source.rows : 1;
        const MutableRows encoded = encoded_.shaped(encoding, together, source.columns);
        gauge.by_row.clear();
        for (std::size_t row = 0; row < source.rows; row += together) {
            encode(source.slice(row, together), encoded);
            append_rows(source.slice(row, together), encoded.view(), gauge);
        }
    }

    void append_rows(const Rows& stored_reference, const Rows& stored_candidate, Gauge& gauge) {
        const Rows reference = without_blocks(stored_reference, reference_);
        const Rows candidate = without_blocks(stored_candidate, candidate_);
        scratch_.reserve(reference.columns);
        const std::span first_row(scratch_.values, reference.columns);
        const auto second_row = decoded_.floats(reference.columns);
        for (std::size_t row = 0; row < reference.rows; ++row) {
            const auto x = values_of(reference.slice(row, 1), first_row);
            const auto y = values_of(candidate.slice(row, 1), second_row);
            const ErrorSums sums = kernels_.difference(x, y.data());
            gauge.by_row.push_back({sums.trustworthy(x.size()) ? sums : exact_sums(x, y)});
            if (gauge.histogram != nullptr) kernels_.count(y, x.data(), gauge.histogram->bins().data());
        }
        if (gauge.moment != nullptr)
            kernels_.weigh(reference, candidate, *gauge.moment, std::span(gauge.by_row).last(reference.rows).data(),
                           scratch_);
    }

    /// A row of f32 is used where it lies.
    std::span<const float> values_of(const Rows& row, std::span<float> room) {
        if (row.encoding.codec == Codec::F32) return {reinterpret_cast<const float*>(row.codes), row.columns};
        decode(row, room);
        return room;
    }

    Rows without_blocks(const Rows& rows, RowBuffer& buffer) {
        if (!is_in_blocks(rows.encoding.codec)) return rows;
        const auto values = buffer.floats(rows.count());
        decode(rows, values);
        return float_rows(values, rows.rows);
    }

    const cpu::Kernels& kernels_;
    RowBuffer reference_;
    RowBuffer candidate_;
    cpu::Scratch scratch_;
    RowBuffer encoded_;
    RowBuffer decoded_;
};

class CpuBackend final : public Backend {
public:
    explicit CpuBackend(const cpu::Kernels& kernels) : kernels_(kernels) {}

    std::string name() const override { return "CPU (" + kernels_.name + ")"; }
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
