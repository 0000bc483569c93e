#pragma once

#include "core/container/dtype.h"
#include "core/math/sums.h"

namespace ql {

/// The scale per tensor of fp8 and nvfp4, from the range of the source's values.
float tensor_scale_for(const Encoding& encoding, const Range& range, DType source);

}  // namespace ql
