// The real kernels and the real host code, on the stand-in driver.

#include "core/compute/kernels.h"
#include "core/formats/test_cases.h"
#include "gpu/cuda_worker.h"
#include "tests/gpu/shim/fake_driver.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

/// What differs from the scalar code, or what the stand-in objects to.
std::string trouble_with(const TestCase& test, const shim::Machine& setup) {
    const shim::Machine& machine = shim::install(setup);
    std::string trouble;
    {
        gpu::CudaWorker worker(std::make_shared<const gpu::Context>(gpu::Driver::load(shim::resolve), 0));
        trouble = find_disagreement(worker, *cpu_backend(cpu::scalar_kernels())->make_worker(), test).value_or("");
    }
    CHECK(shim::leaks() == 0);
    return trouble + list_some(machine.faults, 1);
}

TestCase case_of(const char* format, ScaleMode mode, std::size_t columns) {
    return {Codec::Bf16, format_named(format).encoding_with(256, mode), 3, columns};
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
            if (!gpu::runs_on_gpu(test.encoding, columns) || columns % std::max(test.encoding.block, 1U) != 0) continue;
            for (const bool backwards : {false, true}) {
                if (!is_dense(test.encoding.codec)) test.source = static_cast<Codec>(++test.seed % 3);
                const std::string label = fmt::format("{}, [{}, {}], backwards {}", name, rows, columns, backwards);
                CHECK_MESSAGE(trouble_with(test, {.schedule = {backwards}}) == "", label);
            }
        }
    }
}

TEST_CASE("a row of 188,160 columns takes the second pass") {
    TestCase test = case_of("int8-convrot", ScaleMode::Standard, 188160);
    test.rows = 1;
    CHECK(gpu::encoder_launch({test.encoding, 1, test.columns}).spills);
    CHECK(trouble_with(test, {}) == "");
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
    CHECK_FALSE(caught(case_of("w4a8", ScaleMode::Standard, 1024), 99));
}

TEST_CASE("removing any stream synchronisation is caught") {
    for (const long sync : {0, 1, 2})
        CHECK(trouble_with(case_of("nvfp4", ScaleMode::Standard, 256), {.ignored_sync = sync}) != "");
}

TEST_SUITE_END();

}  // namespace
}  // namespace ql::test
