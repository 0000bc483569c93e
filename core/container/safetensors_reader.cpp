#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/units.h"
#include "core/container/numbers.h"
#include "core/container/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <unordered_set>

namespace ql {
namespace {

/// Far beyond any disk, and small enough that sizes in bits cannot overflow.
constexpr std::uint64_t kMaxElements = std::uint64_t{1} << 54U;
constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::string_view kDtypeKey = "dtype";
constexpr std::string_view kShapeKey = "shape";
constexpr std::string_view kOffsetsKey = "data_offsets";

/// Builds tensors straight from parser events: a 100 MB header never becomes a tree in memory.
/// At depth 1 the keys are entries, each a tensor or the metadata; at depth 2 their fields; at depth 3 lists of
/// numbers.
class HeaderParser final : public nlohmann::json_sax<Json> {
public:
    HeaderParser(SourcePtr file, std::uint64_t data_start, Header& header)
        : file_(std::move(file)), data_start_(data_start), header_(header) {}

    bool null() override { return (depth_ == 1 && in_metadata()) || other_value("null"); }
    bool boolean(bool value) override { return other_value(value ? "true" : "false"); }
    bool number_integer(number_integer_t value) override { return other_value(std::to_string(value)); }
    bool number_float(number_float_t /*value*/, const string_t& text) override { return other_value(text); }
    bool binary(binary_t& /*value*/) override { return false; }

    bool number_unsigned(number_unsigned_t value) override {
        if (depth_ != 3 || !in_number_list()) return other_value(std::to_string(value));
        Shape& list = number_list().value();
        if (list.size() == kMaxRank) reject(fmt::format("has more than {} numbers in its {}", kMaxRank, field_));
        list.push_back(value);
        return true;
    }

    bool string(string_t& value) override {
        if (depth_ == 2 && in_metadata()) {
            header_.metadata[field_] = std::move(value);
        } else if (depth_ == 2 && field_ == kDtypeKey) {
            dtype_ = dtype_named(value);
            if (!dtype_) reject(fmt::format("has the unknown dtype '{}'", shortened(value, 40)));
        } else {
            other_value(json_quoted(value));
        }
        return true;
    }

    bool key(string_t& name) override {
        if (depth_ > 2 && in_metadata()) append_nested(json_quoted(name) + ":");
        // A move would take the parser's buffer, which it would then grow again for each key.
        if (depth_ == 1) entry_ = name;
        else if (depth_ == 2) field_ = name;
        if (header_.metadata.size() > kMaxTensors) reject(fmt::format("has more than {} entries", kMaxTensors));
        return true;
    }

    bool start_object(std::size_t /*size*/) override {
        if (depth_ == 1) {
            field_.clear();
            dtype_.reset();
            shape_.reset();
            offsets_.reset();
        } else if (depth_ > 1) {
            other_value("{");
        }
        return descend();
    }

    bool start_array(std::size_t /*size*/) override {
        if (depth_ == 2 && in_number_list()) number_list().emplace().reserve(2);
        else other_value("[");
        return descend();
    }

    bool end_object() override {
        if (--depth_ == 1 && !in_metadata()) finish_tensor();
        if (depth_ > 1 && in_metadata()) header_.metadata[field_] += '}';
        return true;
    }

    bool end_array() override {
        if (--depth_ > 1 && in_metadata()) header_.metadata[field_] += ']';
        return true;
    }

    bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
        fail(ErrorCode::InvalidFile, "{}: the header is not valid JSON ({}); the file is damaged or is not safetensors",
             file_->name(), parser_message(error));
    }

private:
    bool in_metadata() const { return entry_ == kMetadataKey; }
    bool in_number_list() const { return !in_metadata() && (field_ == kShapeKey || field_ == kOffsetsKey); }

    std::optional<Shape>& number_list() { return field_ == kShapeKey ? shape_ : offsets_; }

    [[noreturn]] void reject(std::string_view cause) const {
        fail(ErrorCode::InvalidFile,
             "{}: header entry '{}' {}; the file is damaged or was written wrongly, so get a new copy", file_->name(),
             shortened(entry_, 200), cause);
    }

    bool descend() {
        if (++depth_ > kMaxJsonDepth) reject(fmt::format("is nested more than {} deep", kMaxJsonDepth));
        return true;
    }

    void append_nested(const std::string& text) {
        std::string& value = header_.metadata[field_];
        if (!value.empty() && value.back() != '[' && value.back() != '{' && value.back() != ':') value += ',';
        value += text;
    }

    /// A value that is no part of a well-formed entry. In the metadata it is kept as its JSON text.
    bool other_value(const std::string& text) {
        if (depth_ == 0)
            fail(ErrorCode::InvalidFile, "{}: the header is not a JSON object, so this is not a safetensors file",
                 file_->name());
        if (depth_ == 1) reject("is not an object");
        if (in_number_list())
            reject(fmt::format("has {} in its {}, which takes a list of whole numbers", shortened(text, 40), field_));
        if (!in_metadata()) return true;
        if (depth_ == 2) {
            if (header_.metadata.erase(field_) == 0) header_.flaws.non_text_metadata.push_back(field_);
        }
        append_nested(text);
        return true;
    }

    void finish_tensor() {
        if (!dtype_ || !shape_ || !offsets_ || offsets_->size() != 2)
            reject("lacks its dtype, shape or two data_offsets");
        if (header_.tensors.size() == kMaxTensors) {
            fail(ErrorCode::Unsupported, "{} has more than {} tensors, which is the limit", file_->name(), kMaxTensors);
        }
        std::uint64_t bound = 1;
        for (const auto side : *shape_) {
            if (side > kMaxElements / bound) reject(fmt::format("has the impossible shape {}", shape_text(*shape_)));
            bound *= std::max<std::uint64_t>(side, 1);
        }
        const std::uint64_t begin = offsets_->front();
        const std::uint64_t end = offsets_->back();
        if (end < begin || end > kMaxElements * 8)
            reject(fmt::format("has the impossible data_offsets {}", shape_text(*offsets_)));
        const std::uint64_t bits = element_count(*shape_) * info(*dtype_).bits;
        if (bits != (end - begin) * 8) {
            reject(fmt::format("spans {} bytes, but {} {} needs {}", end - begin, info(*dtype_).name,
                               shape_text(*shape_), static_cast<double>(bits) / 8));
        }
        header_.tensors.push_back({.name = entry_,
                                   .dtype = *dtype_,
                                   .shape = std::move(*shape_),
                                   .source = file_,
                                   .offset = data_start_ + begin});
    }

    SourcePtr file_;
    std::uint64_t data_start_;
    Header& header_;
    int depth_ = 0;
    std::string entry_;
    std::string field_;
    std::optional<DType> dtype_;
    std::optional<Shape> shape_;
    std::optional<Shape> offsets_;
};

std::uint64_t header_length(const ByteSource& file) {
    if (file.size() == 0) fail(ErrorCode::InvalidFile, "{} is empty; download it again", file.name());
    const std::string start = file.read_text(0, std::min<std::uint64_t>(file.size(), 512));
    const auto length = number_at<std::uint64_t>(start);
    if (start.size() < sizeof length) {
        fail(ErrorCode::InvalidFile, "{} is truncated: {} bytes are too few for a header; download it again",
             file.name(), file.size());
    }
    if (length > kMaxHeaderBytes) {
        const auto is_text = [](char c) { return (c >= ' ' && c <= '~') || c == '\n' || c == '\r' || c == '\t'; };
        if (std::ranges::all_of(start, is_text)) {
            fail(ErrorCode::InvalidFile,
                 "{} is plain text, perhaps a server's message, not a checkpoint: \"{}\"; download it again",
                 file.name(), shortened(start.substr(0, start.find_first_of("\r\n")), 80));
        }
        fail(ErrorCode::InvalidFile,
             "{} claims a header of {}, over the limit of {}; it is damaged or not a safetensors file", file.name(),
             size_text(length), size_text(kMaxHeaderBytes));
    }
    if (length == 0)
        fail(ErrorCode::InvalidFile, "{} starts with zeros where its header should be; the download is incomplete",
             file.name());
    if (length > file.size() - sizeof length) {
        fail(ErrorCode::InvalidFile, "{} is truncated: {} of the header itself is missing; download it again",
             file.name(), size_text(length + sizeof length - file.size()));
    }
    return length;
}

/// Sorts the tensors by offset, refuses those that overlap, and notes what is merely untidy or missing.
void check_extents(const ByteSource& file, std::uint64_t data_start, Header& header) {
    if (!std::ranges::is_sorted(header.tensors, {}, &Tensor::offset))
        std::ranges::stable_sort(header.tensors, {}, &Tensor::offset);
    std::unordered_set<std::string_view> names(header.tensors.size());
    std::uint64_t cursor = data_start;
    const Tensor* previous = nullptr;
    for (const Tensor& tensor : header.tensors) {
        if (!names.insert(tensor.name).second) {
            fail(ErrorCode::InvalidFile, "{}: tensor {} is listed twice, and either could be meant; get a new copy",
                 file.name(), tensor.name);
        }
        if (tensor.bytes() == 0) {
            // An empty tensor takes no room, but readers still want it within the file.
            if (cursor <= file.size() && tensor.offset > file.size()) header.flaws.gap_bytes += tensor.offset - cursor;
            if (previous != nullptr && tensor.offset > previous->offset && tensor.offset < cursor)
                header.flaws.empty_inside.push_back(tensor.name);
            continue;
        }
        if (previous != nullptr && tensor.offset < cursor) {
            fail(ErrorCode::InvalidFile,
                 "{}: tensors {} and {} overlap; the file was written wrongly, so get a new copy", file.name(),
                 previous->name, tensor.name);
        }
        header.flaws.gap_bytes += tensor.offset - cursor;
        if (tensor.offset % std::max(1U, info(tensor.dtype).bits / 8) != 0)
            header.flaws.misaligned.push_back(tensor.name);
        cursor = tensor.offset + tensor.bytes();
        previous = &tensor;
    }
    header.flaws.missing_bytes = cursor - std::min(cursor, file.size());
    header.flaws.trailing_bytes = file.size() - std::min(cursor, file.size());
}

}  // namespace

bool looks_like_safetensors(std::string_view start) {
    constexpr std::size_t kJsonStart = sizeof(std::uint64_t);
    const bool json_follows = start.find_first_of("{ \t\r\n", kJsonStart) == kJsonStart;
    return json_follows && number_at<std::uint64_t>(start) <= kMaxHeaderBytes;
}

Header read_safetensors(const SourcePtr& source) {
    const ByteSource& file = *source;
    const std::uint64_t length = header_length(file);
    const std::string text = file.read_text(sizeof length, length);
    if (text.find('\0') != std::string::npos) {
        fail(ErrorCode::InvalidFile,
             "{}: the header holds NUL bytes, which no safetensors reader accepts; get a new copy", file.name());
    }
    if (text.starts_with("\xEF\xBB\xBF")) {
        fail(ErrorCode::InvalidFile,
             "{}: the header starts with a byte order mark, which the safetensors library refuses; get a new copy",
             file.name());
    }
    Header header;
    HeaderParser parser(source, sizeof length + length, header);
    Json::sax_parse(text, &parser);
    check_extents(file, sizeof length + length, header);
    return header;
}

}  // namespace ql
