// Reads nf4 and fp4 as bitsandbytes stores them: sixteen levels, scaled by the peak of each block.

#include "core/formats/readers.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace ql::readers {
namespace {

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

    /// With nesting, the peaks are 8-bit codes themselves, under peaks of their own and one offset.
    void read_peaks(std::uint64_t first, std::span<float> out) const {
        peaks->read_floats(first, out);
        if (nested_peaks == nullptr) return;

        std::array<float, 256> table{};
        nested_levels->read_floats(0, table);
        const std::uint64_t first_outer = first / nested_block;
        const std::uint64_t last_outer = (first + out.size() - 1) / nested_block;
        std::vector<float> outer_peaks(last_outer - first_outer + 1);
        nested_peaks->read_floats(first_outer, outer_peaks);

        for (std::size_t i = 0; i < out.size(); ++i) {
            const float level = table[static_cast<std::size_t>(out[i])];
            const float outer_peak = outer_peaks[((first + i) / nested_block) - first_outer];
            out[i] = (level * outer_peak) + nested_offset;
        }
    }

    /// The matrix is flattened, so blocks and bytes may straddle rows. Its first element is the high nibble.
    void operator()(std::uint64_t first_row, std::size_t /*count*/, std::span<float> values, ReadBuffer& buffer) const {
        const std::uint64_t first = first_row * columns;
        const std::uint64_t end = first + values.size();
        const std::uint64_t first_byte = first / 2;
        const std::uint64_t first_block = first / block;
        buffer.bytes.resize(divide_up(end, 2) - first_byte);
        weight->read(first_byte, buffer.bytes);
        buffer.scales.resize(divide_up(end, block) - first_block);
        read_peaks(first_block, buffer.scales);
        std::array<float, 16> table{};
        levels->read_floats(0, table);

        for (std::size_t b = 0; b < buffer.scales.size(); ++b) {
            const std::uint64_t block_start = (first_block + b) * block;
            const std::uint64_t block_end = std::min(end, block_start + block);
            for (std::uint64_t i = std::max(first, block_start); i < block_end; ++i) {
                const std::uint64_t nibble = (i - (2 * first_byte)) ^ 1U;
                values[i - first] = table[nibble_at(buffer.bytes.data(), nibble)] * buffer.scales[b];
            }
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

}  // namespace ql::readers
