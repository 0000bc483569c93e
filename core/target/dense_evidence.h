#pragma once

#include "core/checkpoint/checkpoint.h"

namespace ql {

/// Why a dense weight under a stale marker is not to be trusted, as a clause; nothing if it holds real weights.
std::optional<std::string> doubt_about_dense(const Layer& layer);
/// Throws if the layer is such a weight, and in doubt.
void require_trusted_dense(const Checkpoint& source, const Layer& layer);

}  // namespace ql
