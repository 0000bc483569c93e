// The importance matrices of llama.cpp and stable-diffusion.cpp, which hold squares alone. Theirs are sums and not
// means, which changes no ratio.
#pragma once

#include "core/calibration/calibration_file.h"
#include "core/container/header.h"

namespace ql {

/// Of a GGUF. Throws if it is no importance matrix.
std::vector<CalibrationEntry> importance_entries(const Header& header, const std::string& file_name);

/// The older `.dat` layout, which has no signature. Nothing if the file does not start like one.
std::optional<std::vector<CalibrationEntry>> read_old_importance_matrix(const SourcePtr& file);

}  // namespace ql
