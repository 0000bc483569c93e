#include "core/container/gguf_values.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/container/numbers.h"

namespace ql {
namespace {

/// Calls `use` with the number at the start of the bytes, in its own type.
template <class Use>
auto with_number(GgufType type, std::string_view bytes, Use use) {
    switch (type) {
        case GgufType::U8:
        case GgufType::Bool: return use(unsigned{number_at<std::uint8_t>(bytes)});
        case GgufType::I8: return use(int{number_at<std::int8_t>(bytes)});
        case GgufType::U16: return use(number_at<std::uint16_t>(bytes));
        case GgufType::I16: return use(number_at<std::int16_t>(bytes));
        case GgufType::U32: return use(number_at<std::uint32_t>(bytes));
        case GgufType::I32: return use(number_at<std::int32_t>(bytes));
        case GgufType::F32: return use(number_at<float>(bytes));
        case GgufType::U64: return use(number_at<std::uint64_t>(bytes));
        case GgufType::I64: return use(number_at<std::int64_t>(bytes));
        case GgufType::F64: return use(number_at<double>(bytes));
        case GgufType::String:
        case GgufType::Array: break;
    }
    throw std::logic_error("not a number");
}

std::string number_text(GgufType type, std::string_view bytes) {
    if (type == GgufType::Bool) return bytes[0] != 0 ? "true" : "false";
    return with_number(type, bytes, [](auto number) { return fmt::format("{}", number); });
}

std::string checked_text(std::string_view text) {
    return is_utf8(text) ? std::string(text) : fmt::format("({} of no text)", counted(text.size(), "byte"));
}

}  // namespace

std::size_t size_of(GgufType type) {
    static constexpr std::array<std::uint8_t, 13> kSizes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    return kSizes.at(static_cast<std::size_t>(type));
}

void append_string(std::string& bytes, std::string_view text) {
    append_number<std::uint64_t>(bytes, text.size());
    bytes += text;
}

GgufValue GgufValue::of_text(std::string_view text) {
    GgufValue value;
    append_string(value.bytes, text);
    return value;
}

GgufValue GgufValue::of_texts(std::span<const std::string> texts) {
    GgufValue value{.count = texts.size()};
    for (const std::string& text : texts) append_string(value.bytes, text);
    return value;
}

std::vector<std::string_view> GgufValue::texts() const {
    std::vector<std::string_view> list;
    for (std::string_view rest = bytes; type == GgufType::String && !rest.empty();) {
        list.push_back(rest.substr(sizeof(std::uint64_t), number_at<std::uint64_t>(rest)));
        rest.remove_prefix(sizeof(std::uint64_t) + list.back().size());
    }
    return list;
}

std::vector<double> GgufValue::numbers() const {
    std::vector<double> list;
    const std::size_t size = size_of(type);
    for (std::string_view rest = bytes; size > 0 && !rest.empty(); rest.remove_prefix(size))
        list.push_back(with_number(type, rest, [](auto number) { return static_cast<double>(number); }));
    return list;
}

std::string GgufValue::text() const {
    constexpr std::uint64_t kMostShown = 64;
    if (is_text()) return checked_text(texts().front());
    if (!count) return number_text(type, bytes);
    if (*count > kMostShown || type == GgufType::Array) return fmt::format("(a list of {})", counted(*count, "value"));

    std::vector<std::string> elements;
    for (const std::string_view text : texts()) elements.push_back(json_quoted(checked_text(text)));
    for (std::size_t at = 0; type != GgufType::String && at < bytes.size(); at += size_of(type))
        elements.push_back(number_text(type, std::string_view(bytes).substr(at)));
    return "[" + join(elements, ", ") + "]";
}

std::optional<double> number_in(const GgufPairs& pairs, std::string_view key) {
    const auto found = pairs.find(key);
    if (found == pairs.end() || found->second.count || found->second.is_text()) return std::nullopt;
    return found->second.numbers().front();
}

}  // namespace ql
