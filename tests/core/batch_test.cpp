#include "core/batch/batch_files.h"
#include "core/batch/batch_report.h"
#include "core/batch/ledger.h"
#include "core/batch/model_card.h"
#include "core/batch/names.h"
#include "core/os/system.h"
#include "core/plan/output_name.h"
#include "core/request/time_left.h"
#include "tests/support/calibrations.h"
#include "tests/support/check.h"
#include "tests/support/sources.h"

#include <nlohmann/json.hpp>

namespace ql::test {
namespace {

BatchVariant variant_in(std::string_view format) { return variant_of(with_format({}, format_named(format))); }

struct Publisher {
    Folder folder;
    Batch batch{.sources = {{folder / "one_bf16.safetensors"}, {folder / "two.safetensors"}},
                .variants = {variant_in("fp8"), variant_in("q8_0")},
                .folder = folder / "out",
                .base_models = {"maker/model"}};

    Publisher() {
        for (const Source& source : batch.sources) small_flux().write(source.path);
    }

    BatchPlan plan(bool replace = false) const { return plan_batch(batch, replace, {}); }

    /// Runs the first so many jobs, and gives a word for each.
    std::string publish_all(bool replace = false, std::size_t most = 99) const {
        const BatchPlan planned = plan(replace);
        REQUIRE_FALSE(planned.obstacle.has_value());
        std::vector<std::string> words;
        for (const BatchJob& job : std::span(planned.jobs).first(std::min(most, planned.jobs.size()))) {
            bool was_there = false;
            const std::optional<Error> failure = job.obstacle ? job.obstacle : failure_of([&] {
                was_there = publish(job.order, planned.base_models, {}).summary->was_there;
            });
            if (failure) words.emplace_back(code_name(failure->code()));
            else words.emplace_back(was_there ? "skipped" : "written");
        }
        return join(words, " ");
    }

    std::string refusal() const { return plan().obstacle.value_or(Error(ErrorCode::Usage, "none")).what(); }
    std::string card(std::string_view name = "README.md") const { return read_bytes(batch.folder / to_path(name)); }

    /// As a failing drive would: the size and the time stay.
    static void flip_last_byte(const Path& path) {
        const auto time = std::filesystem::last_write_time(path);
        std::string bytes = read_bytes(path);
        bytes.back() = static_cast<char>(bytes.back() ^ 1);
        write_bytes(path, bytes);
        std::filesystem::last_write_time(path, time);
    }
};

TEST_CASE_FIXTURE(Publisher, "a batch plans without writing, and then writes what single conversions would") {
    const std::vector<std::string> before = folder.names();
    const BatchPlan planned = plan();
    CHECK(folder.names() == before);
    CHECK(publish_all() == "written written written written");

    std::uint64_t total = 0;
    for (const BatchJob& job : planned.jobs) {
        ConvertRequest request = std::get<ConvertRequest>(job.order.request);
        request.destination = folder / to_text(request.destination.filename());
        run(prepare(request, {}), {});
        const std::string bytes = read_bytes(job.outline.destination);
        CHECK(bytes == read_bytes(request.destination));
        CHECK_HOLDS(card(), fmt::format("    {}  {}\n", os::sha256_of(bytes), to_text(request.destination.filename())));
        total += bytes.size();
    }
    CHECK(planned.needed_bytes == total);
    CHECK(planned.jobs[0].outline.destination.filename() == "one_fp8.safetensors");
    CHECK(planned.jobs[3].outline.destination.filename() == "two_q8_0.gguf");
    CHECK(card().starts_with("---\nbase_model:\n- \"maker/model\"\nbase_model_relation: quantized\n"));
    CHECK_HOLDS(card(), "quantlens-cli convert two.safetensors two_q8_0.gguf --format q8_0\n");
    CHECK_HOLDS(card(), "Unet Loader (GGUF)");
    CHECK_FALSE(has(card(), "license"));
}

TEST_CASE_FIXTURE(Publisher, "destinations that collide with each other or with an input refuse the whole batch") {
    batch.name_pattern = "{variant}";
    CHECK_HOLDS(refusal(), "fp8.safetensors would be written twice");
    batch.name_pattern = kUsualNamePattern;
    batch.variants.push_back({"FP8", variant_in("nvfp4").choices});
    CHECK_HOLDS(refusal(), "would be written twice");
    batch.variants.pop_back();

    batch.folder = folder.path();
    batch.sources.push_back({folder / "two_fp8.safetensors"});
    write_bytes(batch.sources.back().path, "not even a model");
    CHECK_HOLDS(refusal(), "is also read by this batch");
    CHECK(plan(true).obstacle.has_value());

    for (const char* pattern : {"../{model}{variant}", "", "{modle}", "{model"}) {
        batch.name_pattern = pattern;
        CHECK_FAILS(plan(), Usage, "");
    }
}

TEST_CASE_FIXTURE(Publisher, "a job that is refused or fails leaves the others to run") {
    Model poisoned = small_flux();
    poisoned.poke("double_blocks.0.img_attn.qkv.weight", 0, "\xC0\x7F").write(batch.sources[0].path);
    batch.sources.insert(batch.sources.begin(), {folder / "missing.safetensors"});
    CHECK(publish_all() == "io io bad-values bad-values written written");
    CHECK(batch_refusals(plan()).size() == 1);
    CHECK_FALSE(has(card(), "one_"));
}

TEST_CASE_FIXTURE(Publisher, "an output that ComfyUI will not load is named as such, before and after") {
    CHECK_FALSE(needs_attention(plan()));
    small_flux().prefix("wrapper.").write(batch.sources[0].path);
    batch.sources = {{.path = batch.sources[0].path, .names = Naming::Source}};
    batch.variants.pop_back();
    CHECK_HOLDS(batch_summary(plan()), "1 will not work in ComfyUI");
    CHECK(publish_all() == "written");
    CHECK_HOLDS(card(), "| does not load it |");
}

TEST_CASE_FIXTURE(Publisher, "a batch that goes on skips only what it can prove") {
    CHECK(publish_all(false, 1) == "written");
    const Path first = batch.folder / "one_fp8.safetensors";
    const std::string bytes = read_bytes(first);
    batch.sources[0].path = folder / "out" / ".." / "one_bf16.safetensors";
    CHECK(publish_all() == "skipped written written written");
    CHECK(plan().needed_bytes == 0);

    SUBCASE("not an output that has changed") {
        flip_last_byte(first);
        CHECK_FAILS(publish(plan().jobs[0].order, {}, {}), Exists, "no longer has the SHA-256");
        CHECK(publish_all() == "exists skipped skipped skipped");
        CHECK_FALSE(has(card(), "one_fp8"));
        CHECK(publish_all(true) == "written skipped skipped skipped");
        CHECK(read_bytes(first) == bytes);
    }
    SUBCASE("not one whose source has changed") {
        flip_last_byte(batch.sources[1].path);
        CHECK(publish_all() == "skipped skipped exists exists");
    }
    SUBCASE("not one with other choices, though its header would be the same") {
        batch.variants = {{"fp8", variant_in("int8-convrot").choices}};
        CHECK(publish_all(true) == "written written");
        batch.variants[0].choices.input.selection.scales = ScaleMode::Search;
        CHECK(publish_all() == "exists exists");
    }
    SUBCASE("not one that no ledger lists") {
        std::filesystem::remove(batch.folder / kLedgerName);
        CHECK(publish_all() == "exists exists exists exists");
        write_bytes(batch.folder / kLedgerName, R"({"version": 2})");
        CHECK_FAILS(plan(), InvalidFile, "update Quantlens");
    }
}

TEST_CASE_FIXTURE(Publisher, "the card covers all batches of its folder, also after a copy") {
    publish_all();
    const auto touch = [&](const char* name) {
        std::filesystem::last_write_time(batch.folder / name,
                                         std::filesystem::file_time_type::clock::now() - std::chrono::hours(1));
    };
    std::filesystem::remove(batch.folder / "two_fp8.safetensors");
    flip_last_byte(batch.folder / "two_q8_0.gguf");
    for (const char* name : {"one_fp8.safetensors", "two_q8_0.gguf"}) touch(name);

    batch.variants = {variant_in("nvfp4")};
    batch.base_models.clear();
    CHECK(plan().warnings.empty());
    CHECK(publish_all() == "written written");
    for (const char* part : {"one_fp8", "one_q8_0", "two_nvfp4"}) CHECK_HOLDS(card(), part);
    for (const char* part : {"two_fp8", "two_q8_0"}) CHECK_FALSE(has(card(), part));
    CHECK_FALSE(has(card(kLedgerName), "two_fp8"));

    batch.variants = {variant_in("q8_0")};
    CHECK_HOLDS(batch_refusals(plan()).at(0).what(), "has changed since it was written");
}

TEST_CASE_FIXTURE(Publisher, "a base model holds for its own sources alone") {
    const Source other = batch.sources.back();
    batch.sources.pop_back();
    publish_all();
    batch.sources = {other};
    batch.base_models.clear();
    CHECK_HOLDS(join(plan().warnings, ""), "no base model");
    publish_all();
    CHECK_HOLDS(card(), "# `maker/model`, `two.safetensors` for");
    batch.base_models = {"else/where"};
    CHECK(publish_all() == "skipped skipped");
    CHECK_HOLDS(card(), "base_model:\n- \"maker/model\"\n- \"else/where\"\n");
}

TEST_CASE_FIXTURE(Publisher, "what the user writes into a card is never lost") {
    publish_all(false, 1);
    write_bytes(batch.folder / "README.md",
                replace_all(replace_all(card(), "tags:", "license: mit\ntags:") + "Thanks.\n", "\n", "\r\n"));
    publish_all(false, 3);
    for (const char* part : {"license: mit\r\n", "Thanks.", "two_fp8"}) CHECK_HOLDS(card(), part);
    CHECK_FALSE(std::filesystem::exists(batch.folder / "README-2.md"));

    const std::string edited = replace_all(card(), "## Commands", "## How I did it");
    write_bytes(batch.folder / "README.md", edited);
    write_bytes(batch.folder / "size-and-error.svg", "mine");
    publish_all();
    CHECK(card() == edited);
    CHECK(card("size-and-error.svg") == "mine");
    for (const char* part : {"two_q8_0", "(size-and-error-2.svg)"}) CHECK_HOLDS(card("README-2.md"), part);
    CHECK_FALSE(std::filesystem::exists(batch.folder / "README-3.md"));
}

TEST_CASE_FIXTURE(Publisher, "nothing beside the outputs gives away a folder or the metadata") {
    Model model = small_flux();
    model.metadata = {{"prompt", "secret"}};
    model.write(batch.sources[0].path);
    lora_for("lora_unet_double_blocks_0_img_attn_proj", 256, 256).write(folder / "style.safetensors");
    calibration_for(*batch.sources[0].open()).write(folder / "inputs.safetensors");
    write_bytes(folder / "mine.json", recipe_text(load_recipe("flux")));

    BatchVariant rich = variant_in("w4a8");
    PlanRequest& input = rich.choices.input;
    input.source.adapters = {{folder / "style.safetensors", 0.5}};
    input.calibration = folder / "inputs.safetensors";
    input.selection.recipe = to_text(folder / "mine.json");
    input.selection.metadata.drop = {"secret"};
    batch.variants = {rich};
    CHECK_HOLDS(join(batch_warnings(plan()), "\n"),
                "one_merged_w4a8.safetensors: its metadata may be private (prompt)");
    batch.strip_private = true;
    CHECK(publish_all() == "written written");

    for (const char* name : {"README.md", "size-and-error.svg", kLedgerName, "one_merged_w4a8.safetensors"}) {
        CHECK_FALSE(has(card(name), to_text(folder.path().filename())));
        CHECK_FALSE(has(card(name), "secret"));
    }
    for (const char* part : {"style.safetensors:0.5", "--recipe mine.json", "Predicted error", "was also edited",
                             "base_model_relation: merge", "`style.safetensors at 0.5` merged into it"})
        CHECK_HOLDS(card(), part);
}

TEST_CASE("names from a file stay text in a card and its plot") {
    const std::string name = "a`|<img src=x>[b](c)\n# d";
    const std::vector<LedgerEntry> files{{.name = name,
                                          .source = name,
                                          .formats = name,
                                          .comfyui = "www.x.org",
                                          .node = "Load CLIP (models/text_encoders)",
                                          .command = name}};
    const std::string card = model_card(files, "plot.svg").body;
    CHECK_HOLDS(card, "| `` a`\\x7c<img src=x>[b](c)\\x0a# d `` | `` a`\\x7c<img");
    CHECK_HOLDS(card, "| `www.x.org` | Load CLIP (models/text_encoders) |");
    CHECK_FALSE(has(card, "\n# d"));
    CHECK_FALSE(has(size_and_error_plot(files), "<img"));
}

TEST_CASE("names as people type them") {
    CHECK(name_from("{Model}-{format}.GGUF", {"{variant}", "q8"}) == "{variant}-q8");
    for (const char* typed :
         {"a-b/c.1", " https://huggingface.co/a-b/c.1/tree/main ", "hf.co/a-b/c.1/", "huggingface.co/a-b/c.1?x=1"})
        CHECK(hub_repository(typed) == "a-b/c.1");
    for (const char* typed :
         {"/home/me/model", "C:\\model", "a/b/c", "flux", "a\nlicense: mit", "https://civitai.com/x"})
        CHECK_FAILS(hub_repository(typed), Usage, "owner/name");
    for (const auto& [file, model] : {std::pair{"flux1-dev-fp16.sft", "flux1-dev"},
                                      {"t5_fp8_e4m3fn_v2.sft", "t5_v2"},
                                      {"BF16-wan.sft", "wan"},
                                      {"fp16.sft", "fp16"}})
        CHECK(model_name(Checkpoint(file, {}, {})) == model);
}

TEST_CASE("the batches and presets of version 1 open whole, and are written again as they were") {
    const Path file = "tests/fixtures/batch-1.json";
    const Batch batch = load_batch(file);
    const std::string place = replace_all(to_text(std::filesystem::canonical("tests/fixtures")), "\\", "/") + "/";
    const auto relative = [&](const std::string& text) {
        return Json::parse(replace_all(replace_all(text, "\\\\", "/"), place, ""));
    };
    CHECK(relative(batch_text(batch)) == Json::parse(read_bytes(file)));
    CHECK(batch.variants.at(0).choices.input.selection.pins.at("blocks.0.q") == Pin::parse("int8-convrot:64"));
    CHECK(batch.sources.at(0).path.is_absolute());

    const BatchVariant preset = load_preset_file("tests/fixtures/preset-1.json");
    CHECK(preset.choices == batch.variants.at(0).choices);
    CHECK(relative(preset_text(preset)) == Json::parse(read_bytes("tests/fixtures/preset-1.json")));
}

TEST_CASE("a batch that is typed by hand") {
    const Batch batch = parse_batch(
        R"({"version": 1, // mine
            "variants": ["FP8", {"fit_formats": ["q8_0", "q4_k"], "target_size": "11 GB"}, {"max_error": "3%"},]})",
        "b.json");
    CHECK(batch.variants.at(0) == variant_in("fp8"));
    CHECK(batch.variants.at(1).choices.goal.size == 11'000'000'000);
    CHECK(batch.variants.at(1).name == "mixed_11GB");
    CHECK(batch.variants.at(2).name == "mixed_3pct");
    CHECK_FAILS(parse_batch(R"({"version": 1, "variants": [{"fromat": "fp8"}]})", "b.json"), InvalidFile,
                "b.json: a variant has the unknown field");
    CHECK_FAILS(parse_batch(R"({"version": 2})", "b.json"), InvalidFile, "update Quantlens");
    CHECK_FAILS(parse_batch("{}", "b.json"), InvalidFile, "not a Quantlens batch");
}

TEST_CASE("the time left follows the pace so far") {
    Workload work{.running = {100, 1}, .waiting = {200, 0}};
    CHECK_FALSE(seconds_left(work).has_value());
    work.progress = {.activity = "", .item = "", .done = 25, .total = 100, .seconds = 1};
    CHECK(seconds_left(work).value_or(0) == doctest::Approx(3 + 8 + 4));
    work.finished = {{100, 10}};
    CHECK(seconds_left(work).value_or(0) == doctest::Approx(9 + 20 + 10));
}

}  // namespace
}  // namespace ql::test
