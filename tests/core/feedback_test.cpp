// The kernels of calibrated rounding and of the output error.

#include "core/compute/kernels.h"
#include "core/compute/layer_inputs.h"
#include "core/compute/selftest.h"
#include "core/compute/tensor_scale.h"
#include "tests/support/calibrations.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

std::vector<const Format*> formats_with_feedback() {
    std::vector<const Format*> formats;
    for (const Format& format : all_formats()) {
        if (traits_of(format.encoding.codec).takes_feedback) formats.push_back(&format);
    }
    return formats;
}

/// The weights as they come back. Without inputs they are rounded to the nearest.
std::vector<float> rounded_by(const LayerInputs* inputs, const Format& format, const Rows& source) {
    const auto worker = cpu_backend()->make_worker();
    Encoding encoding = format.encoding_with(kDefaultRotation, ScaleMode::Search);
    if (has_tensor_scale(encoding.codec))
        encoding.tensor_scale = tensor_scale_for(encoding, worker->range(source, true), DType::F32);
    std::optional<FeedbackTables> tables;
    if (inputs != nullptr) {
        encoding.rounding = Rounding::Calibrated;
        encoding.feedback = &tables.emplace(*inputs, encoding.rotation).feedback();
    }
    RowBuffer buffer;
    const MutableRows stored = buffer.shaped(encoding, source.rows, source.columns);
    worker->encode(source, stored);
    std::vector<float> values(source.count());
    worker->decode(stored.view(), values);
    return values;
}

TEST_CASE("every instruction set rounds against a calibration and weighs as the scalar code does") {
    for (const Format* format : formats_with_feedback()) {
        // The narrowest rows that end within a span, where the format allows that.
        const std::size_t columns = format->rotated ? 1280 : round_up<std::size_t>(1101, format->column_multiple);
        const MadeInputs made(columns);
        const LayerInputs inputs(made.squares, made.sketch);
        for (const ScaleMode mode : {ScaleMode::Standard, ScaleMode::Search}) {
            TestCase test{Codec::Bf16, format->encoding_with(kDefaultRotation, mode), 19, columns};
            const FeedbackTables tables(inputs, test.encoding.rotation);
            test.encoding.rounding = Rounding::Calibrated;
            test.encoding.feedback = &tables.feedback();
            for (const cpu::Kernels& kernels : cpu::vector_kernels()) {
                INFO(format->name, " ", kernels.name);
                CHECK(find_disagreement(*cpu_backend(kernels)->make_worker(),
                                        *cpu_backend(cpu::scalar_kernels())->make_worker(), test)
                          .value_or("") == "");
            }
        }

        const auto weights = gaussian(19 * columns);
        const auto stored = rounded_by(&inputs, *format, float_rows(weights, 19));
        const auto weigh = [&](const cpu::Kernels& kernels) {
            const InputMoment moment = inputs.moment();
            Gauge gauge{.moment = &moment};
            cpu_backend(kernels)->make_worker()->compare(float_rows(weights, 19), float_rows(stored, 19), gauge);
            LayerErrors total;
            gauge.add_to(total);
            return total.output.value_or(OutputSums()).rel_l2();
        };
        CHECK(weigh(cpu::scalar_kernels()) ==
              doctest::Approx(made.output_error(weights, stored)).scale(0).epsilon(1e-4));
        for (const cpu::Kernels& kernels : cpu::vector_kernels()) CHECK(weigh(kernels) == weigh(cpu::scalar_kernels()));
    }
}

TEST_CASE("the tables give the codes of the plain recurrence, column by column") {
    // With one direction p, the column k takes p(k) / (d(k) x (1 + the sum of pp / d from k on)) of what is owed.
    constexpr std::size_t kColumns = 70;
    const auto weights = gaussian(kColumns, 2);
    std::vector<float> p = gaussian(kColumns, 3);
    std::vector<float> squares;
    for (float& value : p) {
        value = value > 0 ? 3 : -3;
        squares.push_back(10);
    }
    const LayerInputs inputs(squares, p);
    const auto stored = rounded_by(&inputs, format_named("int8-rowwise"), float_rows(weights, 1));

    // The rest, its mean, and the usual square.
    const double damped = 1 + 1 + 10;
    double step = 1;
    for (const float a : stored) {
        for (const float b : stored) step = a != b ? std::min<double>(step, std::abs(a - b)) : step;
    }
    double owed = 0;
    std::size_t moved = 0;
    for (std::size_t k = 0; k < kColumns; ++k) {
        const double wanted = weights[k] + (p[k] * owed / (damped + (9.0 * static_cast<double>(kColumns - k))));
        if (std::abs(stored[k]) < 126.5 * step) CHECK(std::abs(stored[k] - wanted) <= 0.501 * step);
        if (std::abs(stored[k] - weights[k]) > 0.501 * step) ++moved;
        owed += (weights[k] - stored[k]) * p[k];
    }
    CHECK(moved > 0);
}

TEST_CASE("calibrated rounding lowers the output error in every format, and the weights' error stays near") {
    const auto weights = gaussian(std::size_t{32} * 1024);
    const Rows source = float_rows(weights, 32);
    const MadeInputs made(1024);
    const LayerInputs inputs(made.squares, made.sketch);
    for (const Format* format : formats_with_feedback()) {
        INFO(format->name);
        const auto nearest = rounded_by(nullptr, *format, source);
        const auto calibrated = rounded_by(&inputs, *format, source);
        CHECK(made.output_error(weights, calibrated) < 0.5 * made.output_error(weights, nearest));
        CHECK(error_between(weights, calibrated) < 1.25 * error_between(weights, nearest));
    }
}

TEST_CASE("squares alone spare the large channels, rotated or not") {
    const auto weights = gaussian(std::size_t{64} * 512);
    MadeInputs made(512);
    made.sketch.clear();
    const LayerInputs inputs(made.rest, {});
    for (const char* name : {"q4_k", "q3_k", "q4_0", "q4_1", "nvfp4", "w4a8"}) {
        INFO(std::string(name));
        const auto error_of = [&](const LayerInputs* given) {
            return made.output_error(weights, rounded_by(given, format_named(name), float_rows(weights, 64)));
        };
        CHECK(error_of(&inputs) < 0.92 * error_of(nullptr));
    }
}

TEST_CASE("a calibration of a few samples, of zeros, or at odds with itself does not ruin the weights") {
    const auto weights = gaussian(std::size_t{16} * 256);
    const Rows source = float_rows(weights, 16);
    // The sketch is the samples themselves, so nothing is left for the other directions.
    const auto samples = gaussian(std::size_t{64} * 256, 5);
    std::vector<float> squares(256);
    for (std::size_t i = 0; i < samples.size(); ++i) squares[i % 256] += samples[i] * samples[i];

    for (const LayerInputs& inputs :
         {LayerInputs(squares, samples), LayerInputs(std::vector<float>(256, 1e-30F), samples),
          LayerInputs(std::vector<float>(256), {})}) {
        for (const char* name : {"w4a8", "nvfp4", "q4_k"}) {
            const Format& format = format_named(name);
            CHECK(error_between(weights, rounded_by(&inputs, format, source)) <
                  1.2 * error_between(weights, rounded_by(nullptr, format, source)));
        }
    }
}

}  // namespace
}  // namespace ql::test
