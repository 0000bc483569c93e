#include "core/jobs/fit.h"
#include "core/plan/output_name.h"
#include "core/report/documents.h"
#include "tests/support/check.h"

#include <algorithm>

namespace ql::test {
namespace {

using Shapes = std::vector<std::pair<std::string, Shape>>;

/// A checkpoint of names and shapes alone, which is all that a plan looks at.
CheckpointPtr sketch(const Shapes& shapes, const std::string& prefix = "") {
    std::vector<Tensor> tensors;
    for (const auto& [name, shape] : shapes) tensors.push_back({prefix + name, DType::BF16, shape});
    return std::make_shared<const Checkpoint>("sketch.safetensors", std::move(tensors), Metadata{{"config", "{}"}});
}

const PlannedLayer& planned(const Plan& plan, const std::string& name) {
    return plan.layers.at(&layer_of(*plan.source, name) - plan.source->layers().data());
}

std::string format_for(const std::string& layer, const Shape& shape, const Selection& selection = {}) {
    const PlanPtr plan = make_plan(sketch({{layer + ".weight", shape}}), selection);
    const Choice& choice = plan->layers[0].choice;
    CHECK_FALSE(choice.reason.empty());
    return Pin{choice.format, choice.encoding.rotation}.text();
}

TEST_CASE("the generic rule") {
    CHECK(format_for("blocks.5.attn.q", {256, 512}) == "int8-convrot:256");
    CHECK(format_for("blocks.5.adaLN.1", {256, 320}) == "int8-convrot:64");
    CHECK(format_for("blocks.5.mlp.gate", {256, 272}) == "int8-convrot:16");
    CHECK(format_for("blocks.5.runtime", {256, 256}) == "int8-convrot:256");
    CHECK(format_for("blocks.5.header", {256, 256}) == "int8-convrot:256");
    CHECK(format_for("model.embed_tokens", {4096, 512}, {.format = &format_named("nvfp4")}) == "int8-convrot:256");
    for (const char* inner : {"blocks.5.proj_out", "blocks.0.attn.proj_out.vid", "a.b.3.modulation.out_layer"})
        CHECK_MESSAGE(format_for(inner, {256, 256}) == "int8-convrot:256", inner);
    CHECK(format_for(kLayer, {256, 2520}, {.format = &format_named("int8-rowwise")}) == "int8-rowwise");
    CHECK(format_for("shared", {4096, 100}) == "int8-rowwise");
    for (const char* kept :
         {"tmlp.0", "blocks.5.time_proj", "blocks.5.x_time", "blocks.5.lm_head", "proj_out.0.linear", "x.out_layer.1.y",
          "blocks.5.router", "final_layer.0.linear", "vae.blocks.1.q", "shared"}) {
        CHECK_MESSAGE(format_for(kept, {256, 256}) == "keep", std::string(kept));
    }
    for (const Shape& shape : {Shape{255, 256}, {256, 240}, {256, 2520}, {256, 256, 3, 3}, {256}})
        CHECK(format_for("blocks.5.attn.q", shape) == "keep");
}

TEST_CASE("a layer that the format cannot hold falls back or stays dense, never unrotated") {
    CHECK(format_for(kLayer, {256, 640}, {.format = &format_named("w4a8")}) == "int8-convrot:64");
    CHECK(format_for(kLayer, {264, 256}, {.format = &format_named("nvfp4")}) == "fp8");
    CHECK(format_for(kLayer, {256, 320}, {.group_size = 256}) == "keep");
    CHECK(format_for(kLayer, {8, 8}, everything("int8-convrot")) == "keep");
    CHECK(format_for("x", {8, 96}, everything("int8-convrot")) == "int8-convrot:16");
    CHECK(format_for("x", {8, 96}, {.include = {"x"}, .exclude = {"^(?!y)"}}) == "keep");
    CHECK_FAILS(format_for(kLayer, {256, 256}, {.group_size = 128}), Usage, "power of 4");
    CHECK_FAILS(format_for(kLayer, {256, 256}, {.pins = {{"typo", {}}}}), Usage, "no layer named typo");
}

TEST_CASE("every family is recognised by its own keys under any prefix") {
    for (const Family& family : known_families()) {
        INFO(family.name);
        for (const Signature& signature : family.detect) {
            Shapes shapes;
            for (const std::string& key : signature.keys)
                shapes.emplace_back(key, Shape{signature.rows.contains(key) ? signature.rows.at(key) : 256});
            for (const char* prefix : {"", "model.diffusion_model.", "my.wrapper."}) {
                const Detection detected = detect_family(*sketch(shapes, prefix));
                CHECK(detected.family == &family);
                CHECK(detected.scope.prefix == prefix);
            }
        }
    }
}

TEST_CASE("every built-in recipe names its family, and survives saving") {
    for (const Recipe& recipe : builtin_recipes()) {
        INFO(recipe.name);
        CHECK(find_family(recipe.family.name) != nullptr);
        CHECK(recipe_text(parse_recipe(recipe_text(recipe), "saved")) == recipe_text(recipe));
    }
}

TEST_CASE("a recipe takes the facts of the family that it names, and may add to them") {
    const Recipe recipe = parse_recipe(R"({"version": 1, "family": "flux", "never_pack": ["^mine$"]})", "mine");
    CHECK(recipe.family.never_pack.size() == find_family("flux")->never_pack.size() + 1);
    CHECK(recipe.family.detect.size() == find_family("flux")->detect.size());
    CHECK_FAILS(parse_recipe(R"({"version": 1, "family": "flax"})", "mine"), InvalidRecipe, "flax");
}

TEST_CASE("each family quantizes its blocks and keeps what is sensitive") {
    const auto cases = std::to_array<std::array<std::string, 3>>(
        {{"sd3", "joint_blocks.3.x_block.mlp.fc1", "context_embedder"},
         {"hunyuan-video", "double_blocks.1.img_attn.qkv", "double_blocks.1.img_mod.lin"},
         {"flux", "single_blocks.2.modulation.lin", "final_layer.adaLN_modulation.1"},
         {"flux2", "double_blocks.0.txt_mlp.2", "single_stream_modulation.lin"},
         {"chroma", "single_blocks.2.linear1", "nerf_blocks.0.param_generator"},
         {"minimax-h3", "blocks.4.mlp.fc2", "token_refiner.blocks.0.mlp.fc2"},
         {"ltx2", "transformer_blocks.2.audio_to_video_attn.to_out.0", "transformer_blocks.47.attn1.to_q"},
         {"ltx", "transformer_blocks.2.ff.net.0.proj", "transformer_blocks.2.attn1.to_gate_logits"},
         {"z-image", "layers.3.feed_forward.w2", "cap_embedder.1"},
         {"wan", "blocks.1.cross_attn.k_img", "text_embedding.0"},
         {"anima", "blocks.2.adaln_modulation_mlp.1", "blocks.1.adaln_modulation_mlp.1"},
         {"cosmos-predict2", "blocks.0.self_attn.output_proj", "x_embedder.proj.1"},
         {"qwen-image", "transformer_blocks.1.img_mod.1", "transformer_blocks.0.img_mod.1"},
         {"qwen-image-2.1", "transformer_blocks.1.img_mlp.gate_up", "modulation.1"},
         {"ideogram4", "layers.1.attention.qkv", "llm_cond_proj"},
         {"krea2", "blocks.3.attn.wo", "txtfusion.layerwise_blocks.0.attn.wo"},
         {"ernie-image", "layers.1.self_attention.to_q", "adaLN_modulation.1"},
         {"sdxl", "middle_block.1.transformer_blocks.0.ff.net.2", "middle_block.1.proj_in"},
         {"sd", "input_blocks.1.1.transformer_blocks.0.attn1.to_q", "time_embed.0"},
         {"moss-image", "layers.2.proj.qkv", "text_embedder.proj"},
         {"moss-image-dit", "layers.2.proj.k", "final_linear_video"},
         {"t5-xxl", "encoder.block.3.layer.1.DenseReluDense.wi_0", "shared"},
         {"t5", "encoder.block.3.layer.0.SelfAttention.o", "decoder.block.3.layer.0.SelfAttention.o"},
         {"gemma", "model.layers.1.self_attn.q_proj", "vision_model.encoder.layers.1.self_attn.q_proj"},
         {"gemma4", "model.layers.1.mlp.up_proj", "model.layers.1.per_layer_input_gate"},
         {"qwen2.5-vl", "visual.blocks.3.attn.qkv", "model.embed_tokens"},
         {"qwen3.5", "model.language_model.layers.0.linear_attn.in_proj_z",
          "model.language_model.layers.0.linear_attn.in_proj_a"},
         {"qwen3-vl", "model.layers.0.self_attn.q_proj", "model.visual.blocks.0.attn.qkv"},
         {"qwen3", "model.layers.0.mlp.down_proj", "lm_head"},
         {"mistral", "model.layers.0.mlp.down_proj", "multi_modal_projector.linear_1"}});
    for (const auto& [recipe, chosen, kept] : cases) {
        const PlanPtr plan =
            make_plan(sketch({{chosen + ".weight", {256, 256}}, {kept + ".weight", {256, 256}}}), {.recipe = recipe});
        INFO(chosen);
        CHECK(planned(*plan, chosen).choice.action == Action::Quantize);
        CHECK(planned(*plan, kept).choice.action == Action::Keep);
    }
}

TEST_CASE("an all-in-one checkpoint changes only in its diffusion model, whose measured layers are never packed") {
    const std::string unet = "model.diffusion_model.";
    const std::string first_k = unet + "input_blocks.4.1.transformer_blocks.0.attn2.to_k";
    const auto source =
        sketch({{unet + "input_blocks.0.0.weight", {320, 4, 3, 3}},
                {unet + "label_emb.0.0.weight", {1280, 2816}},
                {first_k + ".weight", {640, 2048}},
                {unet + "middle_block.1.transformer_blocks.0.attn1.to_q.weight", {1280, 1280}},
                {"first_stage_model.mid.0.attn.q.weight", {512, 512}},
                {"conditioner.embedders.0.transformer.text_model.encoder.layers.0.mlp.fc1.weight", {3072, 768}}});
    const PlanPtr plan = make_plan(source, {.format = &format_named("nvfp4"), .include = {"label_emb"}});
    CHECK_FALSE(plan->obstacle.has_value());
    CHECK(plan->recipe.name == "sdxl");
    CHECK(plan->count(Action::Quantize) == 2);
    CHECK(planned(*plan, first_k).format_name() == "fp8");
}

TEST_CASE("only a recipe asked for by name replaces metadata or renames keys") {
    const auto moss = sketch({{"shared_block_modulation.weight", {8, 256}},
                              {"layers.0.proj.ffn_up_gate.weight", {8, 256}},
                              {"layers.0.proj.qkv.weight", {8, 256}}});
    CHECK(make_plan(moss, {})->metadata.contains("config"));
    const PlanPtr named = make_plan(moss, {.recipe = "moss-image"});
    CHECK(named->metadata.empty());
    CHECK(named->preview().find_tensor("layers.0.comfy_attention.config")->read_text() ==
          R"({"attention": "comfy_kitchen_int8"})");
    CHECK(named->preview().find_tensor("layers.0.proj.qkv.comfy_quant")->read_text() == kRotatedMarker);
    CHECK(make_plan(moss, {.recipe = "moss-image", .int8_attention = false})->tensors.size() ==
          named->tensors.size() - 1);

    const auto encoder = sketch({{"language_model.embed_tokens.weight", {40, 256}},
                                 {"language_model.layers.0.mlp.up_proj.weight", {8, 256}},
                                 {"visual.blocks.0.attn.qkv.weight", {8, 36}}});
    const PlanPtr plan = make_plan(encoder, {.recipe = "moss-image-te", .format = &format_named("w4a4")});
    const Checkpoint written = plan->preview();
    CHECK(layer_of(written, "model.language_model.layers.0.mlp.up_proj").header_name ==
          "model.language_model.layers.0.mlp.up_proj");
    CHECK(layer_of(written, "model.language_model.embed_tokens").layout.name == "int8-convrot");
    CHECK(layer_of(written, "model.visual.blocks.0.attn.qkv").layout.encoding.rotation == 4);
    CHECK_HOLDS(join(plan->warnings, "\n"), "ruins");
}

TEST_CASE("a plan that must not run says why") {
    const auto source = sketch({{"blocks.0.attn.q.weight", {256, 256}}});
    CHECK_FAILS(make_plan(source, {.recipe = "moss-image"})->require_runnable(), Refused, "selects no layer");
    CHECK_FAILS(make_plan(source, {.expect_tensors = 2})->require_runnable(), Refused, "not the 2 expected");
    CHECK_FAILS(make_plan(source, {.expect_layers = 3})->require_runnable(), Refused, "not the 3 expected");
    // A rename that makes an embedding of a packed layer is caught by the checks of the planned file.
    const Folder folder;
    write_bytes(
        folder / "r.json",
        R"({"version": 1, "format": "nvfp4", "rules": [{"pattern": "."}], "renames": [{"pattern": "q$", "to": "embed_tokens"}]})");
    CHECK_FAILS(make_plan(source, {.recipe = to_text(folder / "r.json")})->require_runnable(), Refused,
                "would not work in ComfyUI");
}

TEST_CASE("a name or pattern that misses is never passed over in silence") {
    const auto source = sketch({{"blocks.0.q.weight", {256, 256}}, {"blocks.0.k.weight", {256, 256}}}, "net.");
    const auto warnings = [&](const Selection& selection) {
        return join(make_plan(source, selection)->warnings, "\n");
    };
    CHECK_HOLDS(warnings({.exclude = {"blocsk"}}), "exclude pattern 'blocsk' matches no layer");
    CHECK_HOLDS(warnings({.include = {"blocsk"}}), "include pattern 'blocsk' matches no layer");
    CHECK_FALSE(has(warnings({.exclude = {"q$"}}), "matches no layer"));
    CHECK_FAILS(make_plan(source, {.exclude = {"q.weight"}})->require_runnable(), Usage, "without '.weight'");
    const auto biased = sketch({{"b.0.q.weight", {256, 256}}, {"b.0.q.bias", {256}}, {"b.0.k.weight", {256, 256}}});
    for (const char* pattern : {R"(\.q\.)", "q.weight|k$"})
        CHECK_FAILS(make_plan(biased, {.exclude = {pattern}})->require_runnable(), Usage, "without '.weight'");
    CHECK(make_plan(source, {.pins = {{"net.blocks.0.q.weight", Pin()}}})->count(Action::Quantize) == 1);

    const Folder folder;
    write_bytes(
        folder / "r.json",
        R"({"version": 1, "rules": [{"pattern": "."}], "layers": {"blocks.0.q.weight": "keep", "nope": "keep"}})");
    const Selection from_file{.recipe = to_text(folder / "r.json")};
    CHECK(make_plan(source, from_file)->count(Action::Quantize) == 1);
    CHECK_HOLDS(warnings(from_file), "the recipe names nope, which");
}

TEST_CASE("a plan warns if much stays dense, or many layers fall back") {
    const auto warnings = [](const Shape& second, std::string_view format) {
        const auto source = sketch({{"b.0.q.weight", {1024, 1024}}, {"b.0.k.weight", second}});
        return join(make_plan(source, {.format = &format_named(format)})->warnings, "\n");
    };
    CHECK_HOLDS(warnings({1024, 1024, 1, 1}, "fp8"), "50% of the source stays dense");
    CHECK_FALSE(has(warnings({1024}, "fp8"), "stays dense"));
    CHECK_HOLDS(warnings({1024, 320}, "w4a8"), "1 of 2 layers cannot be w4a8");
    CHECK_FALSE(has(warnings({1024, 256}, "w4a8"), "cannot be"));
}

TEST_CASE("a recipe renames keys in a dense export too, and its idle keep rules are named") {
    const Folder folder;
    write_bytes(folder / "r.json", R"x({"version": 1, "renames": [{"pattern": "^net\\.(b)", "to": "\\1"}],
                                       "rules": [{"pattern": "blokcs", "format": "keep"}, {"pattern": "."}]})x");
    const auto source = sketch({{"blocks.0.q.weight", {256, 256}}}, "net.");
    const std::string recipe = to_text(folder / "r.json");
    CHECK(make_plan(source, {.recipe = recipe, .format = &format_named("fp16")})->tensors.at(0).name ==
          "blocks.0.q.weight");
    CHECK_HOLDS(join(make_plan(source, {.recipe = recipe})->warnings, "\n"), "keep rule 'blokcs' matches no layer");
    CHECK_FALSE(has(join(make_plan(source, {})->warnings, "\n"), "keep rule"));
}

TEST_CASE("a plan without a layer to quantize gives the telling reason") {
    Folder folder;
    CHECK_FAILS(make_plan(sketch({{"a.bias", {9999}}, {"blocks.0.q.weight", {16, 256}}}), {})->require_runnable(),
                Refused, "blocks.0.q: under 256 on a side");
    CHECK_FAILS(make_plan(quantized(folder, "int8-convrot").save(folder), {})->require_runnable(), Refused,
                "already quantized");
}

TEST_CASE("kept floats are cast on request, unless they are excluded or quantized") {
    Folder folder;
    const auto source = quantized(folder, "fp8")
                            .add(weight("blocks.1.q", {256, 256}))
                            .add(weight("norm", {256}, DType::F32))
                            .add(weight("head", {4, 4}))
                            .add(weight("mine", {4, 4}))
                            .add(filled("ids", DType::I64, {4}))
                            .save(folder);
    const Selection selection{.cast_kept = &format_named("fp16"), .exclude = {"mine"}};
    const auto output = converted(folder, source, selection);
    std::vector<std::string> formats;
    for (const Layer& layer : output->layers()) formats.push_back(layer.layout.name);
    CHECK(join(formats, " ") == "fp8 int8-convrot fp16 i64 bf16 fp16");
    const auto unknown =
        Model::of(*source).add(filled("gate", DType::F8E4M3, {4})).add(filled("gate_scale", DType::F32, {}));
    CHECK_OFFERS(make_plan(unknown.save(folder), selection)->require_runnable(), Refused, DropCast);
    CHECK(parse_recipe(recipe_text(make_plan(source, selection)->recipe), "saved").cast_kept == selection.cast_kept);
    CHECK_FAILS(make_plan(source, {.cast_kept = selection.cast_kept, .exclude = {"blocks"}})->require_runnable(),
                Refused, "selects no layer");
}

TEST_CASE("layers whose width ComfyUI reads are not packed, in variants and without a family too") {
    const Selection nvfp4{.format = &format_named("nvfp4")};
    for (const char* layer :
         {"blocks.0.norm1.linear", "transformer.layers.0.self_attn.to_qkv", "down_blocks.1.0.channelwise.0"})
        CHECK(format_for(layer, {256, 256}, nvfp4) == "fp8");
    CHECK(format_for("img_in", {256, 256}, everything("nvfp4")) == "keep");
    CHECK(format_for("core.pixel_blocks.1.adaLN_modulation.0", {256, 256}) == "keep");
    const std::string first_cross_attention = "input_blocks.3.1.transformer_blocks.0.attn2.to_k";
    for (const char* other : {"label_emb.0.0.weight", "out.2.weight"}) {
        const auto unet =
            sketch({{"input_blocks.0.0.weight", {4}}, {other, {4}}, {first_cross_attention + ".weight", {256, 256}}});
        CHECK(planned(*make_plan(unet, nvfp4), first_cross_attention).format_name() == "fp8");
    }
}

TEST_CASE("--like says what it cannot copy") {
    Folder folder;
    const auto source = Model{{weight(kLayer, {128, 256})}}.save(folder);
    const Model tuned = quantized(folder, "fp8", {128, 256}).add(filled(part("input_scale"), DType::F32, {}));
    CHECK_HOLDS(join(make_plan({source, tuned.save(folder)}, {})->warnings, "\n"), "also tunes the activations");
    const Model unmarked = quantized(folder, "nvfp4", {128, 256}).remove(part("comfy_quant"));
    CHECK_OFFERS(make_plan({source, unmarked.save(folder)}, {}), Unsupported, RepairAssuming);
}

TEST_CASE("a faulty recipe is refused with its place") {
    const std::map<std::string, std::string> faults{
        {R"({"rules": []})", "no \"version\""},
        {R"({"version": 2})", "newer"},
        {R"({"version": 1, "rule": []})", "unknown field 'rule'"},
        {R"({"version": 1, "rules": [{"pattern": "a("}]})", "a("},
        {R"({"version": 1, "rules": [{"format": "fp8"}]})", "rule 1 has no 'pattern'"},
        {R"({"version": 1, "format": "int7"})", "int7"},
        {R"({"version": 1, "group_sizes": [128]})", "power of 4"},
        {R"({"version": 1, "group_sizes": ["NA"]})", "whole numbers"},
        {R"({"version": 1, "cast_kept": "fp8"})", "not a dense format"},
        {"{\"version\": 1, \"title\": \"caf\xE9\"}", "saved as UTF-8"},
        {R"({"version": 1)", "not valid JSON"}};
    for (const auto& fault : faults) CHECK_FAILS(parse_recipe(fault.first, "mine.json"), InvalidRecipe, fault.second);
}

TEST_CASE("a saved recipe gives the same file, and --like copies choices across prefixes") {
    Folder folder;
    Model model{{weight("blocks.0.a", {32, 256}), weight("blocks.0.b", {32, 256}), weight("blocks.0.c", {32, 256}),
                 weight("blocks.0.d", {32, 256})}};
    const auto source = model.save(folder);
    const Selection selection{.scales = ScaleMode::Search,
                              .group_size = 64,
                              .include = {"blocks"},
                              .exclude = {"d$"},
                              .pins = {{"blocks.0.b", Pin::parse("nvfp4")}}};
    const auto output = converted(folder, source, selection);
    write_bytes(folder / "saved.json", recipe_text(make_plan(source, selection)->recipe));
    CHECK(read_bytes(converted(folder, source, {.recipe = to_text(folder / "saved.json")})->path()) ==
          read_bytes(output->path()));

    const PlanPtr imitation = make_plan({model.prefix("model.diffusion_model.").save(folder), output}, {});
    std::vector<std::string> pins;
    for (const PlannedLayer& layer : imitation->layers)
        pins.push_back(Pin{layer.choice.format, layer.choice.encoding.rotation}.text());
    CHECK(pins == std::vector<std::string>{"int8-convrot:64", "nvfp4", "int8-convrot:64", "keep"});
}

TEST_CASE("fitting a size stays under it, honours pins, and names the smallest possible") {
    Folder folder;
    Model model;
    for (int block = 0; block < 20; ++block)
        model.add(weight(fmt::format("blocks.{}.q", block), {static_cast<std::uint64_t>(16 + (4 * block)), 256}));
    const auto source = model.save(folder);
    const std::array formats{&format_named("int8-convrot"), &format_named("w4a8")};
    const FitTable table(source, {.include = {"."}, .pins = {{"blocks.3.q", {}}, {"blocks.4.q", Pin::parse("fp8")}}},
                         formats, {});
    const std::uint64_t smallest = table.curve().front().bytes;
    CHECK_FAILS(table.for_size(smallest - 1), Refused, std::to_string(smallest));
    CHECK_FAILS(table.for_size(20), Refused, "like 12GB");
    double last_error = 1;
    for (std::uint64_t target = smallest; target < source->file_bytes(); target += 37'000) {
        const Selection fitted = table.for_size(target);
        const PlanPtr plan = make_plan(source, fitted);
        CHECK(plan->file.size <= target);
        CHECK(planned(*plan, "blocks.3.q").format_name() == "bf16");
        CHECK(planned(*plan, "blocks.4.q").format_name() == "fp8");
        CHECK(table.total_error(fitted) < last_error);
        last_error = table.total_error(fitted);
    }
    CHECK(table.for_error(0.1).pins.at("blocks.0.q").text() == "w4a8:256");
    CHECK(table.for_error(0.02).pins.at("blocks.0.q").text() == "int8-convrot:256");
    CHECK(table.for_error(0.001).pins.at("blocks.0.q").text() == "keep");
}

TEST_CASE("the default name replaces the last precision word") {
    const auto name_for = [](const char* source, const char* format) {
        return to_text(default_destination(Checkpoint(source, {}, {}), format));
    };
    CHECK(name_for("moss_bf16.safetensors", "int8-convrot") == "moss_int8_convrot.safetensors");
    CHECK(name_for("wan-FP16-v2.sft", "nvfp4") == "wan-nvfp4-v2.safetensors");
    CHECK(name_for("t5xxl_fp8_e4m3fn_scaled.safetensors", "bf16") == "t5xxl_bf16.safetensors");
    CHECK(name_for("fp16_merge_bf16.safetensors", "fp8") == "fp16_merge_fp8.safetensors");
    CHECK(name_for("buff16.safetensors", "fp8") == "buff16_fp8.safetensors");
    CHECK(name_for("a_fp8.safetensors", "fp8") == "a_fp8_new.safetensors");
}

}  // namespace
}  // namespace ql::test
