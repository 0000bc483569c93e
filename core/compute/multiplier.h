#pragma once

#include "core/compute/backend.h"

namespace ql {

/// As Worker::multiply, on the CPU unless this thread has a Multiplier.
void multiply(const Product& product, SumsStart start, std::span<float> sums);

/// While it lives, this thread's products go to that worker. Merged weights are computed as they are read, and
/// reading knows nothing of devices.
class Multiplier {
public:
    explicit Multiplier(Worker& worker);
    Multiplier(const Multiplier&) = delete;
    Multiplier& operator=(const Multiplier&) = delete;
    ~Multiplier();

private:
    Worker* before_;
};

}  // namespace ql
