#include "gpu/checked_lease.h"

#include "core/compute/selftest.h"
#include "core/formats/format.h"
#include "gpu/cuda_worker.h"
#include "gpu/launches.h"

#include <algorithm>
#include <numeric>

namespace ql::gpu {
namespace {

/// Fewer rows do not pay for the way over the bus.
constexpr std::size_t kLeastProductRows = 8;

/// By turns the last row, which a launch that is cut short would miss, and others by a prime stride.
std::size_t sampled_row(std::size_t rows, std::size_t turn) {
    return rows - 1 - (turn % 2 == 0 ? 0 : turn * 7919 % rows);
}

/// A file may hold layouts that have a decoder only. There are no test rows for those.
bool is_written(const Encoding& encoding) {
    if (is_in_blocks(encoding.codec)) return !layout_of(encoding.block_type).has_uneven_levels;
    return !is_grouped(encoding.codec) || encoding.block == 16 ||
           (encoding.block == 32 && encoding.codec == Codec::Uniform);
}

std::uint64_t count_in(const Gauge& gauge) {
    if (gauge.histogram == nullptr) return 0;
    return std::accumulate(gauge.histogram->bins().begin(), gauge.histogram->bins().end(), std::uint64_t{0});
}

class CheckedLease final : public Lease {
public:
    CheckedLease(std::shared_ptr<Pipe> pipe, Lessor lessor)
        : pipe_(std::move(pipe)), lessor_(std::move(lessor)), cuda_(*pipe_) {}

    void set_limits(std::stop_token stop, Clock::time_point deadline) override {
        cuda_.set_limits(std::move(stop), deadline);
    }
    std::size_t weights_per_run() const override { return pipe_->weights_per_run(); }
    std::span<std::uint8_t> lend(std::size_t bytes) override { return cuda_.lend(bytes); }

    LeaseReport report() const override {
        LeaseReport report = report_;
        report.seconds_asleep = cuda_.seconds_asleep();
        return report;
    }

    Range range(const Rows& source, bool with_blocks) override { return cuda_.range(source, with_blocks); }

    ErrorSums encode(const Rows& source, const MutableRows& target) override {
        const std::size_t row = next_row(source.rows);
        const MutableRows again = buffer_.shaped(target.encoding, 1, source.columns);
        ErrorSums sums;
        const bool is_done =
            is_ready(source, target.encoding) && try_on_gpu([&] { sums = cuda_.encode(source, target); },
                                                            [&] { cpu_->encode(source.slice(row, 1), again); });
        if (!is_done) return cpu_->encode(source, target);
        if (!sums.finite()) {
            // The bits of a NaN differ between devices, so the CPU has the last word on such rows.
            sums = cpu_->encode(source, target);
            require(!sums.finite() || sums.reference_squares > 1e30, "error sums are not finite");
        }
        require_same_codes(again, target.slice(row, 1));
        return sums;
    }

    void encode_and_compare(const Rows& source, const MutableRows& target, Gauge& gauge) override {
        const std::size_t row = next_row(source.rows);
        const MutableRows again = buffer_.shaped(target.encoding, 1, source.columns);
        Sample sample(gauge);
        const bool is_done = is_ready(source, target.encoding) &&
                             try_on_gpu([&] { cuda_.encode_and_compare(source, target, gauge); },
                                        [&] { cpu_->encode_and_compare(source.slice(row, 1), again, sample.gauge); });
        if (!is_done) return cpu_->encode_and_compare(source, target, gauge);
        require_same_codes(again, target.slice(row, 1));
        require_same_errors(sample, gauge, source, row);
    }

    void decode(const Rows& rows, std::span<float> values) override {
        const std::size_t row = next_row(rows.rows);
        const auto again = buffer_.floats(rows.columns);
        // Widening alone is not worth two trips over the bus.
        const bool is_done =
            !is_dense(rows.encoding.codec) && is_ready(rows) &&
            try_on_gpu([&] { cuda_.decode(rows, values); }, [&] { cpu_->decode(rows.slice(row, 1), again); });
        if (!is_done) return cpu_->decode(rows, values);
        require(same_values(again, values.subspan(row * rows.columns, rows.columns)),
                "a row decoded again on the CPU differs");
    }

    void measure(const Rows& source, std::span<const Encoding> encodings, std::span<Gauge> gauges) override {
        const std::size_t row = next_row(source.rows);
        std::vector<Sample> samples(gauges.begin(), gauges.end());
        const auto measure_row = [&] {
            for (std::size_t i = 0; i < encodings.size(); ++i)
                cpu_->measure(source.slice(row, 1), encodings.subspan(i, 1), {&samples[i].gauge, 1});
        };
        const bool is_done =
            std::ranges::all_of(encodings, [&](const Encoding& encoding) { return is_ready(source, encoding); }) &&
            try_on_gpu([&] { cuda_.measure(source, encodings, gauges); }, measure_row);
        if (is_done) {
            for (std::size_t i = 0; i < encodings.size(); ++i) require_same_errors(samples[i], gauges[i], source, row);
        } else if (encodings.size() == 1) {
            cpu_->measure(source, encodings, gauges);
        } else {
            // The GPU may yet take some of them.
            for (std::size_t i = 0; i < encodings.size(); ++i)
                measure(source, encodings.subspan(i, 1), gauges.subspan(i, 1));
        }
    }

    void compare(const Rows& reference, const Rows& candidate, Gauge& gauge) override {
        const std::size_t row = next_row(reference.rows);
        Sample sample(gauge);
        const bool is_done =
            is_ready(reference) && is_ready(candidate) &&
            try_on_gpu([&] { cuda_.compare(reference, candidate, gauge); },
                       [&] { cpu_->compare(reference.slice(row, 1), candidate.slice(row, 1), sample.gauge); });
        if (!is_done) return cpu_->compare(reference, candidate, gauge);
        require_same_errors(sample, gauge, reference, row);
    }

    void multiply(const Product& product, SumsStart start, std::span<float> sums) override {
        if (product.rows < kLeastProductRows) return cpu_->multiply(product, start, sums);

        const std::size_t row = next_row(product.rows);
        const auto own_row = sums.subspan(row * product.columns, product.columns);
        const auto again = buffer_.floats(product.columns);
        if (start == SumsStart::AsTheyAre) std::ranges::copy(own_row, again.begin());
        const Product one_row{product.left + (row * product.depth), product.panels, 1, product.depth, product.columns};

        const auto self_test = [&] {
            return find_product_disagreement(cuda_, *cpu_, {.rows = 11, .depth = 7, .columns = 70});
        };
        const bool is_done =
            has_passed({.is_product = true}, self_test) &&
            try_on_gpu([&] { cuda_.multiply(product, start, sums); }, [&] { cpu_->multiply(one_row, start, again); });
        if (!is_done) return cpu_->multiply(product, start, sums);
        require(same_values(again, own_row), "a row multiplied again on the CPU differs");
    }

private:
    /// For the row that the CPU compares too.
    struct Sample {
        explicit Sample(const Gauge& whole) : gauge{.moment = whole.moment}, counted_before(count_in(whole)) {}

        Gauge gauge;
        std::uint64_t counted_before;
    };

    std::size_t next_row(std::size_t rows) { return sampled_row(rows, lessor_.record.next_turn()); }

    [[noreturn]] void give_up(GpuTrouble trouble, const Error& error) {
        report_.trouble = trouble;
        if (trouble != GpuTrouble::Late) lessor_.on_failure(error, trouble);
        throw error;
    }

    void require(bool holds, std::string_view otherwise) {
        if (holds) return;
        give_up(GpuTrouble::Wrong,
                {ErrorCode::Device,
                 fmt::format("{} gave wrong results ({}); use the CPU, and please report the card and its driver",
                             lessor_.name, otherwise),
                 {{RemedyKind::UseCpu}}});
    }

    void require_same_codes(const MutableRows& on_cpu, const MutableRows& on_gpu) {
        require(same_bytes(on_cpu.view(), on_gpu.view()), "a row encoded again on the CPU differs");
    }

    void require_same_errors(const Sample& sample, const Gauge& gauge, const Rows& rows, std::size_t row) {
        require(same_errors(sample.gauge.by_row.front(), gauge.by_row[row]), "a row measured again on the CPU differs");
        require(gauge.histogram == nullptr || count_in(gauge) - sample.counted_before == rows.count(),
                "a histogram has the wrong total");
    }

    /// False if the pipe has too little memory.
    bool fits(const std::function<void()>& call) {
        try {
            call();
            return true;
        } catch (const NoRoom&) {
            cuda_.do_meanwhile(nullptr);
            report_.has_lacked_room = true;
            return false;
        } catch (const Overdue&) {
            give_up(GpuTrouble::Late, {ErrorCode::Device, lessor_.name + " did not answer in time"});
        } catch (const Error& error) {
            if (error.code() != ErrorCode::Device) throw;
            give_up(GpuTrouble::Failed, error);
        }
    }

    bool try_on_gpu(const std::function<void()>& call, std::function<void()> on_cpu_meanwhile) {
        cuda_.do_meanwhile(std::move(on_cpu_meanwhile));
        const bool has_run = fits(call);
        if (has_run) report_.has_computed = true;
        return has_run;
    }

    bool has_passed(const TestedMode& mode, const std::function<std::optional<std::string>()>& self_test) {
        if (lessor_.record.has_passed(mode)) return true;
        report_.has_warmed_up = true;
        std::optional<std::string> fault;
        if (!fits([&] { fault = self_test(); })) return false;
        require(!fault, "in its self-test, " + fault.value_or(""));
        lessor_.record.note_passed(mode);
        return true;
    }

    /// Whether the GPU can be given this source and encoding.
    bool is_ready(const Rows& source, Encoding encoding) {
        if (!runs_on_gpu(encoding, source.columns)) return false;
        if (!is_written(encoding)) return true;
        if (encoding.codec == Codec::Codebook)
            encoding.levels = format_named(encoding.bits == 3 ? "w3a8" : "w4a8").encoding.levels;
        encoding.feedback = nullptr;

        const Codec from = is_dense(source.encoding.codec) ? source.encoding.codec : Codec::F32;
        const bool is_long = spills(encoding, source.columns);
        const TestedMode mode{false,
                              from,
                              encoding.codec,
                              encoding.scales,
                              encoding.rounding,
                              encoding.block_type,
                              encoding.bits,
                              encoding.rotation,
                              encoding.block,
                              is_long};
        return has_passed(mode, [&] {
            return find_disagreement(cuda_, *cpu_, {from, encoding, is_long ? 2U : 5U, is_long ? 12288U : 1280U});
        });
    }

    bool is_ready(const Rows& stored) { return is_ready(stored, stored.encoding); }

    std::shared_ptr<Pipe> pipe_;
    Lessor lessor_;
    CudaWorker cuda_;
    std::unique_ptr<Worker> cpu_ = cpu_backend()->make_worker();
    RowBuffer buffer_;
    LeaseReport report_;
};

}  // namespace

bool CheckRecord::has_passed(const TestedMode& mode) const {
    const std::scoped_lock lock(mutex_);
    return passed_.contains(mode);
}

void CheckRecord::note_passed(const TestedMode& mode) {
    const std::scoped_lock lock(mutex_);
    passed_.insert(mode);
}

std::unique_ptr<Lease> checked_lease(std::shared_ptr<Pipe> pipe, Lessor lessor) {
    return std::make_unique<CheckedLease>(std::move(pipe), std::move(lessor));
}

}  // namespace ql::gpu
