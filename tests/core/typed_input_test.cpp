// Names, numbers, patterns and JSON as people type and save them.

#include "core/base/spelling.h"
#include "core/base/units.h"
#include "core/jobs/repair.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

TEST_CASE("a format is found under its usual spellings") {
    const std::map<std::string, std::string> spellings{{"FP8", "fp8"},
                                                       {"fp8_e4m3fn", "fp8"},
                                                       {"torch.float8_e4m3fn", "fp8"},
                                                       {"fp8_e5m2", "fp8-e5m2"},
                                                       {"int8", "int8-convrot"},
                                                       {"int8_convrot", "int8-convrot"},
                                                       {"INT8 ConvRot", "int8-convrot"},
                                                       {"bfloat16", "bf16"},
                                                       {" NVFP4", "nvfp4"}};
    for (const auto& [typed, name] : spellings) CHECK(format_named(typed).name == name);
    CHECK_FAILS(format_named("FP4"), Usage, "did you mean 'nvfp4'?");
    CHECK_FAILS(format_named("nvpf4"), Usage, "did you mean 'nvfp4'?");
    CHECK_FAILS(format_named("int4"), Usage, "choose from");
    CHECK_FAILS(parse_assumption("int8"), Usage, "rotated or not");
}

TEST_CASE("only a name that is near is suggested") {
    const std::vector<std::string> names{"flux", "flux2", "wan", "qwen-image"};
    CHECK_HOLDS(suggestion("fulx", names), "'flux'");
    CHECK_HOLDS(suggestion("Wan2.2", names), "'wan'");
    CHECK_HOLDS(suggestion("qwen", names), "'qwen-image'");
    CHECK(suggestion("sdxl", names) == "");
    CHECK(suggestion("", names) == "");
}

TEST_CASE("sizes and shares are read with any unit's spelling and either decimal sign") {
    CHECK(parse_size("12g") == 12'000'000'000);
    CHECK(parse_size("11,5GB") == 11'500'000'000);
    CHECK(parse_size(" 2 Gi") == std::uint64_t{2} << 30U);
    CHECK(parse_size("800 mb") == 800'000'000);
    CHECK_FAILS(parse_size("1,500MB"), Usage, "thousands or a fraction");
    for (const char* text : {"3%", "3 %", "0.03", "0,03", "0,030", "3e-2"}) CHECK(parse_share(text) == 0.03);
    for (const char* text : {"-1", "%", "3 GB", "nan"}) CHECK_FAILS(parse_share(text), Usage, "not a relative L2");
}

TEST_CASE("a recipe is found by its name or its family's title in any case") {
    CHECK(recipe_meant_by("Flux") == "flux");
    CHECK(recipe_meant_by("FLUX.1") == "flux");
    CHECK(recipe_meant_by("Qwen_Image") == "qwen-image");
    CHECK(recipe_meant_by("Auto") == "auto");
    CHECK_FAILS(load_recipe("fulx"), Usage, "did you mean 'flux'?");
    CHECK_FAILS(load_recipe(to_text(Folder().path().parent_path())), Usage, "is a folder");
    CHECK_FAILS(load_recipe("pixart"), Usage, "no recipe of its own");
}

/// The same JSON, as editors and their users leave it.
std::vector<std::string> as_saved(const std::string& json) {
    const std::string windows = replace_all(json, ", \"", ",\r\n\t\"") + "\r\n";
    const std::string last_comma = json.substr(0, json.size() - 1) + ", }";
    return {windows, "\xEF\xBB\xBF" + windows, utf16(windows, true), last_comma,
            "{ // a \" here\r\n/* and, } */" + json.substr(1)};
}

TEST_CASE("a recipe and an index give the same however they were saved") {
    Folder folder;
    const std::string recipe = R"({"version": 1, "exclude": ["a{2,}", "//,]"], "format": "FP8"})";
    for (const std::string& text : as_saved(recipe)) {
        write_bytes(folder / "r.json", text);
        CHECK(recipe_text(parse_recipe(read_text_file(InputFile(folder / "r.json")), "r")) ==
              recipe_text(parse_recipe(recipe, "r")));
    }
    CHECK(parse_recipe(recipe, "r").exclude.at(1).pattern() == "//,]");

    Model{{weight("a", {2})}}.write(folder / "a.safetensors");
    for (const std::string& text : as_saved(R"({"metadata": {}, "weight_map": {"a.weight": ".\\a.safetensors"}})")) {
        write_bytes(folder / "index.json", text);
        CHECK(Checkpoint::open(folder / "index.json")->find_tensor("a.weight") != nullptr);
    }
}

TEST_CASE("a slip in a recipe is named") {
    CHECK_FAILS(parse_recipe(R"({"version": 1, "exclude": ["a"], "exclude": ["b"]})", "r"), InvalidRecipe,
                "'exclude' twice");
    CHECK_FAILS(parse_recipe(R"({"version": 1, "rules": [{"pattern": "a", "pattern": "b"}]})", "r"), InvalidRecipe,
                "'pattern' twice");
    CHECK_FAILS(parse_recipe(R"({"version": 1, "exclude": ["\d"]})", "r"), InvalidRecipe, "each backslash twice");
    CHECK_FAILS(parse_recipe("{\u201Cversion\u201D: 1}", "r"), InvalidRecipe, "curled the quotes");
    CHECK_FAILS(parse_recipe(R"({"version": 1, "exlcude": []})", "r"), InvalidRecipe, "did you mean 'exclude'?");
    CHECK_FAILS(parse_recipe(R"({"version": 1, "rules": [{"patern": "a"}]})", "r"), InvalidRecipe, "but a 'patern'");
    CHECK(parse_recipe(R"({"version": 1, "version": 1, "comment": "a", "comment": "b", "name": "x"})", "r").name ==
          "x");
}

TEST_CASE("patterns and replacements are Python's") {
    CHECK(Regex(R"(^b\.\d{,2}$)").found_in("b.12"));
    CHECK_FALSE(Regex(R"(^b\.\d{,2}$)").found_in("b.123"));
    CHECK_FALSE(Regex("^[{,2}]$").found_in("0"));
    CHECK_FALSE(Regex("^[]{,2}]$").found_in("0"));
    CHECK(Regex(R"(^a\{,2}$)").found_in("a{,2}"));
    CHECK_FALSE(Regex(R"(a\Z)").found_in("a\n"));
    CHECK(Regex("\\u0061").found_in("a"));
    for (const char* by : {R"(\2_\1)", R"(\g<2>_\g<first>)", "$2_$1"})
        CHECK(Regex(R"((?P<first>\w)\.(\d))").replaced("x.b.1.q", by).value_or("") == "x.1_b.q");
}

}  // namespace
}  // namespace ql::test
