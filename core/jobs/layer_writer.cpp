#include "core/jobs/layer_writer.h"

#include "core/compute/kernels.h"
#include "core/formats/swizzle.h"
#include "core/plan/chooser.h"

namespace ql {
namespace {

void note_scales(const Rows& rows, LayerOutcome& outcome) {
    for (const float scale : std::span(rows.row_scales, rows.row_scale_count()))
        outcome.row_scales.merge({scale, scale});
    if (rows.block_scale_count() == 0) return;
    const auto [low, high] = std::ranges::minmax(std::span(rows.block_scales, rows.block_scale_count()));
    const auto value = rows.encoding.codec == Codec::Mxfp8 ? scalar::from_e8m0 : scalar::from_minifloat<E4M3>;
    outcome.block_scales.merge({value(low), value(high)});
}

/// Both searches end at once on ordinary weights.
void note_fp16_range(std::span<const float> values, LayerOutcome& outcome) {
    // 64 of fp16's smallest steps.
    constexpr float kLeastFair = 0x1p-18F;
    if (std::ranges::any_of(values, [](float value) { return value != 0; })) outcome.has_nonzero = true;
    if (std::ranges::any_of(values, [](float value) { return std::abs(value) >= kLeastFair; }))
        outcome.has_fair_value = true;
}

}  // namespace

LayerWriter::LayerWriter(const Plan& plan, const PlannedLayer& layer, const os::File& output, bool statistics,
                         LayerOutcome& outcome)
    : plan_(plan),
      planned_(layer),
      layer_(*layer.source),
      output_(output),
      statistics_(statistics),
      outcome_(outcome),
      range_(layer_),
      calibration_(plan.calibration, layer_) {}

void LayerWriter::schedule(TaskList& tasks) {
    Stage stage = stage_over(layer_);
    const auto merge = [this](const LayerOutcome& band) { outcome_.merge(band); };
    stage.suits_gpu =
        planned_.choice.action != Action::Decode || layer_.layout.quantized || layer_.stored.weight->has_exact_values();
    if (planned_.choice.action == Action::Decode) {
        tasks.add(std::move(stage), std::bind_front(&LayerWriter::decode_band, this), merge);
        return;
    }

    range_.schedule_before(stage, tasks, {&planned_.choice.encoding, 1});
    calibration_.schedule_before(stage, tasks, {&planned_.choice.encoding, 1});
    stage.finish = std::bind_front(&LayerWriter::finish, this);
    tasks.add(std::move(stage), std::bind_front(&LayerWriter::quantize_band, this), merge);
}

void LayerWriter::write(Part part, std::uint64_t offset, const void* data, std::size_t size) const {
    const std::size_t index = planned_.computed.at(part);
    if (offset + size > plan_.tensors[index].bytes())
        throw std::out_of_range("write past the end of " + plan_.tensors[index].name);
    std::span bytes(static_cast<const std::uint8_t*>(data), size);
    if (!planned_.row_order) return output_.write(plan_.file.offsets[index] + offset, bytes);

    // A run is whole rows, or all of a bias.
    const std::uint64_t row_bytes = plan_.tensors[index].bytes() / layer_.layout.shape[0];
    for (std::uint64_t row = offset / row_bytes; !bytes.empty(); ++row, bytes = bytes.subspan(row_bytes))
        output_.write(plan_.file.offsets[index] + (planned_.row_order.row_in_llama_cpp(row) * row_bytes),
                      bytes.first(row_bytes));
}

void LayerWriter::write_back(Slice band) const {
    const std::uint64_t row_bytes = planned_.choice.encoding.code_bytes(layer_.layout.columns);
    output_.start_write_back(plan_.file.offsets[planned_.computed.at(Part::Codes)] + (band.first * row_bytes),
                             band.count * row_bytes);
}

Encoding LayerWriter::complete_encoding() const {
    return calibration_.complete(range_.complete(planned_.choice.encoding));
}

void LayerWriter::encode_run(Workspace& space, Slice run, const MutableRows& target, LayerErrors& errors) {
    const Rows source = space.read_dense(layer_, run);
    Gauge gauge = calibration_.gauge();
    // Encoding sees the errors only in the rotated basis, so the largest one takes a decode.
    if (statistics_ || calibration_.has_layer()) {
        space.worker().encode_and_compare(source, target, gauge);
    } else {
        const ErrorSums sums = space.worker().encode(source, target);
        if (sums.trustworthy(source.count())) return errors.sums.merge(sums);
        space.worker().compare(source, target.view(), gauge);
    }
    gauge.add_to(errors);
    if (!errors.sums.finite()) require_finite(*plan_.source, layer_, run.first, source, space);
}

LayerOutcome LayerWriter::quantize_band(Workspace& space, Slice band) {
    const Encoding encoding = complete_encoding();
    const std::uint64_t columns = layer_.layout.columns;
    const std::size_t blocks_per_row = encoding.blocks(columns);

    // Scales are small, so they wait for the whole band. Codes go out run by run, while still in the cache.
    std::vector<float> row_scales(has_row_scales(encoding.codec) ? band.count : 0);
    space.other.bytes.resize(band.count * blocks_per_row);
    const MutableRows scales{.encoding = encoding,
                             .rows = band.count,
                             .columns = columns,
                             .row_scales = row_scales.data(),
                             .block_scales = space.other.bytes.data()};

    LayerOutcome outcome;
    for (const Slice run : space.runs_of(band, columns, calibration_.rows_together())) {
        const std::size_t row_in_band = run.first - band.first;
        MutableRows target = space.target.shaped(encoding, run.count, columns);
        if (!row_scales.empty()) target.row_scales = &row_scales[row_in_band];
        target.block_scales = scales.block_scales + (row_in_band * blocks_per_row);

        encode_run(space, run, target, outcome.errors);
        write(Part::Codes, run.first * encoding.code_bytes(columns), target.codes, target.code_bytes());
    }

    write_band_scales(space, band, scales.view());
    write_back(band);
    if (statistics_) note_scales(scales.view(), outcome);
    return outcome;
}

void LayerWriter::write_band_scales(Workspace& space, Slice band, const Rows& scales) {
    if (scales.row_scale_count() > 0)
        write(Part::RowScales, band.first * sizeof(float), scales.row_scales, band.count * sizeof(float));
    const std::size_t blocks = scales.encoding.blocks(scales.columns);
    if (blocks == 0) return;
    if (!planned_.swizzled) {
        write(Part::BlockScales, band.first * blocks, scales.block_scales, scales.block_scale_count());
        return;
    }
    const Shape tiles = swizzled_shape(band.count, blocks);
    space.bytes.assign(element_count(tiles), 0);
    for (std::size_t row = 0; row < band.count; ++row)
        swizzle_row({scales.block_scales + (row * blocks), blocks}, row, space.bytes.data());
    write(Part::BlockScales, band.first * tiles[1], space.bytes.data(), space.bytes.size());
}

/// The sums of encoding depend a little on the device. A layer is refused, or passes narrowly, only by exact ones.
void LayerWriter::settle_doubt(Workspace& space) {
    const Encoding encoding = complete_encoding();
    const auto survives_at = [&](double factor) {
        LayerErrors errors = outcome_.errors;
        errors.sums.cross_products *= factor;
        errors.sums.error_squares *= factor * factor;
        return planned_.choice.format->is_survived(errors, encoding.rounding);
    };
    if (statistics_ || calibration_.has_layer() || (survives_at(0.99) && survives_at(1.01))) return;

    outcome_.errors = {};
    for (const Slice run : space.runs_of({0, layer_.layout.rows}, layer_.layout.columns))
        outcome_.errors.sums.merge(measured_sums(space.worker(), space.read_dense(layer_, run), encoding));
}

void LayerWriter::finish(Workspace& space) {
    settle_doubt(space);
    calibration_.release();
    const Encoding encoding = range_.complete(planned_.choice.encoding);
    if (planned_.computed.contains(Part::TensorScale)) {
        write(Part::TensorScale, 0, &encoding.tensor_scale, sizeof(float));
        outcome_.tensor_scale = encoding.tensor_scale;
    }

    const Format& format = *planned_.choice.format;
    if (format.is_survived(outcome_.errors, encoding.rounding)) return;
    if (outcome_.errors.sums.cosine() > format.least_cosine) {
        fail_with({keep_layer(layer_.name)}, ErrorCode::BadValues,
                  "{}: layer {} does not survive {}: its weights lie beyond the range of that type's 16-bit scales; "
                  "keep it as it is",
                  plan_.source->name(), layer_.name, format.name);
    }

    Remedies remedies{keep_layer(layer_.name)};
    const Format& most_exact = format_named(format.is_gguf() ? "q8_0" : "int8-convrot");
    if (&format != &most_exact && default_encoding(layer_, most_exact, ScaleMode::Standard)) {
        remedies.insert(remedies.begin(), {RemedyKind::PinLayers, {layer_.name}, std::string(most_exact.name)});
    }
    fail_with(remedies, ErrorCode::BadValues,
              "{}: layer {} does not survive {}: its cosine with the source is {:.5f}, and must be above {}; give it a "
              "format with less error, or keep it as it is",
              plan_.source->name(), layer_.name, format.name, outcome_.errors.sums.cosine(), format.least_cosine);
}

void LayerWriter::refuse_overflow() const {
    const std::string wider = planned_.choice.encoding.codec == Codec::F16 ? "bf16" : "fp32";
    fail_with({{RemedyKind::PinLayers, {layer_.name}, wider}, keep_layer(layer_.name)}, ErrorCode::BadValues,
              "{}: {} holds values too large for {}; choose {}, or keep the tensor as it is", plan_.source->name(),
              layer_.key(), planned_.choice.format->name, wider);
}

LayerOutcome LayerWriter::decode_band(Workspace& space, Slice band) {
    const Encoding& encoding = planned_.choice.encoding;
    const Layout& layout = layer_.layout;
    LayerOutcome outcome;
    for (const Slice run : space.runs_of(band, layout.columns)) {
        space.check_stop();
        const auto values = space.decode(layout.read(run.first, run.count, space.source), space.second_values);

        // A dense tensor may hold infinity on purpose, as masks do. Codes and scales never mean it.
        const bool finite_by_nature = layout.quantized || layer_.stored.weight->dtype == DType::F64;
        if (finite_by_nature && !cpu::best_kernels().difference(values, values.data()).finite()) {
            require_finite(*plan_.source, layer_, run.first, float_rows(values, run.count), space);
        }

        const std::uint64_t offset = run.first * encoding.code_bytes(layout.columns);
        if (encoding.codec == Codec::F32) {
            write(Part::Codes, offset, values.data(), values.size_bytes());
            continue;
        }
        const MutableRows target = space.target.shaped(encoding, run.count, layout.columns);
        const bool overflowed = cpu::best_kernels().narrow(values, encoding.codec, target.codes);
        if (overflowed) refuse_overflow();
        if (encoding.codec == Codec::F16) note_fp16_range(values, outcome);
        write(Part::Codes, offset, target.codes, target.code_bytes());
    }
    write_back(band);
    return outcome;
}

}  // namespace ql
