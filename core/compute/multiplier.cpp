#include "core/compute/multiplier.h"

#include <utility>

namespace ql {
namespace {

thread_local Worker* multiplying_worker = nullptr;

}  // namespace

void multiply(const Product& product, SumsStart start, std::span<float> sums) {
    if (multiplying_worker != nullptr) multiplying_worker->multiply(product, start, sums);
    else cpu_backend()->make_worker()->multiply(product, start, sums);
}

Multiplier::Multiplier(Worker& worker) : before_(std::exchange(multiplying_worker, &worker)) {}

Multiplier::~Multiplier() { multiplying_worker = before_; }

}  // namespace ql
