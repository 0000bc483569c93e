#pragma once

#include "tests/support/files.h"

namespace ql::test {

/// Reads `script` as a choice among `layouts`, each kLayer alone, followed by edits to that layer. Mutated headers
/// almost never keep their shapes and offsets in step, so they stop short of the decoders; these files are all valid.
Model edited_layer(std::span<const Model> layouts, std::string_view script);

/// The tensor that holds a layer's JSON, or null.
const Tensor* description_of(const Model& model);

}  // namespace ql::test
