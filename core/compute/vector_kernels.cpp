// Compiles the vector code once per instruction set, and lists those that this processor has.

#include "core/compute/kernels.h"
#include "core/math/block_layout.h"
#include "core/math/packing.h"
#include "core/math/row_scale.h"

#include <algorithm>
#include <bit>

// The code needs a vector length known when compiling, which SVE and RVV lack; Arm uses NEON.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/compute/vector_kernels.cpp"
// clang-format off: foreach_target.h must come first
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace ql::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
namespace hn = hwy::HWY_NAMESPACE;

// clang-format off: each builds on those before it
#include "core/compute/vector_lanes.inc"
#include "core/compute/vector_rotation.inc"
#include "core/compute/vector_codecs.inc"
#include "core/compute/vector_blocks.inc"
#include "core/compute/vector_statistics.inc"
#include "core/compute/vector_product.inc"
#include "core/compute/calibrated_rows.inc"
// clang-format on

void list_kernels(std::vector<Kernels>& list) {
    list.push_back({hwy::TargetName(HWY_TARGET), encode, decode, encode_blocks, decode_blocks, narrow, rotate, range,
                    difference, count, add_product, encode_calibrated, weigh});
}
#else
// Highway's fallback may have a single lane, and the scalar code serves such processors as well.
void list_kernels(std::vector<Kernels>& /*list*/) {}
#endif

}  // namespace
}  // namespace ql::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ql::cpu {
namespace {

HWY_EXPORT(list_kernels);

std::vector<Kernels> find_vector_kernels() {
    std::vector<Kernels> list;
    for (const auto target : hwy::SupportedAndGeneratedTargets()) {
        hwy::GetChosenTarget().Update(target);
        HWY_DYNAMIC_DISPATCH(list_kernels)(list);
    }
    hwy::GetChosenTarget().DeInit();
    for (Kernels& kernels : list) {
        if (kernels.name.starts_with("AVX3")) kernels.name.replace(0, 4, "AVX-512");
    }
    return list;
}

}  // namespace

const std::vector<Kernels>& vector_kernels() {
    static const std::vector<Kernels> list = find_vector_kernels();
    return list;
}

}  // namespace ql::cpu
#endif
