#include "core/checkpoint/layer.h"

namespace ql {

std::vector<const Tensor*> Layer::tensors() const {
    std::vector<const Tensor*> list;
    if (stored.weight != nullptr) list.push_back(stored.weight);
    for (const Companion& companion : stored.companions) list.push_back(companion.tensor);
    return list;
}

std::uint64_t Layer::bytes() const {
    std::uint64_t sum = 0;
    for (const Tensor* tensor : tensors()) sum += tensor->bytes();
    return sum;
}

}  // namespace ql
