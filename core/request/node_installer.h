#pragma once

#include "core/base/path.h"

namespace ql {

/// Writes the calibration node into a ComfyUI, over any earlier version, and returns the node's folder.
/// `comfyui` may also be its custom_nodes, or the folder of the portable build.
Path install_node(const Path& comfyui);

}  // namespace ql
