#include "core/runtime/device_use.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace ql {

std::string DeviceUse::text() const {
    if (shares.size() < 2) return shares.empty() ? name : shares.front().name;
    // A device that did anything is not shown with 0%.
    const long larger = std::min(std::lround(100 * shares[0].share), 99L);
    return fmt::format("{} for {}% and {} for {}%", shares[0].name, larger, shares[1].name, 100 - larger);
}

void WorkLog::add(bool on_gpu, std::uint64_t weights) {
    const std::scoped_lock lock(mutex_);
    (on_gpu ? gpu_weights_ : cpu_weights_) += weights;
}

void WorkLog::note_fallback(const std::string& reason) {
    const std::scoped_lock lock(mutex_);
    if (fallback_reason_.empty()) fallback_reason_ = reason;
}

bool WorkLog::has_used_gpu() const {
    const std::scoped_lock lock(mutex_);
    return gpu_weights_ > 0;
}

DeviceUse WorkLog::use(const std::string& cpu_name, const std::string& gpu_name) const {
    const std::scoped_lock lock(mutex_);
    const double gpu_share =
        gpu_weights_ == 0 ? 0 : static_cast<double>(gpu_weights_) / static_cast<double>(cpu_weights_ + gpu_weights_);
    std::vector<DeviceShare> shares{{cpu_name, 1 - gpu_share}, {gpu_name, gpu_share}};
    std::erase_if(shares, [](const DeviceShare& device) { return device.share == 0; });
    std::ranges::stable_sort(shares, std::greater(), &DeviceShare::share);
    return {shares.front().name, fallback_reason_, shares};
}

}  // namespace ql
