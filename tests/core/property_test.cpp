#include "core/compute/kernels.h"
#include "core/compute/selftest.h"
#include "core/compute/tensor_scale.h"
#include "core/jobs/knapsack.h"
#include "tests/support/check.h"

#include <rapidcheck.h>

#include <algorithm>
#include <sstream>

namespace ql::test {
namespace {

template <class Property>
void check_seeded(int runs, Property property) {
    rc::detail::TestParams parameters;
    parameters.seed = 20261225;
    parameters.maxSuccess = runs;
    const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters);
    std::ostringstream message;
    rc::detail::printResultMessage(result, message);
    CHECK_MESSAGE(result.template is<rc::detail::SuccessResult>(), message.str());
}

int pick(int low, int high) { return *rc::gen::resize(100, rc::gen::inRange(low, high + 1)); }

TestCase any_quantizing_case() {
    const Format& format =
        all_formats()[pick(0, static_cast<int>(std::ranges::count(all_formats(), false, &Format::dense)) - 1)];
    const std::uint32_t group =
        format.only_rotation != 0 ? format.only_rotation : 4U << (2U * static_cast<unsigned>(pick(0, 3)));
    const std::size_t multiple = std::max(format.column_multiple, format.rotated ? group : 1);
    return {static_cast<Codec>(pick(0, 2)), format.encoding_with(group, static_cast<ScaleMode>(pick(0, 2))),
            static_cast<std::size_t>(pick(1, 6)),
            multiple * static_cast<std::size_t>(pick(1, static_cast<int>(1 + (700 / multiple)))),
            static_cast<std::uint32_t>(pick(0, 1 << 30))};
}

ErrorSums row_error(Worker& worker, const Rows& source, Encoding encoding, std::size_t row) {
    if (has_tensor_scale(encoding.codec))
        encoding.tensor_scale = tensor_scale_for(encoding, worker.range(source, true), DType::BF16);
    return measured_sums(worker, source.slice(row, 1), encoding);
}

TEST_CASE("property: vector code equals scalar code for any format and shape") {
    check_seeded(150, [] {
        const TestCase test = any_quantizing_case();
        const cpu::Kernels& kernels =
            cpu::vector_kernels()[pick(0, static_cast<int>(cpu::vector_kernels().size()) - 1)];
        RC_ASSERT(find_disagreement(*cpu_backend(kernels)->make_worker(),
                                    *cpu_backend(cpu::scalar_kernels())->make_worker(), test)
                      .value_or("") == "");
    });
}

TEST_CASE("property: the search never gives a worse row than the standard scales") {
    check_seeded(300, [] {
        TestCase test = any_quantizing_case();
        RowBuffer buffer;
        const Rows source = test_rows(test, buffer);
        const auto worker = cpu_backend()->make_worker();
        for (std::size_t row = 0; row < test.rows; ++row) {
            test.encoding.scales = ScaleMode::Standard;
            const double standard = row_error(*worker, source, test.encoding, row).error_squares;
            test.encoding.scales = ScaleMode::Search;
            // The allowance is the rounding of the f32 sums that measure it.
            RC_ASSERT(row_error(*worker, source, test.encoding, row).error_squares <= standard * (1 + 1e-4));
        }
    });
}

TEST_CASE("property: with standard scales no weight is off by more than its format's half step") {
    check_seeded(200, [] {
        TestCase test = any_quantizing_case();
        Encoding& encoding = test.encoding;
        encoding.scales = ScaleMode::Standard;
        encoding.rotation = 0;
        std::array<RowBuffer, 2> buffers;
        const Rows source = test_rows(test, buffers[0]);
        const auto worker = cpu_backend()->make_worker();
        const std::map<Codec, double> share_of_peak{
            {Codec::Int8, 0.5 / 127},
            {Codec::Int4, 0.5 / 7},
            {Codec::Fp8E4M3, 16.0 / 448},
            {Codec::Fp8E5M2, 4096.0 / 57344},
            {Codec::Mxfp8, 1.0 / 16},
            {Codec::Nvfp4, 1.07 / 6},
            {Codec::Codebook, 1.1 * std::pow(2.0, 2.0 - encoding.bits)},
            {Codec::Uniform, 0.13},
            // A level on one side is missing or clipped, and the K types round their scales too.
            {Codec::Blocks, 3.0 / std::pow(2.0, encoding.bits)}};
        for (std::size_t row = 0; row < test.rows; ++row) {
            const double peak =
                worker->range(has_tensor_scale(encoding.codec) ? source : source.slice(row, 1), false).peak;
            RC_ASSERT(row_error(*worker, source, encoding, row).max_abs <=
                      share_of_peak.at(encoding.codec) * peak * 1.005);
        }
    });
}

TEST_CASE("property: the size chooser finds what brute force does") {
    check_seeded(300, [] {
        std::vector<knapsack::Item> items(pick(1, 7));
        std::vector<knapsack::Option> totals{{}};
        for (knapsack::Item& item : items) {
            std::vector<knapsack::Option> grown;
            for (int count = pick(1, 3); count > 0; --count) {
                item.push_back({static_cast<std::uint64_t>(pick(1, 40)), static_cast<double>(pick(0, 50))});
                for (const auto& total : totals)
                    grown.push_back({total.bytes + item.back().bytes, total.cost + item.back().cost});
            }
            totals = grown;
        }
        const auto budget = static_cast<std::uint64_t>(pick(0, 30 * static_cast<int>(items.size())));
        std::erase_if(totals, [&](const auto& total) { return total.bytes > budget; });
        const auto choice = knapsack::solve(items, budget).value_or(std::vector<std::size_t>());
        RC_ASSERT(choice.empty() == totals.empty());
        if (choice.empty()) return;
        knapsack::Option chosen;
        for (std::size_t i = 0; i < items.size(); ++i)
            chosen = {chosen.bytes + items[i][choice[i]].bytes, chosen.cost + items[i][choice[i]].cost};
        RC_ASSERT(chosen.bytes <= budget);
        RC_ASSERT(chosen.cost == std::ranges::min(totals, {}, &knapsack::Option::cost).cost);
    });
}

}  // namespace
}  // namespace ql::test
