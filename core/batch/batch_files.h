// Batches and presets as the JSON files that users keep. docs/batches.md describes the fields.
#pragma once

#include "core/batch/batch.h"

#include <string>
#include <vector>

namespace ql {

constexpr int kBatchVersion = 1;
constexpr int kPresetVersion = 1;

// Paths are written as they are. Those that are read are settled, and relative ones start at the file's folder.

std::string batch_text(const Batch& batch);
/// `file` is where the text is from.
Batch parse_batch(std::string_view text, const Path& file);
Batch load_batch(const Path& file);

std::string preset_text(const BatchVariant& variant);
/// It is named after its file.
BatchVariant load_preset_file(const Path& file);

}  // namespace ql
