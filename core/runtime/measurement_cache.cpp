#include "core/runtime/measurement_cache.h"

#include <algorithm>

namespace ql {
namespace {

constexpr std::size_t kMostCachedCheckpoints = 8;

}  // namespace

MeasuredLayers::Key MeasuredLayers::key_of(const Format& format, const Encoding& encoding,
                                           std::string_view calibration) {
    return {&format, encoding.scales, encoding.rounding, encoding.rotation, std::hash<std::string_view>()(calibration)};
}

std::optional<LayerErrors> MeasuredLayers::find(std::size_t layer, const Format& format, const Encoding& encoding,
                                                std::string_view calibration) const {
    const std::scoped_lock lock(mutex_);
    const std::vector<Entry>& entries = by_layer_.at(layer);
    const auto found = std::ranges::find(entries, key_of(format, encoding, calibration), &Entry::key);
    return found != entries.end() ? std::optional(found->errors) : std::nullopt;
}

void MeasuredLayers::store(std::size_t layer, const Format& format, const Encoding& encoding,
                           std::string_view calibration, const LayerErrors& errors) {
    const std::scoped_lock lock(mutex_);
    by_layer_.at(layer).push_back({key_of(format, encoding, calibration), errors});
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

void MeasurementCache::clear() {
    const std::scoped_lock lock(mutex_);
    for (const Known& known : known_) known.layers->clear();
}

}  // namespace ql
