#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/units.h"
#include "core/container/gguf.h"
#include "core/math/encoding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>

namespace ql {
namespace {

constexpr int kMostNestedArrays = 64;
/// Far beyond any file, and small enough that no size in bits overflows.
constexpr std::uint64_t kMostElements = std::uint64_t{1} << 52U;

/// Reads a header from front to back. The header does not give its own length, so it is fetched as it is needed.
class GgufCursor {
public:
    explicit GgufCursor(const ByteSource& file) : file_(file) {}

    std::uint64_t position() const { return position_; }
    std::string_view since(std::uint64_t start) const {
        return std::string_view(bytes_).substr(start, position_ - start);
    }

    template <class... Args>
    [[noreturn]] void damaged(fmt::format_string<Args...> cause, Args&&... args) const {
        fail(ErrorCode::InvalidFile, "{} is a damaged GGUF file: {}; download it again", file_.name(),
             fmt::format(cause, std::forward<Args>(args)...));
    }

    /// Throws unless so many things of that size can follow.
    void require_room(std::uint64_t count, std::uint64_t size) const {
        if (count > (kMaxHeaderBytes - position_) / size)
            damaged("at byte {} its header claims more than the limit of {}", position_, size_text(kMaxHeaderBytes));
        if (count > (file_.size() - position_) / size) {
            fail(ErrorCode::InvalidFile,
                 "{} is a truncated GGUF file: it ends within its header, after {}; download it again", file_.name(),
                 size_text(file_.size()));
        }
    }

    /// The view lasts until the next call.
    std::string_view take(std::uint64_t count, std::uint64_t size = 1) {
        constexpr std::uint64_t kReadAhead = 1 << 18;
        require_room(count, size);
        const std::uint64_t start = position_;
        position_ += count * size;
        if (position_ > bytes_.size())
            bytes_ += file_.read_text(bytes_.size(), std::min(position_ + kReadAhead, file_.size()) - bytes_.size());
        return since(start);
    }

    template <class T>
    T number() {
        T value{};
        take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
        return value;
    }

    std::string name() {
        std::string text(take(number<std::uint64_t>()));
        if (!is_utf8(text)) damaged("the name that ends at byte {} is not text", position_);
        return text;
    }

private:
    const ByteSource& file_;
    std::string bytes_;
    std::uint64_t position_ = 0;
};

class GgufReader {
public:
    explicit GgufReader(const SourcePtr& source) : source_(source), cursor_(*source) {}

    Header read() {
        cursor_.take(kGgufMagic.size());
        require_known_version(cursor_.number<std::uint32_t>());
        const auto tensor_count = cursor_.number<std::uint64_t>();
        const auto pair_count = cursor_.number<std::uint64_t>();
        if (tensor_count == 0)
            fail(ErrorCode::InvalidFile, "{} is a GGUF file without any tensors; get the model's own file",
                 source_->name());
        if (std::max(tensor_count, pair_count) > kMaxTensors)
            cursor_.damaged("it claims more than the limit of {} tensors or metadata entries", kMaxTensors);

        for (std::uint64_t i = 0; i < pair_count; ++i) read_pair();
        for (std::uint64_t i = 0; i < tensor_count; ++i) header_.tensors.push_back(read_tensor());
        place_tensors();
        add_markers();

        for (const auto& [key, value] : pairs_) header_.metadata[key] = value.text();
        header_.gguf = std::make_shared<const GgufPairs>(std::move(pairs_));
        return std::move(header_);
    }

private:
    void require_known_version(std::uint32_t version) const {
        if (version == 2 || version == 3) return;
        const bool is_big_endian = version != 0 && version % 0x1000000 == 0;
        fail(ErrorCode::Unsupported,
             "{} is a GGUF file {}, and Quantlens reads the little-endian versions 2 and 3; get another copy of the "
             "model",
             source_->name(), is_big_endian ? "for big-endian machines" : fmt::format("of version {}", version));
    }

    GgufType read_type() {
        const auto number = cursor_.number<std::uint32_t>();
        if (number > static_cast<std::uint32_t>(GgufType::F64))
            cursor_.damaged("the metadata at byte {} has the unknown type {}", cursor_.position(), number);
        return static_cast<GgufType>(number);
    }

    void pass_values(GgufType type, std::uint64_t count, int depth) {
        if (size_of(type) != 0) {
            cursor_.take(count, size_of(type));
            return;
        }
        if (depth > kMostNestedArrays) cursor_.damaged("its metadata is nested more than {} deep", kMostNestedArrays);
        cursor_.require_room(count, sizeof(std::uint64_t));
        for (std::uint64_t i = 0; i < count; ++i) {
            const GgufType inner = type == GgufType::Array ? read_type() : GgufType::U8;
            pass_values(inner, cursor_.number<std::uint64_t>(), depth + 1);
        }
    }

    void read_pair() {
        const std::string key = cursor_.name();
        GgufValue value{read_type()};
        if (value.type == GgufType::Array) {
            value.type = read_type();
            value.count = cursor_.number<std::uint64_t>();
        }
        const std::uint64_t start = cursor_.position();
        pass_values(value.type, value.count.value_or(1), 1);
        value.bytes = cursor_.since(start);
        if (!pairs_.emplace(key, std::move(value)).second)
            cursor_.damaged("it has the metadata '{}' twice", shortened(key, 200));
    }

    void require_countable(const Tensor& tensor) const {
        double count = 1;
        for (const std::uint64_t side : tensor.shape) count *= static_cast<double>(std::max<std::uint64_t>(side, 1));
        if (count > static_cast<double>(kMostElements))
            cursor_.damaged("tensor {} has the impossible shape {}", shortened(tensor.name, 200),
                            shape_text(tensor.shape));
    }

    Tensor read_tensor() {
        Tensor tensor{.name = cursor_.name(), .source = source_};
        const std::string name = shortened(tensor.name, 200);
        const auto rank = cursor_.number<std::uint32_t>();
        if (rank > kMaxRank) cursor_.damaged("tensor {} has {} axes, over the limit of {}", name, rank, kMaxRank);
        for (std::uint32_t i = 0; i < rank; ++i)
            tensor.shape.insert(tensor.shape.begin(), cursor_.number<std::uint64_t>());
        require_countable(tensor);

        const auto number = cursor_.number<std::uint32_t>();
        const std::optional<DType> dtype = dtype_of_ggml(number);
        if (!dtype) {
            fail(ErrorCode::Unsupported,
                 "{} is a GGUF file whose tensor {} has the type {}, of which Quantlens does not know the size; get "
                 "the model in a usual type, such as Q8_0",
                 source_->name(), name, number);
        }
        tensor.dtype = *dtype;
        if ((tensor.shape.empty() ? 1 : tensor.shape.back()) % info(*dtype).block != 0)
            cursor_.damaged("the rows of tensor {} are no whole blocks of {}", name, info(*dtype).name);

        tensor.offset = cursor_.number<std::uint64_t>();
        if (tensor.offset > kMostElements) cursor_.damaged("tensor {} has an impossible offset", name);
        restore_shape(tensor);
        return tensor;
    }

    void restore_shape(Tensor& tensor) {
        if (tensor.shape.empty()) header_.flaws.mistyped_shapes.push_back(tensor.name);
        if (pairs_.erase(std::string(kGgufScalarPrefix) + tensor.name) > 0 && tensor.count() == 1) tensor.shape.clear();

        const auto entry = pairs_.extract(std::string(kGgufShapePrefix) + tensor.name);
        if (!entry) return;
        const GgufValue& value = entry.mapped();
        if (value.type != GgufType::I32 || !value.count) header_.flaws.mistyped_shapes.push_back(tensor.name);

        const std::uint64_t stored_count = tensor.count();
        bool fits = value.count && *value.count <= kMaxRank && size_of(value.type) != 0;
        tensor.shape.clear();
        for (const double side : fits ? value.numbers() : std::vector<double>()) {
            fits = fits && side >= 0 && side <= static_cast<double>(kMostElements) && side == std::floor(side);
            if (fits) tensor.shape.push_back(static_cast<std::uint64_t>(side));
        }
        require_countable(tensor);
        if (!fits || tensor.count() != stored_count)
            cursor_.damaged("the original shape of tensor {} does not fit its {}", shortened(tensor.name, 200),
                            counted(stored_count, "value"));
    }

    std::uint64_t alignment() const {
        constexpr double kMostAlignment = 1 << 30;
        if (!pairs_.contains(kGgufAlignmentKey)) return kGgufAlignment;
        const double given = number_in(pairs_, kGgufAlignmentKey).value_or(0);
        if (!(given >= 1 && given <= kMostAlignment) || !std::has_single_bit(static_cast<std::uint64_t>(given)))
            cursor_.damaged("its alignment is not a power of two");
        return static_cast<std::uint64_t>(given);
    }

    void place_tensors() {
        const std::uint64_t step = alignment();
        const std::uint64_t data_start = round_up(cursor_.position(), step);
        std::ranges::stable_sort(header_.tensors, {}, &Tensor::offset);

        std::unordered_set<std::string_view> names;
        std::uint64_t end = 0;
        for (Tensor& tensor : header_.tensors) {
            if (!names.insert(tensor.name).second)
                cursor_.damaged("it has two tensors named {}", shortened(tensor.name, 200));
            tensor.offset += data_start;
            if (tensor.bytes() == 0) continue;
            if (tensor.offset < end)
                cursor_.damaged("tensor {} overlaps the one before it", shortened(tensor.name, 200));
            end = tensor.offset + tensor.bytes();
        }
        header_.flaws.missing_bytes = end - std::min(end, source_->size());
    }

    /// A fork of ComfyUI-GGUF wraps ComfyUI's own formats, with each marker in the metadata. Without that marker,
    /// rotated codes would pass for plain ones.
    void add_markers() {
        constexpr std::string_view kPrefix = "comfy.gguf.quant.";
        constexpr std::string_view kWeight = ".weight";
        for (const auto& [key, value] : pairs_) {
            if (!key.starts_with(kPrefix)) continue;
            std::string name = key.substr(kPrefix.size());
            if (name.ends_with(kWeight)) name.resize(name.size() - kWeight.size());
            header_.tensors.push_back(text_tensor(name + ".comfy_quant", value.text()));
        }
        std::erase_if(pairs_, [&](const auto& pair) { return pair.first.starts_with(kPrefix); });
    }

    SourcePtr source_;
    GgufCursor cursor_;
    GgufPairs pairs_;
    Header header_;
};

}  // namespace

Header read_gguf(const SourcePtr& source) { return GgufReader(source).read(); }

}  // namespace ql
