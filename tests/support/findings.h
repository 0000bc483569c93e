#pragma once

#include "core/check/check.h"
#include "core/check/rules.h"
#include "tests/support/check.h"
#include "tests/support/files.h"

#include <algorithm>
#include <set>

namespace ql::test {

/// Null if the rule found nothing.
inline const Finding* finding(const CheckReport& report, const std::string& rule) {
    const auto found = std::ranges::find(report.findings, rule, &Finding::rule);
    return found == report.findings.end() ? nullptr : &*found;
}

/// Checks that some test has `shown` the rule at work, and that the manual lists it as it is.
inline void require_covered(const RuleText& text, const std::set<std::string>& shown) {
    static const std::string docs = read_bytes("docs/findings.md");
    CHECK_MESSAGE(shown.contains(std::string(text.id)), std::string(text.id));
    CHECK_HOLDS(
        docs, fmt::format("| `{}` | {} | {} |", text.id, severity_name(text.severity), text.repairable ? "yes" : "no"));
    const Regex leaves_open(fmt::format(R"(\| `{}` \|.*\(cannot tell\))", text.id));
    CHECK_MESSAGE(leaves_open.found_in(docs) == text.leaves_open, std::string(text.id));
}

}  // namespace ql::test
