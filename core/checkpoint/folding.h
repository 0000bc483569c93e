#pragma once

#include "core/checkpoint/checkpoint.h"

#include <cstddef>
#include <optional>
#include <vector>

namespace ql {

/// For each layer that is a bias or a norm: the place of the layer under which it is listed, if there is one.
/// That layer is never folded itself. Names are all there is to go by, so this is for showing, and decides no byte.
std::vector<std::optional<std::size_t>> hosts_of(const Checkpoint& checkpoint);

}  // namespace ql
