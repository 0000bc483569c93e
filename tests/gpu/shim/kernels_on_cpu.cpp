// Just enough of CUDA C++ to compile the unmodified kernels for the CPU.

#include "tests/gpu/shim/fibers.h"

#include <map>

// NOLINTBEGIN(readability-identifier-naming, modernize-avoid-c-arrays): CUDA's own names
#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct alignas(16) float4 {
    float x, y, z, w;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(16) ulonglong2 {
    unsigned long long x, y;
};

/// The 48 kB that every card grants, and a margin for the guard.
float4 shared_memory[(48 + 4) * 64];

namespace {

struct Index {
    unsigned x;
};
Index blockIdx;
Index blockDim;
#define threadIdx (Index{ql::shim::thread_index()})

void __syncthreads() { ql::shim::barrier(); }
float __shfl_xor_sync(unsigned /*lanes*/, float value, unsigned distance) {
    return ql::shim::shuffle(value, threadIdx.x ^ distance);
}
float __shfl_sync(unsigned /*lanes*/, float value, unsigned index, unsigned width) {
    return ql::shim::shuffle(value, (threadIdx.x / width * width) + (index % width));
}
void atomicAdd(unsigned* counter, unsigned amount) { *counter += amount; }
void atomicOr(unsigned* word, unsigned bits) { *word |= bits; }

}  // namespace
// NOLINTEND(readability-identifier-naming, modernize-avoid-c-arrays)

#include "gpu/kernels/kernels.cu"

namespace ql::shim {

Kernel find_kernel(const std::string& name) {
#define QL_ENTRY(kernel, ...) \
    {#kernel, [](const void* arguments) { gpu::kernel(*static_cast<const gpu::Arguments*>(arguments)); }},
    static const std::map<std::string, Kernel> kernels{QL_KERNELS(QL_ENTRY)};
#undef QL_ENTRY
    return kernels.contains(name) ? kernels.at(name) : nullptr;
}

void set_block(unsigned index, unsigned threads) {
    blockIdx.x = index;
    blockDim.x = threads;
}

std::span<std::uint8_t> shared_bytes() {
    return {reinterpret_cast<std::uint8_t*>(shared_memory), sizeof shared_memory};
}

}  // namespace ql::shim
