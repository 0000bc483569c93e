// The JSON file that says which of a model's files holds which tensor.
#pragma once

#include "core/container/input_file.h"

#include <map>
#include <string>
#include <vector>

namespace ql {

/// The names of the tensors that each shard should hold.
using ShardContents = std::map<Path, std::vector<std::string>>;

/// By its name, such as "model.safetensors.index.json".
bool is_shard_index(const Path& path);
ShardContents read_index(const InputFile& index);

}  // namespace ql
