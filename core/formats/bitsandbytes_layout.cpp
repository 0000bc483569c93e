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
