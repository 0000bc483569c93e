// Explains a layer that decodes to noise, by undoing the mistakes that converters make.

#include "core/base/units.h"
#include "core/compare/compare.h"
#include "core/compute/kernels.h"
#include "core/formats/swizzle.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace ql {
namespace {

constexpr std::size_t kTrialWeights = std::size_t{1} << 17U;

/// The first rows of the candidate, to be read in other ways.
struct Sample {
    Encoding encoding;
    std::size_t rows = 0;
    std::size_t columns = 0;
    std::vector<std::uint8_t> codes;
    std::vector<float> row_scales;
    std::vector<std::uint8_t> block_scales;
    std::uint32_t sylvester = 0;  ///< The size of a Sylvester rotation to undo after decoding, or 0.

    Rows view() const { return {encoding, rows, columns, codes.data(), row_scales.data(), block_scales.data()}; }
};

struct Mistake {
    std::string description;
    std::function<void(Sample&)> undo;
    std::optional<std::uint32_t> true_rotation{};
};

/// The textbook Hadamard transform, which some converters use by mistake. ConvRot's matrix is another.
void sylvester_rotate(std::span<float> x, std::size_t group) {
    for (std::size_t stride = 1; stride < group; stride *= 2) {
        for (std::size_t i = 0; i < x.size(); ++i) {
            if ((i & stride) != 0) continue;
            const float sum = (x[i] + x[i + stride]) * std::sqrt(0.5F);
            x[i + stride] = (x[i] - x[i + stride]) * std::sqrt(0.5F);
            x[i] = sum;
        }
    }
}

void add_rotation_mistakes(const Sample& sample, std::vector<Mistake>& mistakes) {
    const std::uint32_t marked = sample.encoding.rotation;
    if (marked != 0)
        mistakes.push_back(
            {"the marker says it is rotated, but the data is not", [](Sample& s) { s.encoding.rotation = 0; }, 0});
    for (std::uint32_t group = 4; group <= kMaxRotation && sample.columns % group == 0; group *= 2) {
        if (is_rotation_group(group) && group != marked) {
            const std::string claim = marked == 0 ? "lacks convrot" : fmt::format("gives the group size {}", marked);
            mistakes.push_back({fmt::format("the data is rotated in groups of {}, but the marker {}", group, claim),
                                [group](Sample& s) { s.encoding.rotation = group; }, group});
        }
        mistakes.push_back(
            {fmt::format("the data is rotated by a Sylvester matrix of size {}, which is not ConvRot's", group),
             [group](Sample& s) {
                 s.encoding.rotation = 0;
                 s.sylvester = group;
             }});
    }
}

std::vector<Mistake> mistakes_for(const Sample& sample, const Layer& layer, bool from_first_row) {
    std::vector<Mistake> mistakes;
    add_rotation_mistakes(sample, mistakes);
    mistakes.push_back({"its scales are stored as reciprocals", [](Sample& s) {
                            s.encoding.tensor_scale = 1 / s.encoding.tensor_scale;
                            for (float& scale : s.row_scales) scale = 1 / scale;
                        }});
    const auto swap_nibbles = [](Sample& s) {
        for (std::uint8_t& byte : s.codes) byte = std::rotl(byte, 4);
    };
    if (sample.encoding.bits == 4) mistakes.push_back({"its nibble order is reversed", swap_nibbles});
    if (layer.layout.format->comfy.swizzled && from_first_row) {
        const auto read_plain = [&layer](Sample& s) { layer.stored.scale()->read(0, s.block_scales); };
        const auto read_padded = [&layer](Sample& s) {
            const std::size_t blocks = s.encoding.blocks(s.columns);
            for (std::size_t row = 0; row < s.rows; ++row)
                layer.stored.scale()->read(row * round_up(blocks, 4),
                                           std::span(s.block_scales).subspan(row * blocks, blocks));
        };
        for (const auto& read : std::array<std::function<void(Sample&)>, 2>{read_plain, read_padded}) {
            mistakes.push_back({"its block scales are not swizzled", read});
            if (sample.encoding.bits != 4) continue;
            mistakes.push_back(
                {"its nibble order is reversed and its block scales are not swizzled, as NVIDIA's exporter writes",
                 [=](Sample& s) {
                     swap_nibbles(s);
                     read(s);
                 }});
        }
    }
    return mistakes;
}

bool has_codes(const LayerView& view) {
    const Layout& layout = view.first_layer().layout;
    // Blocks have one layout, and leave a writer none of these mistakes to make.
    return layout.reads_as_stored && layout.quantized && layout.scheme != Scheme::Blocks;
}

/// Whether one factor for each row brings the values within `allowed` of the reference, as for codes without scales.
std::string diagnose_scale(std::span<const float> reference, std::span<const float> values, std::size_t columns,
                           double allowed) {
    std::vector<float> scaled(values.begin(), values.end());
    for (std::size_t start = 0; start < values.size(); start += columns) {
        const std::span<float> row = std::span(scaled).subspan(start, columns);
        const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
        const double product = std::inner_product(row.begin(), row.end(), reference.subspan(start).begin(), 0.0);
        for (float& value : row) value *= product > 0 ? static_cast<float>(product / squares) : 0.0F;
    }

    // A row of a few columns can be scaled to fit anything.
    constexpr std::size_t kLeastColumns = 16;
    const double error = exact_sums(reference, scaled).rel_l2();
    if (columns < kLeastColumns || !(error < allowed) || exact_sums(reference, values).rel_l2() < 0.5) return "";
    return fmt::format("its scales are lost or wrong: with the right factor for each row, the error falls to {}",
                       percent_text(error));
}

/// A rotation that was not undone survives an export to dense.
std::string diagnose_dense(std::span<const float> reference, std::span<const float> values, std::size_t columns) {
    for (std::uint32_t group = 4; group <= kMaxRotation && columns % group == 0; group *= 4) {
        std::vector<float> rotated(values.begin(), values.end());
        cpu::best_kernels().rotate(rotated, group);
        const double error = exact_sums(reference, rotated).rel_l2();
        if (error < std::min(0.3, 0.6 * exact_sums(reference, values).rel_l2())) {
            return fmt::format("one side is still rotated in groups of {}: rotated back, the error falls to {}", group,
                               percent_text(error));
        }
    }
    return "";
}

}  // namespace

Diagnosis diagnose(const LayerPair& given, double rel_l2) {
    // A fine-tune differs from its base in every layer, but far less than a rotation would make it.
    if (!has_codes(given.reference) && !has_codes(given.candidate) && rel_l2 < 0.5) return {};

    // People also give the two files the other way round.
    const bool swapped = !has_codes(given.candidate) && has_codes(given.reference);
    const LayerPair pair = swapped ? LayerPair{given.name, given.candidate, given.reference} : given;
    const Layer& layer = pair.candidate.first_layer();
    const std::size_t columns = pair.candidate.columns();
    const auto count = std::min<std::size_t>(
        {divide_up(kTrialWeights, columns), pair.reference.rows_together(0), pair.candidate.rows_together(0)});

    const auto worker = cpu_backend()->make_worker();
    ReadBuffer buffer;
    std::vector<float> reference(count * columns);
    std::vector<float> values(reference.size());
    worker->decode(pair.reference.read(0, count, buffer), reference);
    const Rows rows = pair.candidate.read(0, count, buffer);
    worker->decode(rows, values);
    const double allowed = (3 * usual_error(pair)) + 0.02;
    // A dense export of codes has their rounding in it, which its format does not show.
    const std::string wrong_scale =
        diagnose_scale(reference, values, columns, allowed + format_named("fp8-e5m2").usual_error);
    if (!has_codes(pair.candidate))
        return {wrong_scale.empty() ? diagnose_dense(reference, values, columns) : wrong_scale};

    const Sample stored{rows.encoding,
                        count,
                        columns,
                        {rows.codes, rows.codes + rows.code_bytes()},
                        {rows.row_scales, rows.row_scales + rows.row_scale_count()},
                        {rows.block_scales, rows.block_scales + rows.block_scale_count()}};
    const auto error_of = [&](const Sample& sample) {
        worker->decode(sample.view(), values);
        sylvester_rotate(values, sample.sylvester);
        return exact_sums(reference, values).rel_l2();
    };

    // A mistake explains the layer only if undoing it helps much, and leaves about the error of its format.
    double least = std::min(error_of(stored) * 0.6, allowed);
    std::string explanation =
        swapped ? "" : "far more error than its format gives, and none of the usual mistakes explains it";
    if (!wrong_scale.empty()) explanation = (swapped ? "in the reference, " : "") + wrong_scale;
    std::optional<std::uint32_t> true_rotation;
    for (const Mistake& mistake : mistakes_for(stored, layer, pair.candidate.whole())) {
        Sample trial = stored;
        mistake.undo(trial);
        if (const double error = error_of(trial); error < least) {
            least = error;
            if (!swapped && stored.encoding.codec == Codec::Int8) true_rotation = mistake.true_rotation;
            explanation = fmt::format("{}{}: read that way, the error falls to {}", swapped ? "in the reference, " : "",
                                      mistake.description, percent_text(error));
        }
    }
    return {explanation, true_rotation};
}

}  // namespace ql
