// The command line's contract, on the real program.

#include "core/base/escaping.h"
#include "core/report/documents.h"
#include "core/request/requests.h"
#include "tests/app/process.h"
#include "tests/support/check.h"
#include "tests/support/sources.h"

#include <nlohmann/json.hpp>

#include <cstdlib>

namespace ql::test {
namespace {

struct Workshop {
    Folder folder;

    Workshop() {
        Model{{weight(kLayer, {256, 256}), weight("norm", {256})}, {{"config", "{}"}}}.write(folder /
                                                                                             "m_bf16.safetensors");
    }

    Json report(std::vector<std::string> arguments, int status = 0) const {
        arguments.emplace_back("--json");
        const auto outcome = run(folder, arguments);
        CHECK_MESSAGE(outcome.status == status, join(arguments, " "), ": ", outcome.err);
        Json document = Json::parse(outcome.out);
        CHECK(document["version"] == 1);
        return document;
    }
};

void check_fields(const Json& object, std::initializer_list<const char*> fields) {
    for (const char* field : fields)
        CHECK_MESSAGE((object.contains(field) && !object[field].is_null()), std::string(field));
}

TEST_CASE_FIXTURE(Workshop, "advise recommends one option, whose command writes that file") {
    const Json advice =
        report({"advise", "m_bf16.safetensors", "--gpu", "rtx4090", "--vram", "20", "--comfyui", "0.33"});
    CHECK(advice["vram"] == 20'000'000'000);
    std::vector<Json> recommended;
    for (const Json& option : advice["options"]) {
        check_fields(option, {"format", "bytes", "native", "fit", "recommended", "rel_l2"});
        if (option["recommended"]) recommended.push_back(option);
    }
    REQUIRE(recommended.size() == 1);
    CHECK(recommended[0]["command"].get<std::string>().ends_with("m_bf16.safetensors --format int8-convrot"));
    CHECK(report({"convert", "m_bf16.safetensors"})["output_bytes"] == recommended[0]["bytes"]);

    CHECK(report({"advise", "m_bf16.safetensors", "--gpu", "RTX 4099"}, 2)["error"]["remedies"][0]["kind"] ==
          "show-cards");
    CHECK(report({"cards"})["cards"].size() > 100);
}

TEST_CASE_FIXTURE(Workshop, "several candidates give the worst one's status") {
    const std::string source = "m_bf16.safetensors";
    report({"convert", source, "a.safetensors"});
    report({"convert", source, "b.safetensors", "--format", "w4a8"});
    const Json both = report({"compare", source, "a.safetensors", "b.safetensors", "--tolerance", "0.1"});
    for (const Json& candidate : both["candidates"]) {
        check_fields(candidate, {"path", "bytes", "rel_l2", "grade"});
        const Json alone = report({"compare", source, candidate["path"]}, 1);
        CHECK((alone["rel_l2"] == candidate["rel_l2"] && alone["grade"] == "expected"));
    }
    report({"compare", source, source, source});
    report({"compare", source, "a.safetensors", "b.safetensors", "--tolerance", "0.02"}, 1);

    const Json with_missing = report({"compare", source, "none.safetensors", source}, 2)["candidates"];
    CHECK((with_missing[0]["grade"] == "broken" && with_missing[0]["error"]["code"] == "io"));
    CHECK(with_missing[1]["grade"] == "identical");
    CHECK(report({"compare", source, "none.safetensors"}, 2)["error"]["code"] == "io");
    report({"compare", source, "a.safetensors", "b.safetensors", "--csv", "b.safetensors"}, 2);
}

TEST_CASE_FIXTURE(Workshop, "each command gives its fields and its status") {
    const std::string output = "m_int8_convrot.safetensors";
    const Json planned = report({"convert", "m_bf16.safetensors", "--dry-run"});
    CHECK(folder.names().size() == 1);
    check_fields(report({"convert", "m_bf16.safetensors"})["layers"][0],
                 {"name", "action", "format", "reason", "rel_l2", "cosine"});
    CHECK(planned["output_bytes"] == std::filesystem::file_size(folder / output));

    const Json listing = report({"inspect", output, "--csv", "layers.csv"});
    check_fields(listing["layers"][0], {"name", "format", "shape", "marker", "tensors"});
    check_fields(listing["layers"][0]["tensors"][0], {"name", "dtype", "shape", "bytes"});
    CHECK(listing["metadata"]["config"] == "{}");
    CHECK_HOLDS(read_bytes(folder / "layers.csv"), "blocks.0.attn.q,int8-convrot,\"[256, 256]\",I8,");

    const Json measured = report({"measure", "m_bf16.safetensors", "--format", "int8-convrot,nvfp4"});
    check_fields(measured["layers"][1], {"name", "format", "rel_l2", "cosine", "max_abs", "histogram"});
    CHECK(report({"compare", "m_bf16.safetensors", output}, 1)["layers"][0]["rel_l2"] ==
          measured["layers"][0]["rel_l2"]);
    report({"compare", "m_bf16.safetensors", output, "--tolerance", "0.02"});
    check_fields(report({"compare", output, output})["layers"][0], {"state", "codes_equal", "scales_equal"});
    CHECK(report({"convert", "m_bf16.safetensors", "again/again.safetensors", "--compare",
                  output})["agreement"]["codes_equal"] == 1);

    check_fields(report({"check", output})["findings"][0], {"rule", "severity", "layers", "message", "repairable"});
    quantized(folder, "nvfp4").remove("blocks.0.attn.q.comfy_quant").write(folder / "faulty.safetensors");
    report({"check", "faulty.safetensors", "--quick"}, 1);
    CHECK(report({"repair", "faulty.safetensors", "mended.safetensors"})["changes"].size() == 1);
    CHECK(report({"check", "layers.csv"}, 1)["findings"][0]["rule"] == "invalid-container");
    CHECK(report({"recipes"})["recipes"].size() == builtin_recipes().size());
    CHECK(report({"devices"})["devices"][0]["id"] == "cpu");
    CHECK(report({"selftest", "--device", "cpu"})["tests"][0]["result"] == "passed");
}

TEST_CASE_FIXTURE(Workshop, "each table is printed, with a column for adapters only if there is one") {
    lora_for("lora_unet_blocks_0_attn_q", 256, 256).write(folder / "style.safetensors");
    for (std::vector<std::string> command : std::vector<std::vector<std::string>>{
             {"inspect", "m_bf16.safetensors"}, {"convert", "m_bf16.safetensors", "--dry-run"}}) {
        const auto plain = run(folder, command);
        CHECK(plain.status == 0);
        CHECK_HOLDS(plain.out, kLayer);
        CHECK_FALSE(has(plain.out, "Adapter"));

        command.insert(command.end(), {"--lora", "style.safetensors"});
        CHECK_HOLDS(run(folder, command).out, "Adapter");
    }
    CHECK_HOLDS(run(folder, {"measure", "m_bf16.safetensors"}).out, kLayer);
    CHECK_HOLDS(run(folder, {"compare", "m_bf16.safetensors", "m_bf16.safetensors"}).out, "identical");
}

TEST_CASE_FIXTURE(Workshop, "a job that cannot be done gives status 2, a stable code, a reason and no file") {
    const std::string source = "m_bf16.safetensors";
    write_bytes(folder / "page.safetensors", "<html>");
    write_bytes(folder / "recipe.json", "{}");
    Model{{weight(kLayer, {256, 256})}}.poke(part("weight"), 0, "\xC0\x7F").write(folder / "nan.safetensors");
    quantized(folder, "fp8").set_marker(kLayer, R"({"format": "future"})").write(folder / "future.safetensors");
    const auto files_before = folder.names();

    struct Refusal {
        std::vector<std::string> arguments;
        std::string code;
        std::string detail;
    };
    // The last code, "cancelled", is in the test of Ctrl-C.
    const std::vector<Refusal> refusals{
        {{"frobnicate"}, "usage", "not a command"},
        {{"convert"}, "usage", "SRC"},
        {{"convert", source, "--format", "int7"}, "usage", "int7"},
        {{"convert", source, "--threads", "-1"}, "usage", "whole number"},
        {{"convert", source, "--groupsize", "0"}, "usage", "power of 4"},
        {{"convert", source, "--format", "fp8,nvfp4"}, "usage", "--target-size"},
        {{"convert", source, "x.safetensors", "--csv", "x.safetensors"}, "usage", "two outputs"},
        {{"compare", source, source, "--tolerance", "two"}, "usage", "0.02"},
        {{"inspect", "none.safetensors"}, "io", "none.safetensors"},
        {{"inspect", "page.safetensors"}, "invalid-file", "page.safetensors"},
        {{"convert", "future.safetensors", "--format", "bf16"}, "unsupported", kLayer},
        {{"convert", source, "--recipe", "recipe.json"}, "invalid-recipe", "recipe.json"},
        {{"convert", source, "--target-size", "1kB"}, "refused", "smallest possible"},
        {{"convert", source, "--receipt", source}, "refused", "source"},
        {{"convert", source, "--compare", source}, "refused", "differ from the plan"},
        {{"convert", source, "page.safetensors"}, "exists", "--force"},
        {{"convert", "nan.safetensors"}, "bad-values", kLayer},
        {{"convert", source, "--device", "cuda:99"}, "device", "cannot be used"}};
    for (const Refusal& refusal : refusals) {
        const Json error = report(refusal.arguments, 2)["error"];
        CHECK_MESSAGE(error["code"] == refusal.code, join(refusal.arguments, " "));
        CHECK_HOLDS(error["message"].get<std::string>(), refusal.detail);
    }
    CHECK(folder.names() == files_before);
}

TEST_CASE_FIXTURE(Workshop, "a remedy comes as data and as a flag, and that flag mends the job") {
    const std::string layer = "blocks.0.it's (bad)";
    Model{{weight(kLayer, {256, 256}), tensor_of(layer + ".weight", {2}, std::array{1e6F, 1.0F})}}.write(
        folder / "large.safetensors");
    const std::string pattern = R"(^blocks\.0\.it's \(bad\)$)";

    const Json error = report({"convert", "large.safetensors", "--format", "fp16"}, 2)["error"];
    CHECK(error["remedies"][0] == Json{{"kind", "pin-layers"}, {"layers", {layer}}, {"format", "bf16"}});
    CHECK(error["remedies"][1] == Json{{"kind", "keep-layers"}, {"layers", {layer}}});
    CHECK_HOLDS(error["message"].get<std::string>(),
                fmt::format("(--pin {}; --exclude {})", shell_quoted(layer + "=bf16"), shell_quoted(pattern)));
    report({"convert", "large.safetensors", "a.safetensors", "--format", "fp16", "--pin", layer + "=bf16"});
    report({"convert", "large.safetensors", "b.safetensors", "--format", "fp16", "--exclude", pattern});

    quantized(folder, "w4a4").remove(part("comfy_quant")).write(folder / "bare.safetensors");
    const Json finding = report({"check", "bare.safetensors"}, 1)["findings"][0];
    CHECK(finding["remedies"][0]["kind"] == "repair-assuming");
    CHECK_HOLDS(finding["message"].get<std::string>(), "quantlens-cli repair bare.safetensors DST --assume FORMAT");
}

TEST_CASE_FIXTURE(Workshop, "no remedy is offered that the command lacks, or that would not help") {
    const auto message = [&](const std::vector<std::string>& arguments) {
        return report(arguments, 2)["error"]["message"].get<std::string>();
    };
    write_bytes(folder / "taken/demo_bf16.safetensors", "mine");
    CHECK_FALSE(has(message({"demo", "taken"}), "--force"));
    CHECK_FALSE(has(message({"convert", "m_bf16.safetensors", "--exclude", "."}), "--include"));

    // Keeping such a layer would only pass the NaN on.
    Model{{weight(kLayer, {256, 256})}}.poke(part("weight"), 0, "\xC0\x7F").write(folder / "nan.safetensors");
    CHECK(message({"convert", "nan.safetensors"}).ends_with("(quantlens-cli check nan.safetensors)"));

    const auto head = converted(folder, Model{{weight("lm_head", {16, 256})}}.save(folder), everything("fp8"));
    CHECK_HOLDS(message({"repair", head->name(), "x.safetensors"}), "(quantlens-cli convert ORIGINAL DST --exclude");

    quantized(folder, "fp8")
        .set_marker(kLayer, R"({"format": "future"})")
        .prefix("model.")
        .write(folder / "future.safetensors");
    CHECK(report({"check", "future.safetensors"}, 1)["findings"][0]["remedies"].empty());
    const Json following = report({"convert", "m_bf16.safetensors", "--like", "future.safetensors"}, 2)["error"];
    CHECK(following["remedies"].back()["layers"][0] == kLayer);
    report({"convert", "m_bf16.safetensors", "--like", "future.safetensors", "--pin", fmt::format("{}=fp8", kLayer)});
}

TEST_CASE_FIXTURE(Workshop, "the flags of the scripts that it replaces keep working") {
    Model{{weight("layers.0.proj.q", {8, 256})}}.write(folder / "pipeline/transformer/model.safetensors");
    report({"convert", "--component", "dit", "--mode", "int4", "--src", "pipeline", "--out", "dit.safetensors",
            "--threads", "32", "--device", "cpu"});
    CHECK(layer_of(*Checkpoint::open(folder / "dit.safetensors"), "layers.0.proj.q").header_name == "layers.0.proj.q");
    report({"convert", "--src", "m_bf16.safetensors", "--dst", "h3.safetensors", "--format", "fp8", "--receipt",
            "r.json", "--comfyui-commit", "abc", "--expect-tensors", "2"});
    CHECK(Json::parse(read_bytes(folder / "r.json"))["output"]["bytes"] ==
          std::filesystem::file_size(folder / "h3.safetensors"));
}

TEST_CASE("the command that the window copies survives a shell, and writes the same bytes") {
    Folder folder;
    const std::string layer = "-it's $(touch injected) `x`=1";
    const Path path = folder / "a 'b'; c.safetensors";
    Model{{weight(layer, {16, 64}), weight("other", {16, 64})}}.write(path);
    const Selection selection{.format = &format_named("w4a4"),
                              .scales = ScaleMode::Search,
                              .include = {"^(o|,)"},
                              .pins = {{layer, Pin::parse("nvfp4")}}};
    const std::string command = fmt::format("cd {} && PATH={} {} >log 2>&1", shell_quoted(to_text(folder.path())),
                                            shell_quoted(to_text(program_folder())),
                                            convert_command({.input = {.source = {path}, .selection = selection},
                                                             .destination = folder / "out.safetensors"}));
    REQUIRE(std::system(command.c_str()) == 0);  // NOLINT(bugprone-command-processor): the shell is under test
    CHECK(folder.names().size() == 3);
    CHECK(read_bytes(folder / "out.safetensors") ==
          read_bytes(converted(folder, Checkpoint::open(path), selection)->path()));
}

}  // namespace
}  // namespace ql::test
