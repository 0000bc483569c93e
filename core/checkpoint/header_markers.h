#pragma once

#include "core/container/tensor.h"
#include "core/formats/marker.h"

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ql {

/// Finds a checkpoint's tensors by name.
using TensorIndex = std::unordered_map<std::string_view, const Tensor*>;

/// Thousands of layers share a handful of marker texts, so each text is parsed and kept once.
class MarkerPool {
public:
    std::shared_ptr<const Marker> get(const std::string& text);

private:
    std::unordered_map<std::string, std::shared_ptr<const Marker>> by_text_;
};

struct HeaderEntry {
    std::string name;  ///< As the header spells it.
    std::shared_ptr<const Marker> marker;
};

/// The list of markers that a file may have in its metadata, instead of marker tensors or beside them.
struct HeaderMarkers {
    bool present = false;
    std::string problem;  ///< Why the list cannot be read, if it cannot.
    std::unordered_map<std::string, HeaderEntry> by_layer;
    std::vector<HeaderEntry> strays;  ///< The entries that fit no weight.
};

HeaderMarkers read_header_markers(const Metadata& metadata, const TensorIndex& tensors, MarkerPool& pool);

}  // namespace ql
