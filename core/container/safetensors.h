// A safetensors file is an 8-byte length, a JSON header of that length, and the tensors' bytes end to end.
#pragma once

#include "core/container/header.h"

#include <span>
#include <string_view>

namespace ql {

/// By a file's first bytes.
bool looks_like_safetensors(std::string_view start);
Header read_safetensors(const SourcePtr& source);
/// In the order and with the padding of the safetensors library, so that both write the same bytes.
FileMap lay_out_safetensors(std::span<const Tensor> tensors, const Metadata& metadata);

}  // namespace ql
