// The real kernels and the real host code, on the stand-in driver.

#include "core/compute/kernels.h"
#include "core/formats/test_cases.h"
#include "gpu/cuda_worker.h"
#include "gpu/launches.h"
#include "tests/gpu/shim/fake_driver.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

using Comparer = std::function<std::optional<std::string>(Worker& tested, Worker& trusted)>;

/// What differs from the scalar code, or what the stand-in objects to.
std::string trouble_in(const Comparer& compare, const shim::Machine& setup, std::size_t weights_per_run = 1U << 16U) {
    shim::install(setup);
    std::string trouble;
    {
        gpu::Pipe pipe(std::make_shared<const gpu::Context>(gpu::Driver::load(shim::resolve), 0), weights_per_run);
        gpu::CudaWorker worker(pipe);
        trouble = compare(worker, *cpu_backend(cpu::scalar_kernels())->make_worker()).value_or("");
    }
    return trouble + list_some(shim::settled().faults, 1);
}

std::string trouble_with(const TestCase& test, const shim::Machine& setup) {
    return trouble_in([&](Worker& tested, Worker& trusted) { return find_disagreement(tested, trusted, test); }, setup,
                      round_up<std::size_t>(std::max<std::size_t>(test.columns * 32, 1U << 16U), 256));
}

TestCase case_of(const char* format, ScaleMode mode, std::size_t columns, Rounding rounding = Rounding::Nearest) {
    Encoding encoding = format_named(format).encoding_with(256, mode);
    encoding.rounding = rounding;
    return {Codec::Bf16, encoding, 3, columns};
}

TEST_SUITE_BEGIN("gpu");

TEST_CASE("every format and shape gives the scalar code's bytes, with threads running forwards and backwards") {
    // Less than a warp, warps that end in the middle, more units than threads, and too long for shared memory.
    const auto shapes = std::to_array<std::pair<std::size_t, std::size_t>>(
        {{5, 16}, {7, 80}, {5, 192}, {5, 768}, {3, 4352}, {2, 12544}});
    for (auto [name, test] : standard_test_cases()) {
        const bool rotated = test.encoding.rotation != 0;
        for (const auto& [rows, columns] : shapes) {
            test.rows = rows;
            test.columns = columns;
            for (std::uint32_t group = 4; rotated && group <= 256 && columns % group == 0; group *= 4)
                test.encoding.rotation = rows == 7 ? 4 : group;
            const std::uint32_t block =
                is_in_blocks(test.encoding.codec) ? size_of(test.encoding.block_type).weights : test.encoding.block;
            if (!gpu::runs_on_gpu(test.encoding, columns) || columns % std::max(block, 1U) != 0) continue;
            // A warp takes such a row span by span, so its length tests nothing more. The next test has long ones.
            if (test.encoding.rounding == Rounding::Calibrated && columns > 768) continue;
            test.with_output_error = columns <= 768;
            test.rank = std::array{0U, 8U, 40U}[test.seed % 3];
            for (const bool backwards : {false, true}) {
                if (!is_dense(test.encoding.codec)) test.source = static_cast<Codec>(++test.seed % 3);
                const std::string label = fmt::format("{}, [{}, {}], backwards {}", name, rows, columns, backwards);
                CHECK_MESSAGE(trouble_with(test, {.schedule = {backwards}}) == "", label);
            }
        }
    }
}

TEST_CASE("calibrated rounding takes long rows, and tables larger than the pinned memory") {
    TestCase test = case_of("w4a4", ScaleMode::Search, 12544, Rounding::Calibrated);
    test.rows = 1;
    CHECK(gpu::spills(test.encoding, test.columns));
    CHECK(trouble_with(test, {}) == "");

    test = case_of("q4_k", ScaleMode::Standard, 1024, Rounding::Calibrated);
    test.rank = LayerInputs::kMostSketchRows;
    constexpr std::size_t kRun = 1U << 18U;
    const auto with_little_pinned = [&](Worker& tested, Worker& trusted) {
        CHECK_FALSE(dynamic_cast<Lender&>(tested).lend(gpu::Pipe::size_for(kRun).pinned - kRun).empty());
        return find_disagreement(tested, trusted, test);
    };
    CHECK(trouble_in(with_little_pinned, {}, kRun) == "");
}

TEST_CASE("the block types that are only read decode as on the CPU") {
    for (const BlockType type : {BlockType::Iq4Nl, BlockType::Iq4Xs}) {
        const auto compare = [type](Worker& tested, Worker& trusted) -> std::optional<std::string> {
            const std::vector<float> bits = gaussian(1024);
            const Rows rows{{.codec = Codec::Blocks, .block_type = type},
                            3,
                            512,
                            reinterpret_cast<const std::uint8_t*>(bits.data())};
            std::vector<float> wanted(rows.count());
            std::vector<float> got(rows.count());
            trusted.decode(rows, wanted);
            tested.decode(rows, got);
            return same_values(got, wanted) ? "" : "the values differ";
        };
        CHECK(trouble_in(compare, {}) == "");
    }
}

TEST_CASE("products of any shape give the scalar code's bits") {
    for (const Product shape :
         {Product{.rows = 1, .depth = 1, .columns = 1}, Product{.rows = 8, .depth = 32, .columns = 64},
          Product{.rows = 19, .depth = 5, .columns = 333}}) {
        const auto compare = [&](Worker& tested, Worker& trusted) {
            return find_product_disagreement(tested, trusted, shape);
        };
        for (const bool backwards : {false, true}) CHECK(trouble_in(compare, {.schedule = {backwards}}) == "");
    }
}

TEST_CASE("a row of 188,160 columns takes the second pass") {
    TestCase test = case_of("int8-convrot", ScaleMode::Standard, 188160);
    test.rows = 1;
    test.with_output_error = false;
    CHECK(gpu::spills(test.encoding, test.columns));
    CHECK(trouble_with(test, {.memory = std::size_t{256} << 20U}) == "");
}

TEST_CASE("removing any barrier that orders memory is caught") {
    const auto caught = [](const TestCase& test, int barrier) {
        return !trouble_with(test, {.schedule = {false, barrier}}).empty() ||
               !trouble_with(test, {.schedule = {true, barrier}}).empty();
    };
    for (const int barrier : {0, 1}) CHECK(caught(case_of("int8-convrot", ScaleMode::Standard, 1024), barrier));
    for (const int barrier : {1, 2, 3}) CHECK(caught(case_of("w4a4", ScaleMode::Search, 1024), barrier));
    // With blocks of 32, a thread reads units that another warp staged.
    for (const int barrier : {0, 1, 2}) CHECK(caught(case_of("w6a8", ScaleMode::Standard, 2048), barrier));
    CHECK(caught(case_of("w4a8", ScaleMode::Standard, 1024), 0));
    for (const int barrier : {0, 1}) CHECK(caught(case_of("q4_k", ScaleMode::Standard, 4096), barrier));
    CHECK_FALSE(caught(case_of("w4a8", ScaleMode::Standard, 1024), 9999));
}

TEST_CASE("removing any stream synchronisation is caught") {
    for (const long sync : {0, 1, 3})
        CHECK(trouble_with(case_of("nvfp4", ScaleMode::Standard, 256), {.ignored_sync = sync}) != "");
}

TEST_SUITE_END();

}  // namespace
}  // namespace ql::test
