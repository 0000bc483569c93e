#include "core/formats/role.h"

#include "core/base/error.h"

#include <vector>

namespace ql {

std::span<const Role> all_roles() {
    static const std::vector<Role> roles = [] {
        std::vector<Role> list;
        // Only a number beyond the last role has no suffix.
        for (std::uint8_t number = 0; !suffix_of(Role{number}).empty(); ++number) list.push_back(Role{number});
        return list;
    }();
    return roles;
}

std::string companion_name(std::string_view layer, Role role) { return fmt::format("{}.{}", layer, suffix_of(role)); }

std::optional<CompanionName> split_companion(std::string_view tensor_name) {
    for (const Role role : all_roles()) {
        const std::string_view suffix = suffix_of(role);
        // The dot is looked for first, since it rules most roles out without comparing any text.
        if (tensor_name.size() <= suffix.size()) continue;
        const std::size_t dot = tensor_name.size() - suffix.size() - 1;
        if (tensor_name[dot] == '.' && tensor_name.ends_with(suffix) && !traits_of(role).only_with_its_codes)
            return CompanionName{tensor_name.substr(0, dot), role};
    }
    return std::nullopt;
}

}  // namespace ql
