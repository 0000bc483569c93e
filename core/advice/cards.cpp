#include "core/advice/cards.h"

#include "core/base/error.h"
#include "core/base/json_fields.h"
#include "core/base/spelling.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <deque>
#include <tuple>

namespace ql {

/// Generated from resources/cards.json by packaging/cmake/embed.cmake.
std::span<const std::span<const std::uint8_t>> embedded_cards();

namespace {

struct CardTable {
    std::deque<Generation> generations;
    std::vector<GraphicsCard> cards;
};

std::vector<Arithmetic> arithmetic_in(JsonFields& fields, const char* key) {
    const std::vector<std::string> names{"none", "int8", "fp8", "block floats"};
    std::vector<Arithmetic> list;
    for (const std::string& name : fields.texts(key))
        list.push_back(static_cast<Arithmetic>(choice_named(name, names, "a kind of arithmetic")));
    return list;
}

void add_generation(CardTable& table, const Json& entry) {
    JsonFields fields(entry, "a generation of cards");
    table.generations.push_back({.title = fields.required_text("title"),
                                 .native = arithmetic_in(fields, "native"),
                                 .unsafe = arithmetic_in(fields, "unsafe"),
                                 .lacks_fp8_type = fields.flag("lacks_fp8_type"),
                                 .shares_memory = fields.flag("shares_memory")});
    const std::ptrdiff_t first = std::ssize(table.cards);
    for (const auto& card : fields.object("gigabytes").items())
        table.cards.push_back({card.key(), &table.generations.back(), card.value().get<std::uint64_t>() * kGigabyte});
    std::ranges::sort(table.cards.begin() + first, table.cards.end(), natural_less, &GraphicsCard::name);
    fields.finish();
}

/// Folded, without the brands that people leave out at will, and with what they shorten spelled out.
std::string model_of(std::string_view name) {
    static const Regex brands("^(nvidia|geforce|tesla|amd|radeon|instinct|apple|intel|arc|rtx|gtx|rx)+");
    static const Regex laptop(R"((\d{4}(?:ti)?)(?:m(?![a-z])|maxq|mobile))");
    static const Regex super(R"((\d{4}(?:ti)?)s(?![a-z]))");
    std::string text = folded(name);
    text = brands.replaced(text, "").value_or(text);
    text = laptop.replaced(text, "${1}laptop").value_or(text);
    return super.replaced(text, "${1}super").value_or(text);
}

/// The longest model that the text starts with, and the memory if that follows it at once, as in "4060ti16gb".
std::optional<GraphicsCard> card_starting(const std::string& text) {
    static const Regex memory(R"(^([1-9]\d?|[1-9]\d\dgb)(?:gb?)?$)");
    // "a100sxm4" is an A100, but "a1000" is not, and a "3050 Super" is no 3050.
    static const Regex other_model(R"(^(\d|ti|super|xt|gre|pro|max|ultra))");

    const GraphicsCard* longest = nullptr;
    std::size_t length = 0;
    for (const GraphicsCard& card : known_cards()) {
        const std::string model = model_of(card.name);
        if (text.starts_with(model) && model.size() > length)
            std::tie(longest, length) = std::pair(&card, model.size());
    }
    if (longest == nullptr) return std::nullopt;

    GraphicsCard card = *longest;
    const std::string rest = text.substr(length);
    if (memory.found_in(rest)) card.memory = std::stoull(rest) * kGigabyte;
    else if (other_model.found_in(rest)) return std::nullopt;
    return card;
}

bool holds_fp8(const Format& format) {
    const ComfyStorage& storage = format.comfy;
    return is_fp8(storage.weight_dtype) || (storage.block_scales && is_fp8(storage.block_scale_dtype));
}

}  // namespace

Support Generation::support_for(const Format& format) const {
    if (format.dense() || std::ranges::count(native, format.arithmetic) > 0) return Support::Native;
    if (std::ranges::count(unsafe, format.arithmetic) > 0) return Support::MayFail;
    return lacks_fp8_type && holds_fp8(format) ? Support::MayFail : Support::Decoded;
}

std::span<const GraphicsCard> known_cards() {
    static const CardTable table = [] {
        const auto bytes = embedded_cards().front();
        const Json document = Json::parse(bytes.begin(), bytes.end());
        CardTable read;
        for (const Json& entry : document.at("generations")) add_generation(read, entry);
        return read;
    }();
    return table.cards;
}

std::optional<GraphicsCard> find_card(std::string_view name) {
    static const Regex with_memory(R"(^(.*?)[ (-]+([1-9]\d{0,2}) ?gb?\b.*$)", Regex::Case::Ignored);
    const std::string text = with_memory.replaced(name, "$1").value_or(std::string(name));

    // Any words may come first, as in "ASUS TUF RTX 4070" and "MacBook Pro M2".
    std::optional<GraphicsCard> found;
    for (std::size_t start = 0; start < text.size() && !found; ++start) {
        if (start == 0 || text[start - 1] == ' ') found = card_starting(model_of(text.substr(start)));
    }
    if (const auto gigabytes = with_memory.replaced(name, "$2"); gigabytes && found)
        found->memory = std::stoull(*gigabytes) * kGigabyte;
    return found;
}

std::vector<const Format*> stored_formats(const Checkpoint& checkpoint) {
    std::vector<const Format*> formats;
    for (const Layer& layer : checkpoint.layers()) {
        if (!layer.layout.quantized) continue;
        const Format* format = layer.layout.format;
        if (format == nullptr && layer.stored.weight != nullptr && is_fp8(layer.stored.weight->dtype))
            format = &fp8_cast_format();
        if (std::ranges::count(formats, format) == 0) formats.push_back(format);
    }
    return formats;
}

Support Generation::support_for(std::span<const Format* const> formats) const {
    Support worst = Support::Native;
    for (const Format* format : formats)
        worst = std::max(worst, format != nullptr ? support_for(*format) : Support::Decoded);
    return worst;
}

GraphicsCard card_named(std::string_view name) {
    if (const auto card = find_card(name)) return *card;
    std::vector<std::string> names;
    for (const GraphicsCard& card : known_cards()) names.push_back(card.name);
    fail_with({{RemedyKind::ShowCards}}, ErrorCode::Usage,
              "'{}' is not a card that Quantlens knows{}; name another of its generation, and give the memory", name,
              suggestion(name, names));
}

}  // namespace ql
