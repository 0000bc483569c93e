#include "gpu/cuda_worker.h"

#include <algorithm>
#include <chrono>

namespace ql::gpu {
namespace {

/// What every card gives a block without asking.
constexpr std::size_t kSharedBytes = std::size_t{48} * 1024;

Launch flat_launch(std::string kernel, std::size_t threads) {
    return {std::move(kernel), static_cast<unsigned>(divide_up(threads, kMaxThreads)), kMaxThreads};
}

}  // namespace

bool runs_on_gpu(const Encoding& encoding, std::size_t columns) {
    if (is_in_blocks(encoding.codec) || encoding.rounding == Rounding::Calibrated) return false;
    // A row with a 1-bit plane starts on a multiple of 8 bytes only at every 64 columns.
    const std::size_t multiple = encoding.bits == 3 || encoding.bits == 5 ? 4 * kUnit : kUnit;
    return columns % multiple == 0 && encoding.rotation <= kMaxWarpRotation;
}

Launch encoder_launch(const MutableRows& target) {
    const Encoding& encoding = target.encoding;
#define QL_PICK(name, wanted) \
    if (encoding.codec == (wanted)) return flat_launch(#name, target.count() / kUnit);
    QL_FLAT_ENCODERS(QL_PICK)
#undef QL_PICK
    Launch launch{"", static_cast<unsigned>(target.rows), kMaxThreads};
#define QL_PICK(name, wanted, size) \
    if (encoding.codec == (wanted) && (encoding.block == 0 || encoding.block == (size))) launch.kernel = #name;
    QL_ROW_ENCODERS(QL_PICK)
#undef QL_PICK
    // The search for a row's scale has a thread for each lane of each trial.
    if (!is_integer(encoding.codec) || encoding.scales == ScaleMode::Standard) {
        launch.threads =
            static_cast<unsigned>(std::min<std::size_t>(kMaxThreads, round_up(target.columns / kUnit, kWarp)));
    }
    const std::size_t with_row = launch.shared_bytes + (staged_floats(target.columns) * sizeof(float));
    launch.spills = with_row > kSharedBytes;
    if (!launch.spills) launch.shared_bytes = with_row;
    return launch;
}

Launch decoder_launch(const Rows& rows) {
    Launch launch = flat_launch("", rows.count() / kUnit);
#define QL_PICK(name, codec) \
    case codec: launch.kernel = #name; break;
    switch (rows.encoding.codec) {
        QL_DECODERS(QL_PICK)
        case Codec::Blocks: throw std::logic_error("blocks have no GPU kernel");
    }
#undef QL_PICK
    return launch;
}

Rows CudaWorker::DeviceRows::upload(Rows rows) {
    rows.codes = codes.upload(rows.codes, rows.code_bytes());
    rows.row_scales = row_scales.upload(rows.row_scales, rows.row_scale_count());
    rows.block_scales = block_scales.upload(rows.block_scales, rows.block_scale_count());
    return rows;
}

MutableRows CudaWorker::DeviceRows::reserve(const Encoding& encoding, const Rows& like) {
    MutableRows rows{encoding, like.rows, like.columns};
    rows.codes = codes.reserve<std::uint8_t>(rows.code_bytes());
    rows.row_scales = row_scales.reserve<float>(rows.row_scale_count());
    rows.block_scales = block_scales.reserve<std::uint8_t>(rows.block_scale_count());
    return rows;
}

std::size_t CudaWorker::queue_encode(const Rows& source, const MutableRows& target) {
    const Launch launch = encoder_launch(target);
    stream_.launch(
        launch, {.source = source,
                 .target = target,
                 .spill = launch.spills ? spill_.reserve<float>(source.rows * staged_floats(source.columns)) : nullptr,
                 .sums = encode_sums_.reserve<PartialSums>(launch.blocks)});
    return launch.blocks;
}

float* CudaWorker::queue_decode(const Rows& rows, Buffer& values) {
    auto* address = values.reserve<float>(rows.count());
    stream_.launch(decoder_launch(rows), {.source = rows, .values = address});
    return address;
}

ErrorSums CudaWorker::total(const Buffer& sums, std::size_t count) {
    std::vector<PartialSums> parts(count);
    sums.finish_download(parts.data());
    ErrorSums result;
    for (const PartialSums& part : parts) result.add(part);
    return result;
}

ErrorSums CudaWorker::encode(const Rows& source, const MutableRows& target) {
    const std::size_t parts = queue_encode(first_.upload(source), second_.reserve(target.encoding, source));
    for (Buffer* buffer : {&second_.codes, &second_.row_scales, &second_.block_scales, &encode_sums_})
        buffer->start_download();
    stream_.synchronize();
    second_.codes.finish_download(target.codes);
    second_.row_scales.finish_download(target.row_scales);
    second_.block_scales.finish_download(target.block_scales);
    return total(encode_sums_, parts);
}

void CudaWorker::decode(const Rows& rows, std::span<float> values) {
    queue_decode(first_.upload(rows), first_values_);
    first_values_.start_download();
    stream_.synchronize();
    first_values_.finish_download(values.data());
}

ErrorSums CudaWorker::compare_on_device(const Rows& reference, const Rows& candidate, Histogram* errors) {
    const std::size_t segments = reference.rows * divide_up(reference.columns, kSumSegment);
    Arguments arguments{
        .source = float_rows({queue_decode(reference, first_values_), reference.count()}, reference.rows),
        .values = queue_decode(candidate, second_values_),
        .sums = segment_sums_.reserve<PartialSums>(segments)};
    if (errors != nullptr) {
        arguments.bins = bins_.reserve<unsigned long long>(kBinCount);
        bins_.clear();
    }
    stream_.launch(flat_launch("difference", segments * kThreadsPerSegment), arguments);
    segment_sums_.start_download();
    if (errors != nullptr) bins_.start_download();
    stream_.synchronize();
    if (errors != nullptr) {
        Histogram counted;
        bins_.finish_download(counted.bins().data());
        errors->merge(counted);
    }
    return total(segment_sums_, segments);
}

ErrorSums CudaWorker::measure(const Rows& source, const Encoding& encoding, Histogram* errors) {
    const Rows uploaded = first_.upload(source);
    const MutableRows encoded = second_.reserve(encoding, source);
    queue_encode(uploaded, encoded);
    return compare_on_device(uploaded, encoded.view(), errors);
}

ErrorSums CudaWorker::compare(const Rows& reference, const Rows& candidate, Histogram* errors) {
    return compare_on_device(first_.upload(reference), second_.upload(candidate), errors);
}

std::array<double, 3> CudaWorker::time_kernels(const Rows& source, const Encoding& encoding, int repeats) {
    const Rows uploaded = first_.upload(source);
    const MutableRows encoded = second_.reserve(encoding, source);
    const auto seconds_of = [&](const auto& queue) {
        queue();
        stream_.synchronize();
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < repeats; ++i) queue();
        stream_.synchronize();
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats;
    };
    const Driver& driver = stream_.driver();
    return {seconds_of([&] { queue_encode(uploaded, encoded); }),
            seconds_of([&] { queue_decode(encoded.view(), first_values_); }), seconds_of([&] {
                driver.check(driver.cuMemcpyDtoDAsync(first_values_.address(), first_.codes.address(),
                                                      source.code_bytes(), stream_.handle()),
                             "copying within the GPU");
            })};
}

}  // namespace ql::gpu
