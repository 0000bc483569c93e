// Models of full size, which take no room on the disk.
#pragma once

#include "tests/support/files.h"

namespace ql::test {

/// The names and shapes of Flux.1 dev, 23.8 GB in BF16. They have no data.
std::vector<Tensor> full_size_flux();
/// Of rank 16, on every matrix of that model's blocks, as kohya's trainer saves it.
std::vector<Tensor> full_size_flux_lora();
/// A sparse file of zeros.
Path write_sparse(const Path& path, const std::vector<Tensor>& tensors);

}  // namespace ql::test
