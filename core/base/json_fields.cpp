#include "core/base/json_fields.h"

#include "core/base/error.h"

namespace ql {

JsonFields::JsonFields(const Json& object, std::string place) : object_(object), place_(std::move(place)) {
    if (!object.is_object()) fail(ErrorCode::InvalidFile, "{} must be an object", place_);
}

const Json* JsonFields::find(const char* key, Json::value_t type, std::string_view wanted) {
    asked_.insert(key);
    const auto found = object_.find(key);
    if (found == object_.end() || found->is_null()) return nullptr;
    if (found->type() != type) fail(ErrorCode::InvalidFile, "'{}' in {} must be {}", key, place_, wanted);
    return &*found;
}

std::string JsonFields::text(const char* key, const std::string& otherwise) {
    const Json* value = find(key, Json::value_t::string, "text in quotes");
    return value != nullptr ? value->get<std::string>() : otherwise;
}

std::uint64_t JsonFields::number(const char* key, std::uint64_t otherwise) {
    const Json* value = find(key, Json::value_t::number_unsigned, "a whole number");
    return value != nullptr ? value->get<std::uint64_t>() : otherwise;
}

bool JsonFields::flag(const char* key, bool otherwise) {
    const Json* value = find(key, Json::value_t::boolean, "true or false");
    return value != nullptr ? value->get<bool>() : otherwise;
}

const Json& JsonFields::list(const char* key) {
    static const Json empty = Json::array();
    const Json* value = find(key, Json::value_t::array, "a list");
    return value != nullptr ? *value : empty;
}

const Json& JsonFields::object(const char* key) {
    static const Json empty = Json::object();
    const Json* value = find(key, Json::value_t::object, "an object");
    return value != nullptr ? *value : empty;
}

std::string JsonFields::required_text(const char* key) {
    if (!object_.contains(key) || object_[key].is_null()) fail(ErrorCode::InvalidFile, "{} has no '{}'", place_, key);
    return text(key);
}

std::string JsonFields::text_in(const Json& item, const char* key) const {
    if (!item.is_string()) fail(ErrorCode::InvalidFile, "'{}' in {} must hold text in quotes", key, place_);
    return item.get<std::string>();
}

void JsonFields::finish() const {
    for (const auto& item : object_.items()) {
        if (!asked_.contains(item.key()))
            fail(ErrorCode::InvalidFile, "{} has the unknown field '{}'", place_, item.key());
    }
}

}  // namespace ql
