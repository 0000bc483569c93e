#pragma once

#include "core/compute/selftest.h"

namespace ql {

/// Every format in every way of choosing scales and of rounding, from each source type in turn.
std::vector<std::pair<std::string, TestCase>> standard_test_cases();

}  // namespace ql
