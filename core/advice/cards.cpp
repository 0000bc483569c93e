#include "core/advice/cards.h"

#include "core/base/error.h"
#include "core/base/json_fields.h"
#include "core/base/spelling.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <deque>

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

/// Without the words that people leave out at will.
std::string model_of(std::string_view name) {
    static const Regex brands("^(nvidia|geforce|tesla|amd|radeon|instinct|apple|rtx|gtx|rx)+");
    const std::string plain = replace_all(folded(name), "mobile", "laptop");
    return brands.replaced(plain, "").value_or(plain);
}

/// "a100sxm4" is an A100, and "a1000" is not.
bool starts_with_model(std::string_view text, std::string_view model) {
    return text.starts_with(model) && (text.size() == model.size() || !is_digit(text[model.size()]));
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
    const std::string model = model_of(with_memory.replaced(name, "$1").value_or(std::string(name)));

    std::optional<GraphicsCard> found;
    for (const GraphicsCard& card : known_cards()) {
        const std::string own = model_of(card.name);
        const bool is_closer = !found || own.size() > model_of(found->name).size();
        if (starts_with_model(model, own) && is_closer) found = card;
    }
    if (const auto gigabytes = with_memory.replaced(name, "$2"); gigabytes && found)
        found->memory = std::stoull(*gigabytes) * kGigabyte;
    return found;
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
