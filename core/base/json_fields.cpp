#include "core/base/json_fields.h"

#include "core/base/error.h"
#include "core/base/spelling.h"

#include <nlohmann/json.hpp>

namespace ql {

JsonFields::JsonFields(const Json& object, std::string place) : object_(object), place_(std::move(place)) {
    if (!object.is_object()) fail(ErrorCode::InvalidFile, "{} must be an object", place_);
}

const Json* JsonFields::find(const char* key) {
    asked_.insert(key);
    const auto found = object_.find(key);
    return found == object_.end() || found->is_null() ? nullptr : &*found;
}

void JsonFields::reject(const char* key, std::string_view wanted) const {
    fail(ErrorCode::InvalidFile, "'{}' in {} must be {}", key, place_, wanted);
}

std::string JsonFields::text(const char* key, const std::string& otherwise) {
    const Json* value = find(key);
    if (value == nullptr) return otherwise;
    if (!value->is_string()) reject(key, "text in quotes");
    return value->get<std::string>();
}

std::uint64_t JsonFields::number(const char* key, std::uint64_t otherwise) {
    const Json* value = find(key);
    if (value == nullptr) return otherwise;
    if (!value->is_number_unsigned()) reject(key, "a whole number");
    return value->get<std::uint64_t>();
}

bool JsonFields::flag(const char* key, bool otherwise) {
    const Json* value = find(key);
    if (value == nullptr) return otherwise;
    if (!value->is_boolean()) reject(key, "true or false");
    return value->get<bool>();
}

const Json& JsonFields::list(const char* key) {
    static const Json empty = Json::array();
    const Json* value = find(key);
    if (value == nullptr) return empty;
    if (!value->is_array()) reject(key, "a list");
    return *value;
}

const Json& JsonFields::object(const char* key) {
    static const Json empty = Json::object();
    const Json* value = find(key);
    if (value == nullptr) return empty;
    if (!value->is_object()) reject(key, "an object");
    return *value;
}

std::vector<std::string> JsonFields::texts(const char* key) {
    std::vector<std::string> result;
    for (const Json& item : list(key)) result.push_back(text_in(item, key));
    return result;
}

std::vector<Regex> JsonFields::patterns(const char* key) {
    std::vector<Regex> result;
    for (std::string& pattern : texts(key)) result.emplace_back(std::move(pattern));
    return result;
}

std::string JsonFields::required_text(const char* key) {
    if (object_.contains(key) && !object_[key].is_null()) return text(key);

    const std::vector<std::string> wanted{key};
    for (const auto& field : object_.items()) {
        if (field.key() != key && !suggestion(field.key(), wanted).empty())
            fail(ErrorCode::InvalidFile, "{} has no '{}', but a '{}'", place_, key, field.key());
    }
    fail(ErrorCode::InvalidFile, "{} has no '{}'", place_, key);
}

std::string JsonFields::text_in(const Json& item, const char* key) const {
    if (!item.is_string()) fail(ErrorCode::InvalidFile, "'{}' in {} must hold text in quotes", key, place_);
    return item.get<std::string>();
}

void JsonFields::require_version(std::uint64_t newest, std::string_view kind) {
    const std::uint64_t version = number("version");
    if (version == 0)
        fail(ErrorCode::InvalidFile, R"(it has no "version": {}, so it is not a Quantlens {})", newest, kind);
    if (version > newest)
        fail(ErrorCode::InvalidFile, "its version {} is newer than this Quantlens reads; update Quantlens", version);
}

void JsonFields::finish() const {
    for (const auto& item : object_.items()) {
        if (asked_.contains(item.key())) continue;
        const std::vector<std::string> known(asked_.begin(), asked_.end());
        fail(ErrorCode::InvalidFile, "{} has the unknown field '{}'{}", place_, item.key(),
             suggestion(item.key(), known));
    }
}

}  // namespace ql
