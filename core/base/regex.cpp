#include "core/base/regex.h"

#include "core/base/error.h"

#include <algorithm>
#include <array>
#include <new>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace ql {
namespace {

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()); }

std::string describe(int code) {
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(code, message.data(), message.size());
    return reinterpret_cast<const char*>(message.data());
}

[[noreturn]] void fail_to_match(const std::string& pattern, std::string_view text, int code) {
    fail(ErrorCode::Usage, "pattern '{}' could not be applied to {}: {}; simplify it", pattern, text, describe(code));
}

}  // namespace

struct Regex::Compiled {
    std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{nullptr, pcre2_code_free};
};

Regex::Regex(std::string pattern, Case letters) : pattern_(std::move(pattern)) {
    const std::uint32_t options =
        PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | (letters == Case::Ignored ? PCRE2_CASELESS : 0U);
    int problem = 0;
    PCRE2_SIZE position = 0;
    auto compiled = std::make_shared<Compiled>();
    compiled->code.reset(pcre2_compile(units(pattern_), pattern_.size(), options, &problem, &position, nullptr));
    if (!compiled->code) {
        fail(ErrorCode::Usage, "pattern '{}' is not a valid regular expression: {} at character {}", pattern_,
             describe(problem), position);
    }
    compiled_ = std::move(compiled);
}

bool Regex::found_in(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                    pcre2_match_data_free);
    if (!match) throw std::bad_alloc();
    const int result = pcre2_match(compiled_->code.get(), units(text), text.size(), 0, 0, match.get(), nullptr);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) fail_to_match(pattern_, text, result);
    return result >= 0;
}

std::optional<std::string> Regex::replaced(std::string_view text, std::string_view replacement) const {
    if (!found_in(text)) return std::nullopt;
    std::string result((text.size() + 1) * (replacement.size() + 1), '\0');
    PCRE2_SIZE length = result.size();
    const int count = pcre2_substitute(compiled_->code.get(), units(text), text.size(), 0, PCRE2_SUBSTITUTE_UNSET_EMPTY,
                                       nullptr, nullptr, units(replacement), replacement.size(),
                                       reinterpret_cast<PCRE2_UCHAR*>(result.data()), &length);
    if (count < 0) fail_to_match(pattern_, text, count);
    result.resize(length);
    return result;
}

std::string literal_pattern(std::string_view text) {
    constexpr std::string_view kSpecial = R"(\^$.|?*+()[]{})";
    std::string pattern;
    for (const char c : text) {
        if (kSpecial.find(c) != std::string_view::npos) pattern += '\\';
        pattern += c;
    }
    return pattern;
}

bool any_found(std::span<const Regex> patterns, std::string_view text) {
    return std::ranges::any_of(patterns, [&](const Regex& pattern) { return pattern.found_in(text); });
}

}  // namespace ql
