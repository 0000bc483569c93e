// Reads svdquant_w4a4: a low-rank product, plus its smoothed remainder in 4-bit integers.

#include "core/formats/readers.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ql::readers {
namespace {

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
                const std::size_t in_tile = (((group * kTileRows) + r) * kGroup) + (c % kGroup);
                const int nibble = nibble_at(buffer.bytes.data(), tiled ? in_tile : (r * columns) + c);
                const auto code = static_cast<float>((nibble ^ 8) - 8);
                const float smoothing = buffer.cached_floats[c];
                row[c] = code * scale[(group * stride) + r] / smoothing;
            }

            // The low-rank branch: this row of `up` times `down`.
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
    const bool shape_fits = reader.tiled ? stored[2] == 32 && stored[3] == 128 : stored[1] % 32 == 0;
    if (info(layer.weight->dtype).bits != 8 || layer.weight->count() == 0 || !shape_fits) {
        wrong_shape(*layer.weight, "bytes of shape [N, K/2] or [N/128, K/64, 32, 128]");
    }

    const std::uint64_t rows = reader.tiled ? stored[0] * SvdQuant::kTileRows : stored[0];
    const std::uint64_t columns = reader.tiled ? stored[1] * SvdQuant::kGroup : stored[1] * 2;
    Layout layout = matrix_layout("svdquant-w4a4", Scheme::SvdQuant, 4, rows, columns);
    reader.columns = layout.columns;
    reader.scales = &required(layer, {Role::Scale});
    reader.up = &required(layer, {Role::ProjUp, Role::WeightProjUp});
    reader.down = &required(layer, {Role::ProjDown, Role::WeightProjDown});
    reader.smooth = &required(layer, {Role::Smoothing, Role::WeightSmoothing});
    reader.rank = reader.down->count() / layout.columns;

    const std::uint64_t groups = layout.columns / SvdQuant::kGroup;
    require_floats(*reader.down, {layout.columns, reader.rank});
    require_floats(*reader.smooth, {layout.columns});
    if (reader.tiled) {
        require_floats(*reader.scales, {stored[0], groups, SvdQuant::kTileRows});
        require_floats(*reader.up, {stored[0], reader.rank, SvdQuant::kTileRows});
    } else {
        require_floats(*reader.scales, {groups, rows});
        require_floats(*reader.up, {rows, reader.rank});
    }
    if (reader.down->count() > 8 * kMaxColumns)
        reject(Defect::Unsupported, "its low-rank branch is too large to hold in memory");
    read_values_with(layout, reader);
    return layout;
}

}  // namespace ql::readers
