// The names that a batch is given, and those that it makes.
#pragma once

#include "core/checkpoint/checkpoint.h"

#include <string>
#include <string_view>

namespace ql {

/// What stands for the fields of a name pattern.
struct NameFields {
    std::string model{};
    std::string variant{};
    std::string folder{};  ///< The name of the one that the source lies in.
};

/// Without an extension, even if the pattern has one. Throws for a field that is not known.
std::string name_from(std::string_view pattern, const NameFields& fields);

/// Throws unless a file can have this name on any system. `what` is like "the preset's name".
void require_plain_name(const std::string& name, std::string_view what);

/// "owner/name", which may also be typed as the address of its page. Throws for anything else.
std::string hub_repository(std::string_view typed);

}  // namespace ql
