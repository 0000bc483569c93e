#pragma once

#include "core/compute/backend.h"

namespace ql::test {

/// The CPU, with a sleep in each call that encodes, measures or compares. The error sums of `encode` are off by that
/// factor, as another device's may be by a little.
std::shared_ptr<const Backend> slow_cpu(double seconds_per_call, double error_factor = 1);

}  // namespace ql::test
