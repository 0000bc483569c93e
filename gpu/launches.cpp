#include "gpu/launches.h"

#include "core/compute/backend.h"

#include <algorithm>

namespace ql::gpu {
namespace {

/// What every card gives a block without asking.
constexpr std::size_t kSharedBytes = std::size_t{48} * 1024;

Launch flat_launch(std::string kernel, std::size_t threads) {
    return {std::move(kernel), static_cast<unsigned>(divide_up(threads, kMaxThreads)), kMaxThreads};
}

Launch warp_per_row(std::string kernel, std::size_t rows) {
    return {std::move(kernel), static_cast<unsigned>(rows), kWarp, sizeof(SharedHead) + sizeof(SharedWarp)};
}

std::size_t staged_row_bytes(std::size_t columns) {
    return sizeof(SharedHead) + (staged_floats(columns) * sizeof(float));
}

/// A thread block for each row, which it holds rotated.
Launch staged_launch(Batch& batch, std::string kernel, const MutableRows& target) {
    Launch launch{std::move(kernel), static_cast<unsigned>(target.rows), kMaxThreads};
    // The search for a row's scale has a thread for each lane of each trial.
    if (!is_integer(target.encoding.codec) || target.encoding.scales == ScaleMode::Standard)
        launch.threads =
            static_cast<unsigned>(std::min<std::size_t>(kMaxThreads, round_up(target.columns / kUnit, kWarp)));
    if (spills(target.encoding, target.columns))
        launch.arguments.spill = batch.device().take<float>(target.rows * staged_floats(target.columns));
    else launch.shared_bytes = staged_row_bytes(target.columns);
    return launch;
}

// Each of these returns the name of the kernel that fits, from one of the lists in arguments.h.
#define QL_BY_CODEC(name, wanted) \
    if (encoding.codec == (wanted)) return #name;
#define QL_BY_BLOCK(name, wanted, size) \
    if (encoding.codec == (wanted) && (encoding.block == 0 || encoding.block == (size))) return #name;
#define QL_BY_GROUP(name, size, with_min) \
    if (layout.group == (size) && layout.has_min == (with_min)) return #name;

std::string block_encoder_name(const BlockLayout& layout, Rounding rounding) {
    if (layout.is_one_group()) return rounding == Rounding::Calibrated ? "feed_small" : "encode_small";
    if (rounding == Rounding::Calibrated) {
        QL_K_FEEDERS(QL_BY_GROUP)
    }
    QL_K_ENCODERS(QL_BY_GROUP)
    throw std::logic_error("this block type has no encoder");
}

std::string encoder_name(const Encoding& encoding) {
    if (is_in_blocks(encoding.codec)) return block_encoder_name(layout_of(encoding.block_type), encoding.rounding);
    if (encoding.rounding == Rounding::Calibrated) {
        QL_ROW_FEEDERS(QL_BY_BLOCK)
    } else {
        QL_FLAT_ENCODERS(QL_BY_CODEC)
        QL_ROW_ENCODERS(QL_BY_BLOCK)
    }
    throw std::logic_error("this encoding has no encoder");
}

std::string decoder_name(const Encoding& encoding) {
#define QL_CASE(name, codec) \
    case codec: return #name;
    switch (encoding.codec) { QL_DECODERS(QL_CASE) }
#undef QL_CASE
    return "";
}

#undef QL_BY_CODEC
#undef QL_BY_BLOCK
#undef QL_BY_GROUP

Launch encoder_launch(Batch& batch, const MutableRows& target) {
    const Encoding& encoding = target.encoding;
    if (encoding.rounding == Rounding::Calibrated) return warp_per_row(encoder_name(encoding), target.rows);
    if (has_row_scales(encoding.codec)) return staged_launch(batch, encoder_name(encoding), target);
    if (!is_in_blocks(encoding.codec)) return flat_launch(encoder_name(encoding), target.count() / kUnit);

    const std::size_t group = layout_of(encoding.block_type).group;
    Launch launch = flat_launch(encoder_name(encoding), target.count() / group);
    launch.shared_bytes += encoding.code_bytes(kMaxThreads * group);
    return launch;
}

/// Also sets the target's row scales.
Rows queue_rotation(Batch& batch, const Rows& source, const MutableRows& target) {
    auto* values = batch.device().take<float>(source.count());
    Launch launch = staged_launch(batch, "rotate_rows", target);
    launch.arguments.source = source;
    launch.arguments.target = target;
    launch.arguments.values = values;
    batch.add(std::move(launch));
    return float_rows({values, source.count()}, source.rows);
}

/// The comparisons only read them.
float* values_in(const Rows& rows) { return const_cast<float*>(reinterpret_cast<const float*>(rows.codes)); }

}  // namespace

bool runs_on_gpu(const Encoding& encoding, std::size_t columns) {
    // A row with a 1-bit plane starts on a multiple of 8 bytes only at every 64 columns.
    const std::size_t multiple = encoding.bits == 3 || encoding.bits == 5 ? 4 * kUnit : kUnit;
    return is_in_blocks(encoding.codec) || (columns % multiple == 0 && encoding.rotation <= kMaxWarpRotation);
}

bool spills(const Encoding& encoding, std::size_t columns) {
    return has_row_scales(encoding.codec) && staged_row_bytes(columns) > kSharedBytes;
}

MutableRows reserve_rows(Batch& batch, const Encoding& encoding, const Rows& like) {
    MutableRows rows{encoding, like.rows, like.columns};
    rows.codes = batch.device().take<std::uint8_t>(rows.code_bytes());
    rows.row_scales = batch.device().take<float>(rows.row_scale_count());
    rows.block_scales = batch.device().take<std::uint8_t>(rows.block_scale_count());
    return rows;
}

std::span<const PartialSums> queue_encode(Batch& batch, const Rows& source, const MutableRows& target,
                                          const Feedback& feedback) {
    const Encoding& encoding = target.encoding;
    const bool rotates_first = encoding.rounding == Rounding::Calibrated && has_row_scales(encoding.codec);
    const Rows input = rotates_first ? queue_rotation(batch, source, target) : source;

    Launch launch = encoder_launch(batch, target);
    launch.arguments.source = input;
    launch.arguments.target = target;
    launch.arguments.sums = batch.device().take<PartialSums>(launch.blocks);
    launch.arguments.feedback = feedback;
    if (is_in_blocks(encoding.codec)) launch.arguments.layout = layout_of(encoding.block_type);
    batch.add(launch);
    return {launch.arguments.sums, launch.blocks};
}

Rows queue_decode(Batch& batch, const Rows& rows) {
    if (rows.encoding.codec == Codec::F32) return rows;
    Launch launch = flat_launch(decoder_name(rows.encoding), rows.count() / kUnit);
    launch.arguments = {.source = rows, .values = batch.device().take<float>(rows.count())};
    if (is_in_blocks(rows.encoding.codec)) {
        launch.arguments.layout = layout_of(rows.encoding.block_type);
        launch.arguments.source.encoding.levels = kUnevenLevels;
    }
    batch.add(launch);
    return float_rows({launch.arguments.values, rows.count()}, rows.rows);
}

std::span<const PartialSums> queue_difference(Batch& batch, const Rows& reference, const Rows& candidate,
                                              unsigned* bins) {
    const std::size_t segments = reference.rows * divide_up(reference.columns, kSumSegment);
    Launch launch = flat_launch("difference", segments * kThreadsPerSegment);
    launch.arguments = {
        .source = reference, .values = values_in(candidate), .sums = batch.device().take<PartialSums>(segments)};
    if (bins != nullptr) {
        launch.arguments.bins = bins;
        launch.shared_bytes += sizeof(SharedBins);
        batch.add(Clearing{bins, kBinCount * sizeof(unsigned)});
    }
    batch.add(launch);
    return {launch.arguments.sums, segments};
}

std::span<const float> queue_weigh(Batch& batch, const Rows& reference, const Rows& candidate,
                                   const InputMoment& moment) {
    Launch launch = warp_per_row("weigh", reference.rows);
    launch.arguments = {.source = reference,
                        .values = values_in(candidate),
                        .outputs = batch.device().take<float>(2 * reference.rows),
                        .moment = moment};
    batch.add(launch);
    return {launch.arguments.outputs, 2 * reference.rows};
}

void queue_product(Batch& batch, const Product& product, SumsStart start, float* sums) {
    Launch launch = flat_launch("multiply", divide_up(product.rows, kProductRows) * product.columns);
    launch.arguments.values = sums;
    launch.arguments.product = product;
    launch.arguments.start = start;
    batch.add(std::move(launch));
}

}  // namespace ql::gpu
