#pragma once

#include "core/checkpoint/checkpoint.h"

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ql {

/// For each layer that is a bias or a norm: the place of the layer under which it is listed, if there is one.
/// That layer is never folded itself. Names are all there is to go by, so this is for showing, and decides no byte.
std::vector<std::optional<std::size_t>> hosts_of(const Checkpoint& checkpoint);

/// "bias, 2 norms", for each of those hosts.
std::map<std::size_t, std::string> folded_words(const Checkpoint& checkpoint,
                                                std::span<const std::optional<std::size_t>> hosts);

}  // namespace ql
