#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/units.h"
#include "core/container/safetensors.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace ql {

FileMap lay_out_safetensors(std::span<const Tensor> tensors, const Metadata& metadata) {
    // The widest types go first, which aligns every tensor without gaps.
    std::vector<std::size_t> order(tensors.size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    std::ranges::sort(order, [&](std::size_t a, std::size_t b) {
        return std::tie(tensors[b].dtype, tensors[a].name) < std::tie(tensors[a].dtype, tensors[b].name);
    });

    std::vector<std::string> entries;
    if (!metadata.empty()) {
        std::vector<std::string> pairs;
        for (const auto& [key, value] : metadata) pairs.push_back(json_quoted(key) + ":" + json_quoted(value));
        entries.push_back("\"__metadata__\":{" + join(pairs, ",") + "}");
    }
    FileMap layout;
    layout.offsets.resize(tensors.size());
    std::unordered_set<std::string_view> names{"__metadata__"};
    for (const std::size_t index : order) {
        const Tensor& tensor = tensors[index];
        if (!names.insert(tensor.name).second) {
            fail(ErrorCode::Refused,
                 "two tensors of the output would be named {}; exclude that layer or change the recipe's renames",
                 tensor.name);
        }
        layout.offsets[index] = layout.size;
        layout.size += tensor.bytes();
        entries.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                                      json_quoted(tensor.name), info(tensor.dtype).name,
                                      replace_all(shape_text(tensor.shape), " ", ""), layout.offsets[index],
                                      layout.size));
    }

    std::string text = "{" + join(entries, ",") + "}";
    text.resize((text.size() + 7) / 8 * 8, ' ');
    const std::uint64_t length = text.size();
    if (length > kMaxHeaderBytes || tensors.size() > kMaxTensors) {
        fail(ErrorCode::Unsupported, "the output would have {} tensors and a header of {}, more than can be read back",
             tensors.size(), size_text(length));
    }
    layout.header = std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
    for (auto& offset : layout.offsets) offset += layout.header.size();
    layout.size += layout.header.size();
    return layout;
}

}  // namespace ql
