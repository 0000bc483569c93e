#include "core/base/escaping.h"
#include "core/base/units.h"
#include "core/report/documents.h"
#include "tests/support/check.h"

#include <nlohmann/json.hpp>

namespace ql::test {
namespace {

TEST_CASE("each shell gets an argument in its own quotes") {
    struct Case {
        const char *text, *posix, *powershell, *prompt;
    };
    for (const Case& each :
         std::initializer_list<Case>{{"a/b-1.0", "a/b-1.0", "a/b-1.0", "a/b-1.0"},
                                     {"it's a&b", R"('it'\''s a&b')", R"("it's a&b")", R"("it's a&b")"},
                                     {"^(a|b)$", "'^(a|b)$'", R"~("^(a|b)$")~", R"~("^(a|b)$")~"},
                                     {"$a's", R"('$a'\''s')", "'$a''s'", R"("$a's")"},
                                     {R"(C:\a b\)", R"('C:\a b\')", R"("C:\a b\")", R"("C:\a b\\")"},
                                     {"%PATH%&", "'%PATH%&'", R"("%PATH%&")", R"(^"^%PATH^%^&^")"},
                                     {R"(a\"b)", R"('a\"b')", R"('a\"b')", R"(^"a\\\^"b^")"},
                                     {"a\n$b", R"($'a\012$b')", R"~("a$([char]10)`$b")~", R"("a?$b")"}}) {
        CHECK(shell_quoted(each.text, Shell::Posix) == each.posix);
        CHECK(shell_quoted(each.text, Shell::PowerShell) == each.powershell);
        CHECK(shell_quoted(each.text, Shell::CommandPrompt) == each.prompt);
    }
}

TEST_CASE("names sort naturally") {
    const std::vector<std::string> names{
        "a", "a.2", "a.02.x", "a.2.x", "a.10", "a.99999999999999999999998", "a.99999999999999999999999", "a.b"};
    for (std::size_t i = 0; i < names.size(); ++i) {
        for (std::size_t j = 0; j < names.size(); ++j) CHECK(natural_less(names[i], names[j]) == (i < j));
    }
}

TEST_CASE("sizes are decimal unless they say otherwise") {
    CHECK(parse_size("11GB") == 11'000'000'000);
    CHECK(parse_size("1.5 gib") == 1'610'612'736);
    CHECK(parse_size("4096") == 4096);
    for (const char* bad : {"", "GB", "-1GB", "11GG", "1,5,GB", "nan", "1e30"})
        CHECK_FAILS(parse_size(bad), Usage, "is not a size");
    CHECK(size_text(999'999) == "1.00 MB");
    CHECK(percent_text(0.99999999) == "99.9999%");
}

TEST_CASE("markers are spelled as Python spells them") {
    CHECK(python_dumps(Json::parse(R"({"b": [1, null], "format": "é", "a": {"x": true}})")) ==
          R"({"format": "\u00e9", "a": {"x": true}, "b": [1, null]})");
}

TEST_CASE("a stranger's text stays text in every export") {
    Folder folder;
    const std::string name = "=cmd|\"x\",<img src=a>\x1b[2J\u009b\u202e";
    const auto reference = Model{{weight(name, {4})}, {{"<script>", "</td>"}}}.save(folder);
    const auto candidate = Model{{weight(name, {4})}}.poke(name + ".weight", 0, "\x01").save(folder);
    const Table table = layer_table(*reference);
    CHECK_HOLDS(to_csv(table), R"("'=cmd|""x"",<img src=a>\x1b[2J\x9b\u202e",bf16)");
    CHECK_HOLDS(to_plain_text(table), R"(\x1b[2J\x9b\u202e)");
    CHECK(Json::parse(inspect_json(*reference))["layers"][0]["name"] == name);
    CHECK_FALSE(has(inspect_json(*reference), "\u009b"));
    const std::string html = comparison_html(compare(line_up(reference, candidate), {}));
    CHECK_HOLDS(html, "&lt;img src=a&gt;");
    for (const char* markup : {"<img", "<script", "http://", "https://"}) CHECK_FALSE(has(html, markup));
    CHECK_FALSE(has(html, to_text(folder.path())));
}

TEST_CASE("a figure that is not finite is null in JSON and empty in CSV") {
    const Table table{{{"name", "Name"}, {"x", "X", CellKind::Error}},
                      {{std::string("a"), std::nan("")}, {std::string("b"), -0.25}}};
    CHECK(Json::parse(to_json_text(table))["rows"][0]["x"].is_null());
    CHECK(to_csv(table) == "name,x\r\na,\r\nb,-0.25\r\n");
}

}  // namespace
}  // namespace ql::test
