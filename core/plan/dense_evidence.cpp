#include "core/plan/dense_evidence.h"

#include "core/base/error.h"

#include <algorithm>

namespace ql {
namespace {

bool is_off_every_grid(float value) {
    return std::isfinite(value) && value != std::nearbyint(value) && value != scalar::to_minifloat<E4M3>(value).value &&
           value != scalar::to_minifloat<E5M2>(value).value;
}

/// Whether the rows are whole multiples of their peak over `limit`, as codes times a row scale are.
bool lies_on_row_grids(std::span<const float> values, std::size_t columns, double limit) {
    double distance = 0;
    std::size_t count = 0;
    for (std::size_t first = 0; first < values.size(); first += columns) {
        const auto row = values.subspan(first, columns);
        const double peak = std::abs(std::ranges::max(row, {}, [](float value) { return std::abs(value); }));
        for (const float value : row) {
            const double code = std::abs(value) / peak * limit;
            // Values near zero and the peak itself lie on any grid.
            if (!(code > 0.5 && code < limit - 0.5)) continue;
            distance += std::abs(code - std::nearbyint(code));
            ++count;
        }
    }
    // Free values are a quarter step away on average. Rounding to BF16 moves true multiples by about a twentieth.
    return count >= 64 && distance < 0.15 * static_cast<double>(count);
}

bool marked_rotated(const Marker& marker) { return marker.is_true("convrot") || marker.format() == "convrot_w4a4"; }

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
    if (by_rows && marked_rotated(*layer.marker) &&
        (lies_on_row_grids(values, columns, 127) || lies_on_row_grids(values, columns, 7)))
        return "its values look like codes that were scaled, but never rotated back";
    return std::nullopt;
}

void require_trusted_dense(const Checkpoint& source, const Layer& layer) {
    if (layer.layout.trouble != Trouble::StaleMarker || !layer.marker) return;
    if (const auto doubt = doubt_about_dense(layer)) {
        fail(ErrorCode::Refused, "{}: layer {} cannot be trusted: {}, and {}; get the original", source.name(),
             layer.name, layer.layout.problem, *doubt);
    }
}

}  // namespace ql
