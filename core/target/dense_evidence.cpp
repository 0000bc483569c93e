#include "core/target/dense_evidence.h"

#include "core/base/error.h"

#include <algorithm>

namespace ql {
namespace {

/// Whether the value can be neither an integer code nor an fp8 code that was merely widened.
bool is_off_every_grid(float value) {
    return std::isfinite(value) && value != std::nearbyint(value) && value != scalar::to_minifloat<E4M3>(value).value &&
           value != scalar::to_minifloat<E5M2>(value).value;
}

/// Whether the row is made of whole multiples of one step, as codes times a row scale are.
bool lies_on_a_grid(std::span<const float> row, int largest_code) {
    const double peak = std::abs(std::ranges::max(row, {}, [](float value) { return std::abs(value); }));
    // The peak's own code depends on how the scale was chosen. Rotating back gives a grid too, but a finer one.
    for (int top = largest_code / 2; top <= largest_code; ++top) {
        double distance = 0;
        std::size_t count = 0;
        for (const float value : row.first(std::min<std::size_t>(row.size(), 256))) {
            const double code = std::abs(value) / peak * top;
            // Values near zero and the peak itself lie on any grid.
            if (!(code > 0.5 && code < top - 0.5)) continue;
            distance += std::abs(code - std::nearbyint(code));
            ++count;
        }
        // Free values are a quarter step away on average. Rounding to BF16 moves true multiples by about a tenth.
        if (count >= 40 && distance < 0.15 * static_cast<double>(count)) return true;
    }
    return false;
}

bool most_rows_lie_on_grids(std::span<const float> values, std::size_t columns, const Marker& marker) {
    const int largest_code = marker.format() == format_named("w4a4").comfy.marker_name ? 8 : 128;
    const std::size_t rows = std::min<std::size_t>(values.size() / columns, 5);
    std::size_t on_grid = 0;
    for (std::size_t row = 0; row < rows; ++row)
        on_grid += lies_on_a_grid(values.subspan(row * columns, columns), largest_code) ? 1 : 0;
    return 2 * on_grid > rows;
}

bool marked_rotated(const Marker& marker) {
    return marker.is_true("convrot") || std::ranges::any_of(all_formats(), [&](const Format& format) {
               return format.rotated && format.encoding.codec != Codec::Int8 &&
                      format.comfy.marker_name == marker.format();
           });
}

}  // namespace

std::optional<std::string> doubt_about_dense(const Layer& layer) {
    constexpr std::uint64_t kSample = 65536;
    const Tensor& weight = *layer.stored.weight;
    const std::uint64_t columns = weight.shape.size() == 2 ? weight.shape[1] : 0;
    const bool by_rows = columns > 0 && columns <= kMaxColumns;
    std::vector<float> values(std::min(weight.count(), by_rows ? round_up(kSample, columns) : kSample));
    weight.read_floats(0, values);
    // Zeros are zeros under any scale.
    if (values.size() == weight.count() && std::ranges::count(values, 0.0F) == std::ssize(values)) return std::nullopt;
    if (std::ranges::none_of(values, is_off_every_grid)) return "its values look like codes that have lost their scale";
    if (by_rows && marked_rotated(*layer.marker) && most_rows_lie_on_grids(values, columns, *layer.marker))
        return "its values look like codes that were scaled, but never rotated back";
    return std::nullopt;
}

void require_trusted_dense(const Checkpoint& source, const Layer& layer) {
    if (layer.layout.defect != Defect::StaleMarker || !layer.marker) return;
    if (const auto doubt = doubt_about_dense(layer)) {
        fail(ErrorCode::Refused, "{}: layer {} cannot be trusted: {}, and {}; get the original", source.name(),
             layer.name, layer.layout.problem, *doubt);
    }
}

}  // namespace ql
