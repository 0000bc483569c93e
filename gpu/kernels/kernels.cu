// The entry points. nvcc makes the fatbin of this file, and the tests run the same text on the CPU.

#include "gpu/kernels/decode.cuh"
#include "gpu/kernels/difference.cuh"
#include "gpu/kernels/encode.cuh"
#include "gpu/kernels/feedback.cuh"
#include "gpu/kernels/product.cuh"

namespace ql::gpu {

// Two thread blocks on a multiprocessor leave a thread 128 registers. The searches of ggml's types need more.
#define QL_KERNEL_FOR(name, blocks) \
    extern "C" __global__ void __launch_bounds__(kMaxThreads, blocks) name(const __grid_constant__ Arguments arguments)
#define QL_KERNEL(name) QL_KERNEL_FOR(name, 2)
#define QL_LARGE_KERNEL(name) QL_KERNEL_FOR(name, 1)

#define QL_DEFINE(name, codec, block) \
    QL_KERNEL(name) { encode_row<codec, block>(arguments); }
QL_ROW_ENCODERS(QL_DEFINE)
#undef QL_DEFINE

#define QL_DEFINE(name, codec) \
    QL_KERNEL(name) { encode_flat<codec>(arguments); }
QL_FLAT_ENCODERS(QL_DEFINE)
#undef QL_DEFINE

#define QL_DEFINE(name, codec) \
    QL_KERNEL(name) { decode<codec>(arguments); }
QL_DECODERS(QL_DEFINE)
#undef QL_DEFINE

#define QL_DEFINE(name, group, has_min) \
    QL_LARGE_KERNEL(name) { encode_k_blocks<group, has_min>(arguments); }
QL_K_ENCODERS(QL_DEFINE)
#undef QL_DEFINE

#define QL_DEFINE(name, codec, block) \
    QL_LARGE_KERNEL(name) { feed_row<codec, block>(arguments); }
QL_ROW_FEEDERS(QL_DEFINE)
#undef QL_DEFINE

#define QL_DEFINE(name, group, has_min) \
    QL_LARGE_KERNEL(name) { feed_k_blocks<group, has_min>(arguments); }
QL_K_FEEDERS(QL_DEFINE)
#undef QL_DEFINE

#define QL_DEFINE(name, function) \
    QL_LARGE_KERNEL(name) { function(arguments); }
QL_SINGLE_KERNELS(QL_DEFINE)
#undef QL_DEFINE

}  // namespace ql::gpu
