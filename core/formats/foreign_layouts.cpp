// The 4-bit layouts that are read and never written: bitsandbytes, AWQ and SVDQuant.

#include "core/formats/readers.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace ql::readers {
namespace {

/// Even columns are in the low nibble.
int nibble_at(const std::uint8_t* row, std::size_t column) { return (row[column / 2] >> (4 * (column % 2))) & 0xF; }

struct BitsAndBytes {
    const Tensor* weight = nullptr;
    const Tensor* levels = nullptr;
    const Tensor* peaks = nullptr;
    const Tensor* nested_peaks = nullptr;
    const Tensor* nested_levels = nullptr;
    std::uint64_t columns = 0;
    std::uint64_t block = 0;
    std::uint64_t nested_block = 0;
    float nested_offset = 0;

    void read_peaks(std::uint64_t first, std::span<float> out) const {
        peaks->read_floats(first, out);
        if (nested_peaks == nullptr) return;
        std::array<float, 256> table{};
        nested_levels->read_floats(0, table);
        const std::uint64_t top = first / nested_block;
        std::vector<float> outer(((first + out.size() - 1) / nested_block) - top + 1);
        nested_peaks->read_floats(top, outer);
        for (std::size_t i = 0; i < out.size(); ++i) {
            out[i] =
                (table[static_cast<std::size_t>(out[i])] * outer[((first + i) / nested_block) - top]) + nested_offset;
        }
    }

    /// The matrix is flattened, so blocks and bytes may straddle rows. Its first element is the high nibble.
    void operator()(std::uint64_t first_row, std::size_t /*count*/, std::span<float> values, ReadBuffer& buffer) const {
        const std::uint64_t first = first_row * columns;
        const std::uint64_t end = first + values.size();
        buffer.bytes.resize(divide_up(end, 2) - (first / 2));
        weight->read(first / 2, buffer.bytes);
        buffer.scales.resize(divide_up(end, block) - (first / block));
        read_peaks(first / block, buffer.scales);
        std::array<float, 16> table{};
        levels->read_floats(0, table);
        for (std::uint64_t i = first; i < end;) {
            const float peak = buffer.scales[(i / block) - (first / block)];
            for (const std::uint64_t stop = std::min(end, ((i / block) + 1) * block); i < stop; ++i) {
                values[i - first] = table[nibble_at(buffer.bytes.data(), (i - (first / 2 * 2)) ^ 1U)] * peak;
            }
        }
    }
};

struct Awq {
    const Tensor* weight;
    const Tensor* scales;
    const Tensor* zeros;
    std::uint64_t group;

    void operator()(std::uint64_t first, std::size_t count, std::span<float> values, ReadBuffer& buffer) const {
        const std::size_t columns = values.size() / count;
        const std::size_t groups = columns / group;
        buffer.bytes.resize(values.size() / 2);
        weight->read(first * columns / 2, buffer.bytes);
        buffer.scales.resize(2 * groups * count);
        const auto scale = std::span(buffer.scales).first(groups * count);
        const auto zero = std::span(buffer.scales).last(groups * count);
        read_transposed(*scales, first, count, scale);
        read_transposed(*zeros, first, count, zero);
        for (std::size_t run = 0; run < count * groups; ++run) {
            const std::size_t at = (run % groups * count) + (run / groups);
            for (std::size_t i = run * group; i < (run + 1) * group; ++i) {
                values[i] = (static_cast<float>(nibble_at(buffer.bytes.data(), i) - 8) * scale[at]) + zero[at];
            }
        }
    }
};

struct SvdQuant {
    static constexpr std::uint64_t kGroup = 64;
    static constexpr std::uint64_t kTileRows = 128;

    const Tensor* weight = nullptr;
    const Tensor* scales = nullptr;
    const Tensor* up = nullptr;
    const Tensor* down = nullptr;
    const Tensor* smooth = nullptr;
    bool tiled = false;
    std::uint64_t columns = 0;
    std::uint64_t rank = 0;

    /// Caches the smoothing factors, then `down` as [rank, columns].
    void cache_shared(ReadBuffer& buffer) const {
        if (buffer.cached_tensor == down) return;
        buffer.cached_floats.resize((rank + 1) * columns);
        smooth->read_floats(0, std::span(buffer.cached_floats).first(columns));
        std::vector<float> stored(rank * columns);
        down->read_floats(0, stored);
        for (std::size_t i = 0; i < stored.size(); ++i)
            buffer.cached_floats[(((i % rank) + 1) * columns) + (i / rank)] = stored[i];
        buffer.cached_tensor = down;
    }

    /// Rows that lie within one tile of 128.
    void decode_within_tile(std::uint64_t first, std::size_t count, std::span<float> values, ReadBuffer& buffer) const {
        const std::size_t groups = columns / kGroup;
        const std::uint64_t tile = first / kTileRows;
        // A tile stores each group of all its rows together, so its figures are [groups or rank, 128].
        const std::size_t stride = tiled ? kTileRows : count;
        const std::size_t skipped = tiled ? first % kTileRows : 0;
        buffer.bytes.resize(stride * columns / 2);
        weight->read((first - skipped) * columns / 2, buffer.bytes);
        buffer.scales.resize((groups + rank) * stride);
        const auto scale = std::span(buffer.scales).first(groups * stride);
        const auto factors = std::span(buffer.scales).last(rank * stride);
        if (tiled) scales->read_floats(tile * scale.size(), scale);
        else read_transposed(*scales, first, count, scale);
        up->read_floats((first - skipped) * rank, factors);

        for (std::size_t r = skipped; r < skipped + count; ++r) {
            const auto row = values.subspan((r - skipped) * columns, columns);
            for (std::size_t c = 0; c < columns; ++c) {
                const std::size_t group = c / kGroup;
                const std::size_t at = tiled ? (((group * kTileRows) + r) * kGroup) + (c % kGroup) : (r * columns) + c;
                row[c] = static_cast<float>((nibble_at(buffer.bytes.data(), at) ^ 8) - 8) *
                         scale[(group * stride) + r] / buffer.cached_floats[c];
            }
            for (std::size_t k = 0; k < rank; ++k) {
                const float factor = factors[tiled ? (k * kTileRows) + r : (r * rank) + k];
                const float* basis = buffer.cached_floats.data() + ((k + 1) * columns);
                for (std::size_t c = 0; c < columns; ++c) row[c] += factor * basis[c];
            }
        }
    }

    void operator()(std::uint64_t first, std::size_t count, std::span<float> values, ReadBuffer& buffer) const {
        cache_shared(buffer);
        for (std::size_t done = 0; done < count;) {
            const std::size_t length = std::min<std::size_t>(count - done, kTileRows - ((first + done) % kTileRows));
            decode_within_tile(first + done, length, values.subspan(done * columns, length * columns), buffer);
            done += length;
        }
    }
};

}  // namespace

Layout bitsandbytes(const StoredLayer& layer, Role state_role) {
    const Tensor& state_tensor = *layer.companion(state_role);
    if (state_tensor.bytes() > kMaxMarkerBytes) reject(Defect::DamagedMarker, "its quant_state is too large");
    const Marker state(state_tensor.read_text());
    const Json shape = state.json().value("shape", Json());
    const auto is_side = [](const Json& side) { return side.is_number_unsigned() && side > 0 && side < (1U << 31U); };
    BitsAndBytes reader{.weight = layer.weight, .block = state.number("blocksize").value_or(0)};
    if (!shape.is_array() || shape.size() != 2 || !std::ranges::all_of(shape, is_side) || reader.block == 0 ||
        reader.block > kMaxColumns) {
        reject(Defect::DamagedMarker, "its quant_state gives no matrix shape or no blocksize");
    }
    Layout layout = matrix_layout(state_role == Role::BnbNf4State ? "bnb-nf4" : "bnb-fp4", Scheme::BitsAndBytes, 4,
                                  shape[0].get<std::uint64_t>(), shape[1].get<std::uint64_t>());
    const std::uint64_t count = element_count(layout.shape);
    if (layer.weight->bytes() != divide_up(count, 2))
        wrong_shape(*layer.weight, fmt::format("a tensor of {} bytes", divide_up(count, 2)));
    reader.columns = layout.columns;
    reader.levels = &required(layer, {Role::BnbLevels});
    reader.peaks = &required(layer, {Role::BnbPeaks});
    require_floats(*reader.levels, {16});
    const std::uint64_t blocks = divide_up(count, reader.block);
    if (reader.peaks->dtype == DType::U8) {
        reader.nested_peaks = &required(layer, {Role::BnbNestedPeaks});
        reader.nested_levels = &required(layer, {Role::BnbNestedLevels});
        reader.nested_block = state.number("nested_blocksize").value_or(0);
        const Json offset = state.json().value("nested_offset", Json());
        if (reader.nested_block == 0 || reader.nested_block > kMaxColumns || !offset.is_number()) {
            reject(Defect::DamagedMarker, "its quant_state lacks nested_blocksize or nested_offset");
        }
        reader.nested_offset = offset.get<float>();
        if (reader.peaks->shape != Shape{blocks}) wrong_shape(*reader.peaks, shape_text({blocks}));
        require_floats(*reader.nested_peaks, {divide_up(blocks, reader.nested_block)});
        require_floats(*reader.nested_levels, {256});
    } else {
        require_floats(*reader.peaks, {blocks});
    }
    read_values_with(layout, reader);
    return layout;
}

Layout awq(const StoredLayer& layer, const Marker& marker) {
    require_byte_matrix(*layer.weight);
    Layout layout = matrix_layout("awq-w4a16", Scheme::Awq, 4, layer.weight->shape[0], layer.weight->shape[1] * 2);
    const Awq reader{layer.weight, &required(layer, {Role::Scale}), &required(layer, {Role::Zeros, Role::Zero}),
                     marker.number("group_size").value_or(64)};
    if (reader.group == 0 || layout.columns % reader.group != 0) {
        reject(Defect::WrongShape, "its group_size {} does not divide its width {}", reader.group, layout.columns);
    }
    if (layer.has(Role::InputFactors))
        reject(Defect::Unsupported, "it has a pre_quant_scale, which awq_w4a16 does not define");
    for (const Tensor* tensor : {reader.scales, reader.zeros})
        require_floats(*tensor, {layout.columns / reader.group, layout.rows});
    read_values_with(layout, reader);
    return layout;
}

Layout svdquant(const StoredLayer& layer, const Marker& marker) {
    if (marker.is_true("act_unsigned"))
        reject(Defect::Unsupported, "it shifts its input (act_unsigned), so no dense weight equals it");
    const std::string basis = marker.word("lowrank_branch_input_basis");
    if (!basis.empty() && basis != "raw" && !marker.is_true("proj_down_smooth_folded")) {
        reject(Defect::Unsupported, "its low-rank branch takes '{}' input, which is not documented",
               shortened(basis, 40));
    }
    const Shape& stored = layer.weight->shape;
    SvdQuant reader{.weight = layer.weight, .tiled = stored.size() == 4};
    if (!reader.tiled) require_byte_matrix(*layer.weight);
    if (info(layer.weight->dtype).bits != 8 || layer.weight->count() == 0 ||
        (reader.tiled ? stored[2] != 32 || stored[3] != 128 : stored[1] % 32 != 0)) {
        wrong_shape(*layer.weight, "bytes of shape [N, K/2] or [N/128, K/64, 32, 128]");
    }
    Layout layout =
        matrix_layout("svdquant-w4a4", Scheme::SvdQuant, 4, stored[0] * (reader.tiled ? SvdQuant::kTileRows : 1),
                      stored[1] * (reader.tiled ? SvdQuant::kGroup : 2));
    reader.columns = layout.columns;
    reader.scales = &required(layer, {Role::Scale});
    reader.up = &required(layer, {Role::ProjUp, Role::WeightProjUp});
    reader.down = &required(layer, {Role::ProjDown, Role::WeightProjDown});
    reader.smooth = &required(layer, {Role::Smoothing, Role::WeightSmoothing});
    reader.rank = reader.down->count() / layout.columns;
    const std::uint64_t groups = layout.columns / SvdQuant::kGroup;
    require_floats(*reader.down, {layout.columns, reader.rank});
    require_floats(*reader.smooth, {layout.columns});
    require_floats(*reader.scales,
                   reader.tiled ? Shape{stored[0], groups, SvdQuant::kTileRows} : Shape{groups, layout.rows});
    require_floats(*reader.up,
                   reader.tiled ? Shape{stored[0], reader.rank, SvdQuant::kTileRows} : Shape{layout.rows, reader.rank});
    if (reader.down->count() > 8 * kMaxColumns)
        reject(Defect::Unsupported, "its low-rank branch is too large to hold in memory");
    read_values_with(layout, reader);
    return layout;
}

}  // namespace ql::readers
