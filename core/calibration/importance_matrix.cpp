#include "core/calibration/importance_matrix.h"

#include "core/base/error.h"

#include <algorithm>

namespace ql {
namespace {

std::string without_ending(std::string name, std::string_view ending) {
    if (name.ends_with(ending)) name.resize(name.size() - ending.size());
    return name;
}

/// Steps through a `.dat`, whose numbers are all of 32 bits.
class DatReader {
public:
    explicit DatReader(SourcePtr file) : file_(std::move(file)) {}

    Tensor take(std::string name, DType dtype, std::uint64_t count) {
        Tensor tensor{std::move(name), dtype, {count}, file_, offset_};
        if (tensor.cut_off())
            fail(ErrorCode::InvalidFile, "{} is an importance matrix that is cut off; get a new copy", file_->name());
        offset_ += tensor.bytes();
        return tensor;
    }

    std::uint32_t number() {
        std::uint32_t value = 0;
        take("", DType::I32, 1).read(0, {reinterpret_cast<std::uint8_t*>(&value), sizeof value});
        return value;
    }

private:
    SourcePtr file_;
    std::uint64_t offset_ = 0;
};

constexpr std::uint32_t kLongestName = 1024;

}  // namespace

std::vector<CalibrationEntry> importance_entries(const Header& header, const std::string& file_name) {
    const auto type = header.metadata.find("general.type");
    if (type == header.metadata.end() || type->second != "imatrix")
        fail(ErrorCode::InvalidFile, "{} is a GGUF, but no importance matrix; choose one that llama-imatrix wrote",
             file_name);

    std::map<std::string, const Tensor*> by_name;
    for (const Tensor& tensor : header.tensors) by_name[tensor.name] = &tensor;

    std::vector<CalibrationEntry> entries;
    for (const Tensor& sums : header.tensors) {
        const std::string key = without_ending(sums.name, ".in_sum2");
        const Tensor* counts = by_name[key + ".counts"];
        // Experts have a count each, and are not quantized here.
        if (key == sums.name || sums.count() == 0 || counts == nullptr || counts->count() != 1 ||
            counts->dtype != DType::F32)
            continue;
        const float samples = counts->read_float();
        if (!(samples >= 1)) continue;
        entries.push_back({.name = without_ending(key, ".weight"),
                           .squares = sums,
                           .samples = static_cast<std::uint64_t>(std::min(samples, 1e18F))});
    }
    return entries;
}

std::optional<std::vector<CalibrationEntry>> read_old_importance_matrix(const SourcePtr& file) {
    // Where it has the length of its first name, a safetensors file has zero. A GGUF would have too many entries.
    if (file->size() < 8) return std::nullopt;
    DatReader reader(file);
    const std::uint32_t count = reader.number();
    const std::uint32_t first_length = DatReader(reader).number();
    if (count > kMaxTensors || first_length == 0 || first_length > kLongestName) return std::nullopt;

    std::vector<CalibrationEntry> entries;
    for (std::uint32_t i = 0; i < count; ++i) {
        const std::string key = reader.take("", DType::U8, reader.number()).read_text();
        const std::uint32_t calls = reader.number();
        Tensor sums = reader.take(key, DType::F32, reader.number());
        if (calls > 0 && sums.count() > 0) entries.push_back({without_ending(key, ".weight"), std::move(sums)});
    }
    return entries;
}

}  // namespace ql
