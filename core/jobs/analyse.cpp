#include "core/jobs/analyse.h"

#include "core/compute/kernels.h"
#include "core/formats/comfy_storage.h"
#include "core/math/block_layout.h"
#include "core/plan/chooser.h"
#include "core/runtime/range_pass.h"
#include "core/stats/median.h"
#include "core/stats/moments.h"

#include <algorithm>

namespace ql {
namespace {

constexpr std::uint64_t kSampleWeights = std::uint64_t{1} << 21U;

/// Of the values, or of one format's errors.
struct Tally {
    Histogram histogram;
    ErrorSums sums;
    std::uint64_t clipped = 0;
    Profile by_row;
    std::vector<float> column_squares;

    void merge(const Tally& other) {
        histogram.merge(other.histogram);
        sums.merge(other.sums);
        clipped += other.clipped;
        for (std::size_t i = 0; i < by_row.size(); ++i) by_row[i] = std::max(by_row[i], other.by_row[i]);
        std::ranges::transform(column_squares, other.column_squares, column_squares.begin(), std::plus());
    }
};

/// All that is counted, for one band or for the whole layer.
struct Partial {
    std::vector<Tally> tallies;  ///< The values first, then each format.
    Histogram rotated;
    Histogram scales;
    std::array<std::uint64_t, 256> code_use{};
    Moments moments;
    Moments rotated_moments;
};

/// A byte that holds the largest code in each of its fields.
std::uint8_t largest_code_byte(Codec codec) {
    switch (codec) {
        case Codec::Int8: return 0x7F;
        case Codec::Int4:
        case Codec::Nvfp4: return 0x77;
        case Codec::Fp8E4M3:
        case Codec::Mxfp8: return E4M3::kLargestCode;
        case Codec::Fp8E5M2: return E5M2::kLargestCode;
        case Codec::Codebook:
        case Codec::Uniform: return 0xFF;
        case Codec::Blocks:
        case Codec::Bf16:
        case Codec::F16:
        case Codec::F32: break;
    }
    throw std::logic_error("this codec has no plain codes");
}

std::uint64_t stored_bytes(const Format& format, const Shape& shape, const Encoding& encoding) {
    if (format.is_gguf()) return encoding.code_bytes(element_count(shape));
    std::uint64_t bytes = 0;
    for (const PartSpec& part : comfy_parts(format, shape, encoding))
        bytes += element_count(part.shape) * info(part.dtype).bits / 8;
    return bytes;
}

/// The weights that lie beyond the levels of their group.
std::uint64_t count_beyond_groups(std::span<const float> x, const Rows& encoded) {
    const BlockLayout& layout = layout_of(encoded.encoding.block_type);
    std::uint64_t clipped = 0;
    for_each_group(encoded, [&](float step, float offset) {
        // The f16 of a scale is off by up to a thousandth.
        const float reach =
            1.001F * std::abs(step) * static_cast<float>(layout.code.highest() - layout.code.lowest()) / 2;
        const float middle = (step * static_cast<float>(layout.code.highest() + layout.code.lowest()) / 2) - offset;
        clipped +=
            std::ranges::count_if(x.first(layout.group), [&](float value) { return std::abs(value - middle) > reach; });
        x = x.subspan(layout.group);
    });
    return clipped;
}

/// The first format gets the group that the plan chose, where that fits; the others get their default.
std::optional<Encoding> encoding_for(const AnalysisRequest& request, const Format& format) {
    const Layer& layer = *request.layer;
    const bool has_planned_group = request.rotation != 0 && &format == request.formats.front();
    if (has_planned_group && layer.layout.columns % request.rotation == 0 && is_quantizable(layer) &&
        !format.misfit(layer.layout.shape)) {
        return format.encoding_with(request.rotation, request.scales);
    }
    return default_encoding(layer, format, request.scales);
}

class Analyser {
public:
    Analyser(const AnalysisRequest& request, LayerAnalysis& result)
        : layer_(*request.layer), result_(result), kernels_(cpu::best_kernels()), range_(layer_) {
        result.rows = layer_.layout.rows;
        result.columns = layer_.layout.columns;
        result.sampled = request.sample;
        if (const auto rotating = default_encoding(layer_, format_named("int8-convrot"), ScaleMode::Standard))
            result.rotation = rotating->rotation;
        for (const Format* format : request.formats) {
            const std::optional<Encoding> encoding = encoding_for(request, *format);
            if (!encoding) continue;
            encodings_.push_back(*encoding);
            FormatAnalysis& analysis = result.formats.emplace_back();
            analysis.format = format;
            analysis.bytes = stored_bytes(*format, layer_.layout.shape, *encoding);
        }
        total_ = empty_partial();
    }

    void run(const JobContext& context) {
        TaskList tasks(context, "Analysing");
        Stage stage = result_.sampled ? stage_over(layer_, sample_bands()) : stage_over(layer_);
        range_.schedule_before(stage, tasks, encodings_);
        tasks.add(std::move(stage), std::bind_front(&Analyser::analyse_band, this),
                  std::bind_front(&Analyser::merge, this));
        tasks.run();
        summarise();
    }

private:
    /// A few rows from each of sixteen places, evenly spaced.
    std::vector<Slice> sample_bands() const {
        const std::uint64_t wanted =
            std::clamp<std::uint64_t>(kSampleWeights / std::max<std::uint64_t>(result_.columns, 1), 1, result_.rows);
        const std::uint64_t places = std::min<std::uint64_t>(16, wanted);
        std::vector<Slice> bands;
        for (std::uint64_t i = 0; i < places; ++i) bands.push_back({i * (result_.rows / places), wanted / places});
        return bands;
    }

    Partial empty_partial() const {
        Tally tally;
        tally.by_row.resize(std::min<std::size_t>(result_.rows, kProfilePoints));
        tally.column_squares.resize(result_.columns);

        Partial partial;
        partial.tallies.assign(encodings_.size() + 1, tally);
        return partial;
    }

    /// Counts the differences y - x of one row. Against a row of zeros, those are the values themselves.
    void tally_row(Tally& tally, std::uint64_t row, std::span<const float> x, std::span<const float> y) const {
        const ErrorSums sums = kernels_.difference(x, y.data());
        tally.sums.merge(sums);
        kernels_.count(y, x.data(), tally.histogram.bins().data());
        float& point = tally.by_row[row * tally.by_row.size() / result_.rows];
        point = std::max(point, static_cast<float>(std::sqrt(sums.error_squares / static_cast<double>(x.size()))));
        for (std::size_t c = 0; c < x.size(); ++c) tally.column_squares[c] += (y[c] - x[c]) * (y[c] - x[c]);
    }

    /// Decoding the largest code under the row's scales gives each weight's ceiling, in any format but blocks.
    std::uint64_t count_clipped(Workspace& space, std::span<const float> x, MutableRows encoded,
                                std::vector<float>& rotated) const {
        if (is_in_blocks(encoded.encoding.codec)) return count_beyond_groups(x, encoded.view());

        // Clipping happens in the rotated basis, so the weights are rotated and the ceilings are not rotated back.
        rotated.assign(x.begin(), x.end());
        kernels_.rotate(rotated, encoded.encoding.rotation);
        encoded.encoding.rotation = 0;
        std::fill_n(encoded.codes, encoded.code_bytes(), largest_code_byte(encoded.encoding.codec));
        const auto ceilings = space.decode(encoded.view(), space.second_values);

        // A searched int4 row has the code -8, and so reaches further down than up.
        const float reach_down =
            encoded.encoding.codec == Codec::Int4 && encoded.encoding.scales == ScaleMode::Search ? 7.0F / 8 : 1;
        std::uint32_t clipped = 0;
        for (std::size_t c = 0; c < x.size(); ++c)
            clipped += std::max(rotated[c], -rotated[c] * reach_down) > ceilings[c] * 1.0001F ? 1 : 0;
        return clipped;
    }

    void tally_stored(Workspace& space, const Rows& row, Partial& partial) const {
        if (is_dense(row.encoding.codec)) return;
        space.bytes.resize(row.columns);
        unpack_codes(row, space.bytes.data());
        for (const std::uint8_t code : space.bytes) ++partial.code_use[code];
        if (is_in_blocks(row.encoding.codec))
            return for_each_group(row, [&](float step, float) { ++partial.scales.bins()[bin_of(std::abs(step))]; });
        const float outer = has_row_scales(row.encoding.codec) ? *row.row_scales : row.encoding.tensor_scale;
        if (row.block_scale_count() == 0) ++partial.scales.bins()[bin_of(outer)];
        const auto inner = row.encoding.codec == Codec::Mxfp8 ? scalar::from_e8m0 : scalar::from_minifloat<E4M3>;
        for (const std::uint8_t code : std::span(row.block_scales, row.block_scale_count()))
            ++partial.scales.bins()[bin_of(outer * inner(code))];
    }

    void tally_distribution(std::span<const float> values, std::vector<float>& rotated, Partial& partial) const {
        partial.moments.add(values);
        if (result_.rotation == 0) return;

        rotated.assign(values.begin(), values.end());
        kernels_.rotate(rotated, result_.rotation);
        kernels_.count(rotated, nullptr, partial.rotated.bins().data());
        partial.rotated_moments.add(rotated);
    }

    Partial analyse_band(Workspace& space, Slice band) const {
        Partial partial = empty_partial();
        const std::vector<float> zeros(result_.columns);
        std::vector<float> rotated;
        std::vector<Encoding> encodings;
        for (const Encoding& encoding : encodings_) encodings.push_back(range_.complete(encoding));
        for (const Slice run : space.runs_of(band, result_.columns)) {
            space.check_stop();
            const Rows stored = layer_.layout.read(run.first, run.count, space.source);
            for (std::size_t i = 0; i < run.count; ++i) {
                tally_stored(space, stored.slice(i, 1), partial);
                const auto values = space.decode(stored.slice(i, 1), space.first_values);
                tally_row(partial.tallies[0], run.first + i, zeros, values);
                tally_distribution(values, rotated, partial);

                for (std::size_t f = 0; f < encodings.size(); ++f) {
                    Tally& tally = partial.tallies[f + 1];
                    const MutableRows encoded = space.target.shaped(encodings[f], 1, values.size());
                    space.worker().encode(float_rows(values, 1), encoded);
                    tally_row(tally, run.first + i, values, space.decode(encoded.view(), space.second_values));
                    tally.clipped += count_clipped(space, values, encoded, rotated);
                }
            }
        }
        return partial;
    }

    void merge(const Partial& partial) {
        for (std::size_t i = 0; i < total_.tallies.size(); ++i) total_.tallies[i].merge(partial.tallies[i]);
        total_.rotated.merge(partial.rotated);
        total_.scales.merge(partial.scales);
        std::ranges::transform(total_.code_use, partial.code_use, total_.code_use.begin(), std::plus());
        total_.moments.merge(partial.moments);
        total_.rotated_moments.merge(partial.rotated_moments);
    }

    Profile column_profile(const Tally& tally) const {
        Profile profile(std::min<std::size_t>(result_.columns, kProfilePoints));
        const double rows_read = total_.moments.count() / static_cast<double>(result_.columns);
        for (std::size_t c = 0; c < result_.columns; ++c) {
            float& point = profile[c * profile.size() / result_.columns];
            point = std::max(point, static_cast<float>(std::sqrt(tally.column_squares[c] / rows_read)));
        }
        return profile;
    }

    void find_outlier_columns(const std::vector<float>& squares) {
        if (result_.rows < 2 || result_.not_finite > 0 || squares.empty()) return;
        const float median = median_of(squares);
        for (std::size_t c = 0; c < squares.size(); ++c) {
            // Four times the RMS is sixteen times the squares.
            if (squares[c] > 16 * median) result_.outlier_columns.push_back(c);
        }
        std::ranges::stable_sort(result_.outlier_columns, std::greater(), [&](std::uint64_t c) { return squares[c]; });
    }

    void summarise() {
        const Tally& values = total_.tallies[0];
        const double count = total_.moments.count();
        result_.values = values.histogram;
        result_.not_finite = static_cast<std::uint64_t>(count) - values.histogram.total();
        result_.rotated = total_.rotated;
        result_.scales = total_.scales;
        result_.rms = std::sqrt(total_.moments.mean(2));
        result_.kurtosis = total_.moments.kurtosis();
        result_.rotated_kurtosis = total_.rotated_moments.kurtosis();
        result_.by_row = values.by_row;
        result_.by_column = column_profile(values);
        find_outlier_columns(values.column_squares);
        if (layer_.layout.reads_as_stored && layer_.layout.quantized) {
            result_.code_use.assign(total_.code_use.begin(),
                                    total_.code_use.begin() + (1 << layer_.layout.encoding.bits));
            result_.signed_codes =
                is_integer(layer_.layout.encoding.codec) || layer_.stored.weight->dtype == DType::Q8_0;
        }
        for (std::size_t f = 0; f < result_.formats.size(); ++f) {
            const Tally& tally = total_.tallies[f + 1];
            FormatAnalysis& analysis = result_.formats[f];
            analysis.sums = tally.sums;
            analysis.errors = tally.histogram;
            analysis.clipped_share = static_cast<double>(tally.clipped) / count;
            analysis.by_row = tally.by_row;
            analysis.by_column = column_profile(tally);
        }
    }

    const Layer& layer_;
    LayerAnalysis& result_;
    const cpu::Kernels& kernels_;
    std::vector<Encoding> encodings_;
    RangePass range_;

    Partial total_;
};

}  // namespace

bool worth_sampling(const Layer& layer) { return layer.layout.rows * layer.layout.columns > 4 * kSampleWeights; }

LayerAnalysis analyse(const Checkpoint& source, const AnalysisRequest& request, const JobContext& context) {
    source.require_readable(*request.layer);
    // The layers that a cut-off download still has are worth a look, so truncation alone is no obstacle.
    source.require_unchanged();
    JobContext cpu = context;
    cpu.backend = cpu_backend();
    LayerAnalysis result;
    Analyser(request, result).run(cpu);
    return result;
}

}  // namespace ql
