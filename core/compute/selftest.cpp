#include "core/compute/selftest.h"

#include "core/compute/kernels.h"
#include "core/compute/tensor_scale.h"

#include <algorithm>
#include <random>

namespace ql {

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

std::optional<std::string> find_disagreement(Worker& tested, Worker& trusted, const TestCase& test) {
    std::array<RowBuffer, 5> buffers;
    const Rows source = test_rows(test, buffers[0]);
    const Range range = trusted.range(source, true);
    const Range own_range = tested.range(source, true);
    if (own_range.peak != range.peak || own_range.least_block_peak != range.least_block_peak)
        return "the range of the values differs";

    Rows stored = source;
    if (!is_dense(test.encoding.codec)) {
        Encoding encoding = test.encoding;
        if (has_tensor_scale(encoding.codec)) encoding.tensor_scale = tensor_scale_for(encoding, range, DType::F32);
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

    Histogram errors;
    Histogram own_errors;
    const ErrorSums sums = trusted.compare(source, stored, &errors);
    const ErrorSums own_sums = is_dense(test.encoding.codec) ? tested.compare(source, stored, &own_errors)
                                                             : tested.measure(source, stored.encoding, &own_errors);
    if (!close_sums(own_sums, sums, 1e-12) || own_sums.max_abs != sums.max_abs) return "the measured errors differ";
    if (own_errors != errors) return "the histogram of errors differs";
    return std::nullopt;
}

}  // namespace ql
