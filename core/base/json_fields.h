#pragma once

#include "core/base/json.h"
#include "core/base/regex.h"

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ql {

/// Reads a JSON object that people write by hand. A field of the wrong type is an error, and so is one that
/// nobody asked for, so that a typo never passes unnoticed. Any object may have a "comment".
class JsonFields {
public:
    /// `place` names the object in messages. The object must outlive this.
    JsonFields(const Json& object, std::string place);

    // A field that is absent or null gives `otherwise`, or an empty list or object.
    std::string text(const char* key, const std::string& otherwise = "");
    std::uint64_t number(const char* key, std::uint64_t otherwise = 0);
    bool flag(const char* key, bool otherwise = false);
    const Json& list(const char* key);
    const Json& object(const char* key);
    std::vector<std::string> texts(const char* key);
    std::vector<Regex> patterns(const char* key);

    std::string required_text(const char* key);
    /// An item of the list or object under `key`, which must be text.
    std::string text_in(const Json& item, const char* key) const;

    /// Throws unless "version" is from 1 to `newest`. `kind` names the file, as in "recipe".
    void require_version(std::uint64_t newest, std::string_view kind);
    /// Throws if the object has a field that was not asked for.
    void finish() const;

private:
    /// Null for a field that is absent or null.
    const Json* find(const char* key);
    [[noreturn]] void reject(const char* key, std::string_view wanted) const;

    const Json& object_;
    std::string place_;
    std::set<std::string> asked_{"comment"};
};

}  // namespace ql
