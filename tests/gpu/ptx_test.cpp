// What nvcc really made of the kernels, against what the host assumes.

#include "gpu/kernels/arguments.h"
#include "tests/app/process.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

#define QL_NAME(name, ...) #name,
constexpr std::array kKernels{QL_KERNELS(QL_NAME)};

std::string kernels_ptx() { return read_bytes(program_folder() / "../gpu/kernels.ptx"); }

std::string body_of(const std::string& ptx, const std::string& kernel) {
    const std::size_t start = ptx.find(fmt::format(".visible .entry {}(", kernel));
    return start == std::string::npos ? "" : ptx.substr(start, ptx.find("\n}", start) - start);
}

TEST_SUITE_BEGIN("gpu");

TEST_CASE("the PTX has each kernel that the host names, with the host's parameter block") {
    const std::string ptx = kernels_ptx();
    for (const std::string kernel : kKernels) {
        const std::string body = body_of(ptx, kernel);
        CHECK_HOLDS(body, fmt::format("(\n\t.param .align {} .b8 {}_param_0[{}]\n)", alignof(gpu::Arguments), kernel,
                                      sizeof(gpu::Arguments)));
        CHECK_HOLDS(body, fmt::format(".maxntid {}", gpu::kMaxThreads));
    }
}

TEST_CASE("the PTX has IEEE arithmetic, no local memory, and 16-byte accesses") {
    const std::string ptx = kernels_ptx();
    for (const char* forbidden :
         {"fma.rn.f32", "mad.f32", ".approx", ".ftz", "div.full", ".local", "\tadd.f32", "\tmul.f32", "\tsub.f32"})
        CHECK_MESSAGE(!has(ptx, forbidden), std::string(forbidden));
    CHECK(has(ptx, "div.rn.f32"));
    for (const std::string kernel : kKernels) {
        // The others are bound by their arithmetic, or by the order of their sums.
        if (!kernel.starts_with("encode") && !kernel.starts_with("decode")) continue;
        const Regex wide(kernel.starts_with("decode") ? R"(st\.global\.v4\.[fub]32)"
                                                      : R"(ld\.global(\.nc)?\.v4\.[fub]32)");
        CHECK_MESSAGE(wide.found_in(body_of(ptx, kernel)), kernel);
    }
}

TEST_SUITE_END();

}  // namespace
}  // namespace ql::test
