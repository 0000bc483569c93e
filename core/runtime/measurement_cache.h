#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/stats/error_sums.h"

#include <list>
#include <mutex>

namespace ql {

/// The errors that have been measured in one checkpoint. Layers go by their index. Any thread may use it.
class MeasuredLayers {
public:
    explicit MeasuredLayers(std::size_t layer_count) : by_layer_(layer_count) {}

    /// `calibration` is the fingerprint of the one that the output is measured under, if any.
    std::optional<LayerErrors> find(std::size_t layer, const Format& format, const Encoding& encoding,
                                    std::string_view calibration = {}) const;
    void store(std::size_t layer, const Format& format, const Encoding& encoding, std::string_view calibration,
               const LayerErrors& errors);
    void clear();
    bool empty() const;

private:
    struct Key {
        const Format* format;
        ScaleMode scales;
        Rounding rounding;
        std::uint32_t rotation;
        std::size_t calibration;

        bool operator==(const Key&) const = default;
    };
    struct Entry {
        Key key;
        LayerErrors errors;
    };
    static Key key_of(const Format& format, const Encoding& encoding, std::string_view calibration);

    mutable std::mutex mutex_;
    std::vector<std::vector<Entry>> by_layer_;
    bool empty_ = true;
};

/// Spares later jobs the measuring that earlier ones did. It holds no file open. Any thread may use it.
class MeasurementCache {
public:
    /// The same object for every opening of the same files, as long as it is in use or among the last few.
    std::shared_ptr<MeasuredLayers> of(const Checkpoint& checkpoint);
    void clear();

private:
    struct Known {
        std::string fingerprint;
        std::shared_ptr<MeasuredLayers> layers;
    };

    std::mutex mutex_;
    std::list<Known> known_;  ///< The most recently used first.
};

}  // namespace ql
