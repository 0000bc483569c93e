#pragma once

#include "core/container/header.h"
#include "core/runtime/job.h"

namespace ql {

/// A BF16 tensor of made-up weights: bell-shaped with deviation 0.02, a few columns `outliers` times larger.
struct SyntheticTensor {
    std::string name;
    Shape shape;
    float outliers = 1;
};

/// The same bytes on every machine. Replaces only a file that has this metadata.
void write_synthetic(const Path& path, std::span<const SyntheticTensor> tensors, const Metadata& metadata,
                     const JobContext& context);

/// A small model with outlier columns, in which the rotation visibly matters. Returns its path.
Path write_demo(const Path& folder, const JobContext& context);

/// Blocks of a 4096-wide transformer, 436 MB each. Returns its path.
Path write_benchmark_model(const Path& folder, unsigned blocks, const JobContext& context);

}  // namespace ql
