#include "core/base/error.h"
#include "core/base/units.h"
#include "core/container/gguf.h"
#include "core/math/encoding.h"

#include <unordered_set>

namespace ql {
namespace {

constexpr std::uint32_t kGgufVersion = 3;

std::uint64_t padded(std::uint64_t size) { return round_up(size, kGgufAlignment); }

void append_pair(std::string& bytes, std::string_view key, const GgufValue& value) {
    append_string(bytes, key);
    if (value.count) append_number(bytes, static_cast<std::uint32_t>(GgufType::Array));
    append_number(bytes, static_cast<std::uint32_t>(value.type));
    if (value.count) append_number(bytes, *value.count);
    bytes += value.bytes;
}

/// Rows must be whole blocks, so a tensor with others is stored a block to a row, and its shape in the metadata.
Shape stored_shape(const Tensor& tensor, GgufPairs& pairs) {
    if (tensor.shape.empty()) {
        pairs[std::string(kGgufScalarPrefix) + tensor.name] = GgufValue::of_number(GgufType::Bool, true);
        return {1};
    }
    const std::uint64_t block = info(tensor.dtype).block;
    if (tensor.shape.back() % block == 0) return tensor.shape;

    const std::vector<std::int32_t> sides(tensor.shape.begin(), tensor.shape.end());
    pairs[std::string(kGgufShapePrefix) + tensor.name] = GgufValue::of_numbers(GgufType::I32, sides);
    return {tensor.count() / block, block};
}

void append_record(std::string& bytes, const Tensor& tensor, const Shape& shape, std::uint64_t offset) {
    append_string(bytes, tensor.name);
    append_number(bytes, static_cast<std::uint32_t>(shape.size()));
    for (std::size_t axis = shape.size(); axis > 0; --axis) append_number(bytes, shape[axis - 1]);
    // A plan with a dtype that GGUF lacks is still laid out to be shown, but it cannot run.
    append_number(bytes, ggml_number_of(tensor.dtype).value_or(UINT32_MAX));
    append_number(bytes, offset);
}

}  // namespace

FileMap lay_out_gguf(std::span<const Tensor> tensors, GgufPairs pairs) {
    pairs.erase(std::string(kGgufAlignmentKey));

    // Offsets in the records count from the end of the header, whose length is not known yet.
    FileMap map;
    std::string records;
    std::unordered_set<std::string_view> names;
    for (const Tensor& tensor : tensors) {
        if (!names.insert(tensor.name).second) {
            fail(ErrorCode::Refused,
                 "two tensors of the output would be named {}; the source may hold two versions of the model",
                 tensor.name);
        }
        append_record(records, tensor, stored_shape(tensor, pairs), map.size);
        map.offsets.push_back(map.size);
        map.size += padded(tensor.bytes());
    }

    map.header = kGgufMagic;
    append_number(map.header, kGgufVersion);
    append_number<std::uint64_t>(map.header, tensors.size());
    append_number<std::uint64_t>(map.header, pairs.size());
    for (const auto& [key, value] : pairs) append_pair(map.header, key, value);
    map.header += records;
    map.header.resize(padded(map.header.size()));
    if (map.header.size() > kMaxHeaderBytes)
        fail(ErrorCode::Unsupported, "the output would have a header of {}, more than can be read back",
             size_text(map.header.size()));

    for (std::uint64_t& offset : map.offsets) offset += map.header.size();
    map.size += map.header.size();
    return map;
}

}  // namespace ql
