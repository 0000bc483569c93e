#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/units.h"
#include "core/container/safetensors.h"
#include "core/math/encoding.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace ql {
namespace {

/// The widest types go first, which aligns every tensor without gaps. Within a type the names decide.
std::vector<std::size_t> storage_order(std::span<const Tensor> tensors) {
    std::vector<std::size_t> order(tensors.size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    std::ranges::sort(order, [&](std::size_t a, std::size_t b) {
        if (tensors[a].dtype != tensors[b].dtype) return tensors[a].dtype > tensors[b].dtype;
        return tensors[a].name < tensors[b].name;
    });
    return order;
}

std::string metadata_entry(const Metadata& metadata) {
    std::vector<std::string> pairs;
    for (const auto& [key, value] : metadata) pairs.push_back(json_quoted(key) + ":" + json_quoted(value));
    return "\"__metadata__\":{" + join(pairs, ",") + "}";
}

std::string tensor_entry(const Tensor& tensor, std::uint64_t offset) {
    const std::string shape = replace_all(shape_text(tensor.shape), " ", "");
    return fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", json_quoted(tensor.name),
                       info(tensor.dtype).name, shape, offset, offset + tensor.bytes());
}

}  // namespace

FileMap lay_out_safetensors(std::span<const Tensor> tensors, const Metadata& metadata) {
    std::vector<std::string> entries;
    if (!metadata.empty()) entries.push_back(metadata_entry(metadata));

    // Offsets in the header count from the end of the header, whose length is not known yet.
    FileMap map;
    map.offsets.resize(tensors.size());
    std::unordered_set<std::string_view> names{"__metadata__"};
    for (const std::size_t index : storage_order(tensors)) {
        const Tensor& tensor = tensors[index];
        if (!names.insert(tensor.name).second) {
            fail(ErrorCode::Refused,
                 "two tensors of the output would be named {}; exclude that layer or change the recipe's renames",
                 tensor.name);
        }
        entries.push_back(tensor_entry(tensor, map.size));
        map.offsets[index] = map.size;
        map.size += tensor.bytes();
    }

    // Spaces pad the header, so that the data starts on a multiple of 8.
    std::string text = "{" + join(entries, ",") + "}";
    text.resize(round_up(text.size(), 8), ' ');
    const std::uint64_t length = text.size();
    if (length > kMaxHeaderBytes || tensors.size() > kMaxTensors) {
        fail(ErrorCode::Unsupported, "the output would have {} tensors and a header of {}, more than can be read back",
             tensors.size(), size_text(length));
    }

    map.header = std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
    for (std::uint64_t& offset : map.offsets) offset += map.header.size();
    map.size += map.header.size();
    return map;
}

}  // namespace ql
