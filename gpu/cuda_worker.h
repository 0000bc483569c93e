#pragma once

#include "core/compute/backend.h"
#include "gpu/resources.h"

namespace ql::gpu {

/// Whether the kernels take such rows. They need whole units, and a rotation within a warp.
bool runs_on_gpu(const Encoding& encoding, std::size_t columns);

Launch encoder_launch(const MutableRows& target);
Launch decoder_launch(const Rows& rows);

/// The kernels and nothing else: no checks, and only rows that `runs_on_gpu`. Each worker has its own
/// stream and pinned memory, so one thread reads or writes a file while others copy and compute.
class CudaWorker final : public Worker {
public:
    explicit CudaWorker(std::shared_ptr<const Context> context) : stream_(std::move(context)) {}

    /// On the CPU, which has the rows in its cache and is done before they could cross the bus.
    Range range(const Rows& source, bool with_blocks) override { return cpu_->range(source, with_blocks); }
    ErrorSums encode(const Rows& source, const MutableRows& target) override;
    void decode(const Rows& rows, std::span<float> values) override;
    ErrorSums measure(const Rows& source, const Encoding& encoding, Histogram* errors) override;
    ErrorSums compare(const Rows& reference, const Rows& candidate, Histogram* errors) override;

    /// Seconds for one launch of the encoder, the decoder, and a copy of the source within the device.
    std::array<double, 3> time_kernels(const Rows& source, const Encoding& encoding, int repeats);

private:
    struct DeviceRows {
        explicit DeviceRows(const Stream& stream) : codes(stream), row_scales(stream), block_scales(stream) {}
        Rows upload(Rows rows);
        MutableRows reserve(const Encoding& encoding, const Rows& like);

        Buffer codes;
        Buffer row_scales;
        Buffer block_scales;
    };

    /// These take rows on the device, and only queue work.
    std::size_t queue_encode(const Rows& source, const MutableRows& target);
    float* queue_decode(const Rows& rows, Buffer& values);
    ErrorSums compare_on_device(const Rows& reference, const Rows& candidate, Histogram* errors);
    static ErrorSums total(const Buffer& sums, std::size_t count);

    Stream stream_;
    DeviceRows first_{stream_};
    DeviceRows second_{stream_};
    Buffer first_values_{stream_};
    Buffer second_values_{stream_};
    Buffer spill_{stream_};
    Buffer encode_sums_{stream_};
    Buffer segment_sums_{stream_};
    Buffer bins_{stream_};
    std::unique_ptr<Worker> cpu_ = cpu_backend()->make_worker();
};

}  // namespace ql::gpu
