#pragma once

#include "tests/support/files.h"

#define DOCTEST_CONFIG_SUPER_FAST_ASSERTS
#include <doctest/doctest.h>

#include <ostream>

/// The statement must fail with that ErrorCode. `detail` tells this cause from others with the same code.
#define CHECK_FAILS(statement, code, detail) \
    ql::test::check_failure(ql::test::failure_of([&] { statement; }), ql::ErrorCode::code, detail, __FILE__, __LINE__)
/// The statement must fail with that ErrorCode, and offer that RemedyKind.
#define CHECK_OFFERS(statement, code, remedy)                                                                    \
    ql::test::check_offer(ql::test::failure_of([&] { statement; }), ql::ErrorCode::code, ql::RemedyKind::remedy, \
                          __FILE__, __LINE__)
#define CHECK_HOLDS(text, part) ql::test::check_holds(text, part, __FILE__, __LINE__)

namespace ql::test {

inline void check_holds(const std::string& text, const std::string& part, const char* file, int line) {
    CHECK_MESSAGE(has(text, part), fmt::format("{}:{}: '{}' is not in '{}'", file, line, part, shortened(text, 600)));
}

inline void check_failure(const std::optional<Error>& failure, ErrorCode code, const std::string& detail,
                          const char* file, int line) {
    const std::string found(failure ? code_name(failure->code()) : "no error");
    CHECK_MESSAGE(found == std::string(code_name(code)), fmt::format("{}:{}", file, line));
    if (failure) check_holds(failure->what(), detail, file, line);
}

inline void check_offer(const std::optional<Error>& failure, ErrorCode code, RemedyKind kind, const char* file,
                        int line) {
    check_failure(failure, code, "", file, line);
    if (!failure) return;
    std::string offered;
    for (const Remedy& remedy : failure->remedies()) offered += fmt::format("<{}>", remedy_name(remedy.kind));
    check_holds(offered, fmt::format("<{}>", remedy_name(kind)), file, line);
}

}  // namespace ql::test
