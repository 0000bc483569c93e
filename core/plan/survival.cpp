#include "core/plan/survival.h"

#include "core/compute/kernels.h"
#include "core/compute/tensor_scale.h"
#include "core/source/adapters.h"
#include "core/source/patch.h"

#include <algorithm>
#include <map>

namespace ql {
namespace {

constexpr std::size_t kSampledLayers = 16;
constexpr double kMostlyErased = 0.5;
constexpr double kPartlyErased = 0.9;

struct Survival {
    double left = 0;   ///< The sum of each change times what rounding leaves of it.
    double whole = 0;  ///< The sum of the changes' squares.

    double share() const { return whole > 0 ? std::max(left / whole, 0.0) : 1; }
};

const Format& written_format(const PlannedLayer& layer) {
    return layer.choice.format != nullptr ? *layer.choice.format : *dense_format_of(layer.source->stored.weight->dtype);
}

std::vector<float> sample_of(const Layer& layer, const Shape& shape) {
    const std::uint64_t columns = row_length(shape);
    std::vector<float> values;
    for (const Slice rows : sample_of_rows(shape)) {
        values.resize(values.size() + (rows.count * columns));
        read_padded_rows(layer, rows.first, columns, std::span(values).last(rows.count * columns));
    }
    return values;
}

/// A sample does not show a tensor's peak. In the source's own format, its scale is nearly what the job will find.
Encoding encoding_for(const PlannedLayer& layer, std::span<const float> sample) {
    Encoding encoding = layer.choice.format != nullptr ? layer.choice.encoding : written_format(layer).encoding;
    // Calibrated rounding has the same steps, and its tables are too slow to make for a plan.
    encoding.rounding = Rounding::Nearest;
    if (!has_tensor_scale(encoding.codec) || encoding.is_bare_cast) return encoding;

    const Layout& source = layer.source->origin.unmerged->layout;
    Range range;
    for (const float value : sample) range.peak = std::max(range.peak, std::abs(value));
    encoding.tensor_scale = tensor_scale_for(encoding, range, DType::F32);
    if (source.reads_as_stored && source.encoding.codec == encoding.codec) {
        ReadBuffer buffer;
        encoding.tensor_scale = source.read(0, 1, buffer).encoding.tensor_scale;
    }
    return encoding;
}

std::vector<float> rounded(std::vector<float> values, const Encoding& encoding, std::size_t columns) {
    if (encoding.codec == Codec::F32) return values;
    const auto worker = cpu_backend()->make_worker();
    RowBuffer buffer;
    const MutableRows stored = buffer.shaped(encoding, values.size() / columns, columns);
    if (is_dense(encoding.codec)) cpu::best_kernels().narrow(values, encoding.codec, stored.codes);
    else worker->encode(float_rows(values, stored.rows), stored);
    worker->decode(stored.view(), values);
    return values;
}

void add_layer_to(Survival& survival, const PlannedLayer& layer) {
    const Shape& shape = layer.source->layout.shape;
    const std::vector<float> before = sample_of(*layer.source->origin.unmerged, shape);
    const std::vector<float> after = sample_of(*layer.source, shape);
    // Rounding both sides cancels the format's own error, which would drown a small change.
    const Encoding encoding = encoding_for(layer, after);
    const std::vector<float> rounded_before = rounded(before, encoding, row_length(shape));
    const std::vector<float> rounded_after = rounded(after, encoding, row_length(shape));
    for (std::size_t i = 0; i < before.size(); ++i) {
        const double change = after[i] - before[i];
        survival.left += change * (rounded_after[i] - rounded_before[i]);
        survival.whole += change * change;
    }
}

}  // namespace

void review_survival(Plan& plan, bool may_refuse, const std::stop_token& stop) {
    std::map<std::pair<std::string_view, bool>, std::vector<const PlannedLayer*>> by_format_and_loss;
    for (const PlannedLayer& layer : plan.layers) {
        if (layer.source->origin.unmerged != nullptr)
            by_format_and_loss[{written_format(layer).name, layer.source->is_lossy()}].push_back(&layer);
    }

    for (const auto& [group, layers] : by_format_and_loss) {
        const auto [format, is_lossy] = group;
        Survival survival;
        for (std::size_t i = 0; i < layers.size(); i += divide_up(layers.size(), kSampledLayers)) {
            throw_if_stopped(stop);
            add_layer_to(survival, *layers[i]);
        }
        if (!(survival.share() < kPartlyErased)) continue;

        const std::string cause = fmt::format(
            "only about {:.0f}% of the adapter survives in {} of {} (such as {}), since it moves their weights by less "
            "than a step",
            survival.share() * 100, counted(layers.size(), "layer"), format, layers.front()->source->name);
        const bool is_coarse = !written_format(*layers.front()).dense();
        if (is_lossy && is_coarse && may_refuse && survival.share() < kMostlyErased) {
            fail_with({{.kind = RemedyKind::UseFormat, .format = "bf16"}}, ErrorCode::Refused,
                      "{} is already quantized, and {}; merge into the dense original, or choose a finer format",
                      plan.source->name(), cause);
        }
        plan.warnings.push_back(
            cause + (is_lossy && is_coarse ? "; merging into the dense original keeps more" : "; fp32 keeps it all"));
    }
}

}  // namespace ql
