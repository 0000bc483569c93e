#include "core/runtime/measurement_cache.h"

#include <algorithm>

namespace ql {
namespace {

constexpr std::size_t kMostCachedCheckpoints = 8;

}  // namespace

std::optional<ErrorSums> MeasuredLayers::find(std::size_t layer, const Format& format, const Encoding& encoding) const {
    const std::scoped_lock lock(mutex_);
    for (const Entry& entry : by_layer_.at(layer)) {
        if (entry.format == &format && entry.scales == encoding.scales && entry.rotation == encoding.rotation)
            return entry.sums;
    }
    return std::nullopt;
}

void MeasuredLayers::store(std::size_t layer, const Format& format, const Encoding& encoding, const ErrorSums& sums) {
    const std::scoped_lock lock(mutex_);
    by_layer_.at(layer).push_back({&format, encoding.scales, encoding.rotation, sums});
    empty_ = false;
}

void MeasuredLayers::clear() {
    const std::scoped_lock lock(mutex_);
    for (std::vector<Entry>& entries : by_layer_) entries.clear();
    empty_ = true;
}

bool MeasuredLayers::empty() const {
    const std::scoped_lock lock(mutex_);
    return empty_;
}

std::shared_ptr<MeasuredLayers> MeasurementCache::of(const Checkpoint& checkpoint) {
    const std::string fingerprint = checkpoint.fingerprint();
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(known_, fingerprint, &Known::fingerprint);
    if (found != known_.end()) {
        known_.splice(known_.begin(), known_, found);
    } else {
        known_.push_front({fingerprint, std::make_shared<MeasuredLayers>(checkpoint.layers().size())});
    }

    std::size_t place = 0;
    known_.remove_if(
        [&](const Known& known) { return ++place > kMostCachedCheckpoints && known.layers.use_count() == 1; });
    return known_.front().layers;
}

}  // namespace ql
