#pragma once

#include "core/compute/backend.h"
#include "gpu/pipe.h"

#include <functional>

namespace ql::gpu {

/// The kernels and nothing else: no checks, and only rows that `runs_on_gpu`. A call is one batch, which uploads its
/// rows once and waits once. Besides the errors of the pipe it throws NoRoom, and has then changed nothing.
class CudaWorker final : public Worker, public Lender {
public:
    explicit CudaWorker(Pipe& pipe) : pipe_(pipe), pinned_(pipe.pinned_memory()) {}

    void set_limits(std::stop_token stop, Clock::time_point deadline);
    /// Work for this thread while the next call's batch runs.
    void do_meanwhile(std::function<void()> work) { meanwhile_ = std::move(work); }
    double seconds_asleep() const { return seconds_asleep_; }

    std::span<std::uint8_t> lend(std::size_t bytes) override;

    /// On the CPU, which has the rows in its cache and is done before they could cross the bus.
    Range range(const Rows& source, bool with_blocks) override { return cpu_->range(source, with_blocks); }
    ErrorSums encode(const Rows& source, const MutableRows& target) override;
    void encode_and_compare(const Rows& source, const MutableRows& target, Gauge& gauge) override;
    void decode(const Rows& rows, std::span<float> values) override;
    void measure(const Rows& source, std::span<const Encoding> encodings, std::span<Gauge> gauges) override;
    void compare(const Rows& reference, const Rows& candidate, Gauge& gauge) override;
    void multiply(const Product& product, SumsStart start, std::span<float> sums) override;

private:
    /// Where the results of a comparison will be, in pinned memory.
    struct Readings {
        std::size_t rows = 0;
        std::span<const PartialSums> segments{};
        std::span<const unsigned> bins{};
        std::span<const float> outputs{};

        void copy_to(Gauge& gauge) const;
    };

    Batch new_batch() const { return {pipe_.work_memory(), pinned_}; }
    void run(Batch& batch);
    void require_tables(std::span<const Encoding> encodings, std::span<const Gauge> gauges, std::size_t columns);
    void upload_missing_tables(std::span<const Encoding> encodings, std::span<const Gauge> gauges, std::size_t columns);
    const float* upload_table(Batch& batch, const float* table, std::size_t count);
    Feedback feedback_for(const Encoding& encoding) const;
    Readings queue_readings(Batch& batch, const Rows& reference, const Rows& candidate, const Gauge& gauge) const;
    /// Encodes uploaded rows, and keeps no scratch memory.
    MutableRows queue_encoded(Batch& batch, const Rows& source, const Encoding& encoding) const;

    Pipe& pipe_;
    Arena pinned_;  ///< Less what has been lent.
    std::stop_token stop_;
    Clock::time_point deadline_ = Clock::time_point::max();
    std::function<void()> meanwhile_;
    double seconds_asleep_ = 0;
    std::unique_ptr<Worker> cpu_ = cpu_backend()->make_worker();
};

}  // namespace ql::gpu
