#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/family/known_families.h"

#include <span>
#include <string>
#include <string_view>

namespace ql {

/// Where a model lies among a checkpoint's keys.
struct Scope {
    std::string prefix;
    bool exclusive = false;  ///< Keys outside the prefix belong to another component, such as the VAE.

    bool contains(std::string_view name) const { return !exclusive || name.starts_with(prefix); }
    std::string_view relative(std::string_view name) const {
        return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
    }
    /// Patterns may be written with the prefix or without.
    bool matches(const Regex& pattern, std::string_view name) const;
    bool matches_any(std::span<const Regex> patterns, std::string_view name) const;
};

/// Which family a checkpoint is of, and where its model lies.
struct Detection {
    const Family* family = nullptr;  ///< Null if none was recognised.
    Scope scope;

    std::string title() const;
    bool never_packs(std::string_view layer) const;
    bool never_quantizes(std::string_view layer) const;
};

Detection detect_family(const Checkpoint& checkpoint, std::span<const Family> families = known_families());

/// By the family's own keys if they are found, else by the prefixes that ComfyUI knows.
Scope scope_of(const Family& family, const Checkpoint& checkpoint);

bool signature_holds(const Signature& signature, const Checkpoint& checkpoint, const std::string& prefix);
/// Whether the checkpoint has one of the family's `hints`.
bool is_hinted(const Family& family, const Checkpoint& checkpoint);

}  // namespace ql
