#include "tests/gpu/shim/launch_effects.h"

#include "core/compute/backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace ql::shim {
namespace {

template <class T>
std::span<std::uint8_t> bytes_at(T* address, std::size_t count) {
    return {reinterpret_cast<std::uint8_t*>(address), address == nullptr ? 0 : count * sizeof(T)};
}

std::size_t segment_count(const Rows& rows) { return rows.rows * divide_up(rows.columns, kSumSegment); }

std::size_t hash_of(const Rows& row) {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(row.codes), row.code_bytes()});
}

}  // namespace

std::vector<std::span<std::uint8_t>> outputs_of(const gpu::Launch& launch) {
    const gpu::Arguments& given = launch.arguments;
    const Rows& source = given.source;
    if (launch.kernel == "multiply") return {bytes_at(given.values, given.product.rows * given.product.columns)};
    if (launch.kernel == "weigh") return {bytes_at(given.outputs, 2 * source.rows)};
    if (launch.kernel == "difference")
        return {bytes_at(given.sums, segment_count(source)), bytes_at(given.bins, kBinCount)};
    return {bytes_at(given.target.codes, given.target.code_bytes()),
            bytes_at(given.target.row_scales, given.target.row_scale_count()),
            bytes_at(given.target.block_scales, given.target.block_scale_count()),
            bytes_at(given.values, source.count()),
            bytes_at(given.spill, source.rows * gpu::staged_floats(source.columns)),
            bytes_at(given.sums, launch.blocks)};
}

void spoil(const gpu::Launch& launch) {
    const auto outputs = outputs_of(launch);
    const auto first = *std::ranges::find_if(outputs, [](std::span<std::uint8_t> output) { return !output.empty(); });
    const std::size_t rows = std::max(launch.arguments.source.rows, launch.arguments.product.rows);
    for (std::size_t row = 0; row < rows; ++row) first[(row * (first.size() / rows)) + 2] ^= 1U;
}

bool replay(const gpu::Launch& launch) {
    if (!launch.kernel.starts_with("encode")) return false;
    const Rows& source = launch.arguments.source;
    const Encoding& encoding = launch.arguments.target.encoding;
    const std::string key = fmt::format(
        "{} {} {} {} {} {} {} {} {} {}", launch.kernel, fmt::underlying(encoding.scales),
        fmt::underlying(encoding.block_type), encoding.bits, encoding.rotation, encoding.tensor_scale, source.rows,
        source.columns, hash_of(source.slice(0, 1)), hash_of(source.slice(source.rows - 1, 1)));

    static std::map<std::string, std::vector<std::vector<std::uint8_t>>> known;
    const auto outputs = outputs_of(launch);
    auto& kept = known[key];
    if (kept.empty()) {
        const ErrorSums sums = cpu_backend()->make_worker()->encode(source, launch.arguments.target);
        std::fill_n(launch.arguments.sums, launch.blocks, PartialSums());
        *launch.arguments.sums = {static_cast<float>(sums.reference_squares), static_cast<float>(sums.cross_products),
                                  static_cast<float>(sums.error_squares)};
        for (const auto output : outputs) kept.emplace_back(output.begin(), output.end());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) std::ranges::copy(kept[i], outputs[i].begin());
    return true;
}

}  // namespace ql::shim
