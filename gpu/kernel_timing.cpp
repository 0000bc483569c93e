#include "gpu/kernel_timing.h"

#include "core/compute/selftest.h"
#include "core/compute/tensor_scale.h"
#include "gpu/launches.h"
#include "gpu/resources.h"

#include <algorithm>

namespace ql::gpu {
namespace {

constexpr std::size_t kColumns = 4096;
/// These are made on the host, and repeated on the card.
constexpr std::size_t kMostMadeRows = 64;
/// Long enough to hide a batch's launch and its wait. Windows resets a card that does not answer for two seconds.
constexpr double kSecondsPerBatch = 0.005;
constexpr double kMostRepeats = 20;

double seconds_per_repeat(const Stream& stream, const std::vector<Step>& once, int repeats) {
    std::vector<Step> steps;
    for (int i = 0; i < repeats; ++i) steps.insert(steps.end(), once.begin(), once.end());
    const auto start = Clock::now();
    stream.run(steps);
    return seconds_since(start) / repeats;
}

/// The median of three batches.
double seconds_of(const Stream& stream, const std::vector<Step>& once) {
    const double repeats = std::clamp(kSecondsPerBatch / seconds_per_repeat(stream, once, 1), 1.0, kMostRepeats);
    std::array<double, 3> seconds{};
    for (double& own : seconds) own = seconds_per_repeat(stream, once, static_cast<int>(repeats));
    std::ranges::sort(seconds);
    return seconds[1];
}

}  // namespace

KernelSpeed time_kernels(const FoundCard& card, const Encoding& given, std::size_t rows) {
    // The first test row is like trained weights, and the others are not.
    RowBuffer buffer;
    const Rows made = test_rows({Codec::Bf16, given, 1, std::min(rows, kMostMadeRows) * kColumns}, buffer);
    Encoding encoding = given;
    if (has_tensor_scale(encoding.codec))
        encoding.tensor_scale =
            tensor_scale_for(encoding, cpu_backend()->make_worker()->range(made, true), DType::BF16);

    const Stream stream(std::make_shared<const Context>(card.driver, card.ordinal),
                        {.device = 8 * rows * kColumns, .pinned = made.code_bytes()});
    Batch batch(Arena(stream.device_memory()), Arena(stream.pinned_memory()));
    const MutableRows source = reserve_rows(batch, made.encoding, {made.encoding, rows, kColumns});
    batch.upload_to(source.codes, made.codes, made.code_bytes());
    for (std::size_t done = made.code_bytes(); done < source.code_bytes(); done *= 2)
        batch.add(Copy{Copy::Way::WithinDevice, source.codes + done, source.codes,
                       std::min(done, source.code_bytes() - done)});
    stream.run(batch.take_steps());

    const MutableRows encoded = reserve_rows(batch, encoding, source.view());
    queue_encode(batch, source.view(), encoded, {});
    const double encode = seconds_of(stream, batch.take_steps());
    const Arena before_values = batch.device();
    queue_decode(batch, encoded.view());
    const double decode = seconds_of(stream, batch.take_steps());
    batch.device() = before_values;
    batch.add(Copy{Copy::Way::WithinDevice, batch.device().take<std::uint8_t>(source.code_bytes()), source.codes,
                   source.code_bytes()});
    const double copy = seconds_of(stream, batch.take_steps());

    const auto stored = static_cast<double>(encoded.code_bytes() + encoded.block_scale_count() +
                                            (encoded.row_scale_count() * sizeof(float)));
    const auto dense = static_cast<double>(source.code_bytes());
    return {(dense + stored) / encode, (stored + (2 * dense)) / decode, 2 * dense / copy};
}

}  // namespace ql::gpu
