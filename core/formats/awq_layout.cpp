// Reads awq_w4a16: 4-bit integers with a scale and an offset per group of columns.

#include "core/formats/readers.h"

#include <cstdint>
#include <span>

namespace ql::readers {
namespace {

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

        for (std::size_t row = 0; row < count; ++row) {
            for (std::size_t g = 0; g < groups; ++g) {
                const std::size_t transposed = (g * count) + row;
                const std::size_t start = (row * columns) + (g * group);
                for (std::size_t i = start; i < start + group; ++i) {
                    const auto code = static_cast<float>(nibble_at(buffer.bytes.data(), i) - 8);
                    values[i] = (code * scale[transposed]) + zero[transposed];
                }
            }
        }
    }
};

}  // namespace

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

}  // namespace ql::readers
