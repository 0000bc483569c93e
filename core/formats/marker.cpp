#include "core/formats/marker.h"

#include "core/base/error.h"
#include "core/base/json_dialects.h"
#include "core/base/text.h"

#include <nlohmann/json.hpp>

namespace ql {

Marker::Marker(std::string text) : text_(std::move(text)) {
    Json parsed;
    try {
        if (text_.find_first_not_of('\0') == std::string::npos) damage_ = "its marker is empty or all zero bytes";
        else parsed = parse_python_json(text_, "its marker");
    } catch (const Error& error) {
        damage_ = error.what();
    }
    if (damage_.empty() && !parsed.is_object()) damage_ = "its marker is not a JSON object";
    json_ = std::make_shared<const Json>(damage_.empty() ? std::move(parsed) : Json::object());
}

Marker Marker::damaged(std::string cause) {
    Marker marker("");
    marker.damage_ = std::move(cause);
    return marker;
}

std::string Marker::indented() const { return damage_.empty() ? json_->dump(2) : damage_; }

bool Marker::same_as(const Marker& other) const {
    if (!damage_.empty() || !other.damage_.empty()) return text_ == other.text_;
    // NaN does not equal itself.
    return *json_ == *other.json_ || python_dumps(*json_) == python_dumps(*other.json_);
}

std::string Marker::format() const {
    const auto value = json_->find(std::string_view("format"));
    if (value == json_->end() || value->is_null()) return "";
    return value->is_string() ? value->get<std::string>() : value->dump();
}

bool Marker::has_at_top(const char* field) const { return json_->contains(field); }

const Json* Marker::find(const char* field) const {
    if (const auto value = json_->find(std::string_view(field)); value != json_->end()) return &*value;
    const auto params = json_->find("params");
    if (params == json_->end() || !params->contains(field)) return nullptr;
    return &params->at(field);
}

bool Marker::is_true(const char* field) const {
    const Json* value = find(field);
    if (value == nullptr) return false;
    if (value->is_boolean()) return value->get<bool>();
    if (value->is_number()) return value->get<double>() != 0;
    if (value->is_string()) return !value->get_ref<const std::string&>().empty();
    return !value->empty();
}

std::optional<std::uint64_t> Marker::number(const char* field) const {
    const Json* value = find(field);
    if (value == nullptr) return std::nullopt;
    if (value->is_number_unsigned()) return value->get<std::uint64_t>();
    // ComfyUI passes these through Python's int(), so "256" and 256.0 do too.
    std::string digits = word(field);
    if (value->is_number_float() && digits.ends_with(".0")) digits.resize(digits.size() - 2);
    return is_number(digits) && digits.size() < 10 ? std::stoull(digits) : 0;
}

std::string Marker::word(const char* field) const {
    const Json* value = find(field);
    if (value == nullptr) return "";
    return value->is_string() ? value->get<std::string>() : value->dump();
}

}  // namespace ql
