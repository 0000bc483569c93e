#include "core/compute/selftest.h"

#include "core/compute/kernels.h"
#include "core/compute/tensor_scale.h"

#include <algorithm>
#include <random>

namespace ql {
namespace {

std::vector<float> test_numbers(std::size_t count, std::uint32_t seed) {
    std::mt19937 random(seed);
    std::vector<float> numbers(count);
    for (float& number : numbers) number = (static_cast<float>(random() >> 8U) * 0x1p-23F) - 1;
    return numbers;
}

std::optional<std::string> find_error_disagreement(Worker& tested, Worker& trusted, const Rows& source,
                                                   const Rows& stored, const InputMoment* moment) {
    Histogram errors;
    Histogram own_errors;
    Gauge wanted{&errors, moment};
    Gauge got{&own_errors, moment};
    trusted.compare(source, stored, wanted);
    if (is_dense(stored.encoding.codec)) tested.compare(source, stored, got);
    else tested.measure(source, {&stored.encoding, 1}, {&got, 1});
    if (!std::ranges::equal(got.by_row, wanted.by_row, same_errors)) return "the measured errors differ";
    if (own_errors != errors) return "the histogram of errors differs";
    return std::nullopt;
}

}  // namespace

Rows test_rows(const TestCase& test, RowBuffer& buffer) {
    std::mt19937 random(test.seed);
    const auto uniform = [&] { return (static_cast<float>(random() >> 8U) * 0x1p-23F) - 1; };
    std::vector<float> values(test.rows * test.columns);
    for (std::size_t i = 0; i < values.size(); ++i) {
        const std::size_t column = i % test.columns;
        const float bell = (uniform() + uniform() + uniform()) * 0.02F;
        switch (i / test.columns % 5) {
            case 0: values[i] = random() % 97 == 0 ? 30 * bell : bell; break;
            case 1: values[i] = column / 32 % 3 == 1 ? 0 : std::ldexp(bell, -static_cast<int>(column / 16 % 19)); break;
            case 2: values[i] = column == 0 ? 127.0F / 64 : std::nearbyint(uniform() * 254) / 128; break;
            case 3: values[i] = 0; break;
            default: values[i] = bell;
        }
    }
    const MutableRows rows = buffer.shaped(dense_encoding(test.source), test.rows, test.columns);
    if (test.source == Codec::F32) std::memcpy(rows.codes, values.data(), rows.code_bytes());
    else cpu::scalar_kernels().narrow(values, test.source, rows.codes);
    return rows.view();
}

bool same_values(std::span<const float> a, std::span<const float> b) {
    return std::ranges::equal(a, b, [](float x, float y) {
        return scalar::bits_of(x) == scalar::bits_of(y) || (std::isnan(x) && std::isnan(y));
    });
}

bool close_sums(const ErrorSums& a, const ErrorSums& b, double tolerance) {
    const auto close = [&](double x, double y, double size) { return std::abs(x - y) <= (tolerance * size) + 1e-36; };
    if (!a.finite() || !b.finite()) return a.finite() == b.finite();
    return close(a.reference_squares, b.reference_squares, b.reference_squares) &&
           close(a.error_squares, b.error_squares, b.error_squares) &&
           close(a.cross_products, b.cross_products, std::sqrt(b.reference_squares * b.error_squares));
}

bool same_errors(const LayerErrors& a, const LayerErrors& b) {
    if (!a.sums.finite() || !b.sums.finite()) return a.sums.finite() == b.sums.finite();
    const auto same = [](double x, double y) { return x == y || (!std::isfinite(x) && !std::isfinite(y)); };
    const OutputSums first = a.output.value_or(OutputSums());
    const OutputSums second = b.output.value_or(OutputSums());
    return a.sums == b.sums && same(first.reference_squares, second.reference_squares) &&
           same(first.error_squares, second.error_squares);
}

LayerInputs test_inputs(std::size_t columns, std::size_t rank) {
    std::vector<float> squares = test_numbers(columns, 1);
    for (float& square : squares) square = (static_cast<float>(rank) + 1) * (1 + (square * square));
    return {squares, test_numbers(rank * columns, 2)};
}

std::optional<std::string> find_disagreement(Worker& tested, Worker& trusted, const TestCase& test) {
    std::array<RowBuffer, 5> buffers;
    const Rows source = test_rows(test, buffers[0]);
    const Range range = trusted.range(source, true);
    const Range own_range = tested.range(source, true);
    if (own_range.peak != range.peak || own_range.least_block_peak != range.least_block_peak)
        return "the range of the values differs";

    const LayerInputs inputs = test_inputs(test.columns, test.rank);
    std::optional<FeedbackTables> tables;
    Rows stored = source;
    if (!is_dense(test.encoding.codec)) {
        Encoding encoding = test.encoding;
        if (has_tensor_scale(encoding.codec)) encoding.tensor_scale = tensor_scale_for(encoding, range, DType::F32);
        if (encoding.rounding == Rounding::Calibrated && encoding.feedback == nullptr)
            encoding.feedback = &tables.emplace(inputs, encoding.rotation).feedback();
        const MutableRows wanted = buffers[1].shaped(encoding, test.rows, test.columns);
        const MutableRows got = buffers[2].shaped(encoding, test.rows, test.columns);
        const ErrorSums sums = trusted.encode(source, wanted);
        const ErrorSums own_sums = tested.encode(source, got);
        if (!same_bytes(got.view(), wanted.view())) return "the encoded bytes differ";
        if (!close_sums(own_sums, sums, 1e-3)) return "the error sums of encoding differ";
        stored = wanted.view();
    }

    const auto values = buffers[3].floats(source.count());
    const auto own_values = buffers[4].floats(source.count());
    trusted.decode(stored, values);
    tested.decode(stored, own_values);
    if (!same_values(own_values, values)) return "the decoded values differ";
    const InputMoment moment = inputs.moment();
    return find_error_disagreement(tested, trusted, source, stored, test.with_output_error ? &moment : nullptr);
}

std::optional<std::string> find_product_disagreement(Worker& tested, Worker& trusted, Product shape) {
    const std::vector<float> left = test_numbers(shape.rows * shape.depth, 1);
    const std::vector<float> panels = test_numbers(shape.depth * round_up(shape.columns, kPanelColumns), 2);
    shape.left = left.data();
    shape.panels = panels.data();
    for (const SumsStart start : {SumsStart::AtZero, SumsStart::AsTheyAre}) {
        std::vector<float> wanted = test_numbers(shape.rows * shape.columns, 3);
        std::vector<float> got = wanted;
        trusted.multiply(shape, start, wanted);
        tested.multiply(shape, start, got);
        if (!same_values(got, wanted)) return "the product differs";
    }
    return std::nullopt;
}

}  // namespace ql
