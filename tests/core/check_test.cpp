#include "tests/support/check.h"
#include "core/check/fp8_census.h"
#include "core/check/rules.h"
#include "core/checkpoint/names.h"
#include "core/jobs/repair.h"
#include "tests/support/findings.h"

#include <algorithm>
#include <set>

namespace ql::test {
namespace {

Model edited(Model model, std::string_view suffix, const std::function<void(Tensor&)>& edit) {
    edit(model.at(part(suffix)));
    return model;
}

Model with_keys(Model model, std::initializer_list<const char*> keys) {
    for (const char* key : keys) model.add(filled(key, DType::BF16, {4}));
    return model;
}

struct FaultyModel {
    std::string rule;
    Model model;
    std::string other_errors{};  ///< Where the fault cannot occur alone.
};

/// The smallest file that shows each rule.
std::vector<FaultyModel> faulty_models(Folder& folder) {
    const Model int8 = quantized(folder, "int8-convrot");
    const Model fp8 = quantized(folder, "fp8");
    const Model nvfp4 = quantized(folder, "nvfp4");
    const Model bare = Model(int8).remove(part("comfy_quant"));
    const Model dense{{weight(kLayer, {32, 256})}};
    const auto marked = [](Model model, const std::string& marker) { return model.set_marker(kLayer, marker); };
    const auto legacy = [](Model model) {
        return renamed(model.remove(part("comfy_quant")).add(filled("scaled_fp8", DType::F8E4M3, {0})), "weight_scale",
                       "scale_weight");
    };
    const Model flux = small_flux();
    const Model lora{{weight("lora_unet_img_in.lora_down", {4, 64}), weight("lora_unet_img_in.lora_up", {256, 4})}};
    const auto bundle = [&](const char* key) {
        return Model(flux).prefix("model.diffusion_model.").add(filled(key, DType::BF16, {3072}));
    };
    const auto stretched = [](int layers) {
        Model model;
        for (int i = 0; i < layers; ++i)
            model.add(filled(fmt::format("b.{}.q.weight", i), DType::F8E4M3, {4, 4}, 0x7E));
        return model;
    };
    const std::string nan("\0\0\xC0\x7F", 4);
    return {
        {"damaged-marker-header", Model{int8.tensors, {{kMarkerHeaderKey, "{"}}}},
        {"stray-header-entry", with_header(int8, "gone", kRotatedMarker)},
        {"stray-model-key", with_keys(int8, {"head.modulation", "model.stray"})},
        {"unknown-family", int8},
        {"wrapper-names", Model(flux).prefix("_orig_mod.")},
        {"wrapper-names", renamed(flux, "blocks.0.", "blocks.0._checkpoint_wrapped_module.")},
        {"wrong-prefix", Model(flux).prefix("diffusion_model.")},
        {"wrong-prefix", Model(flux).prefix("module.")},
        {"foreign-names", with_keys(dense, {"condition_embedder.time_proj.weight", "blocks.0.attn1.to_q.weight",
                                            "patch_embedding.weight", "scale_shift_table"})},
        {"missing-tensors", without(flux, "final_layer")},
        {"orphan-bias", with_keys(dense, {"blocks.0.attn.k.bias"})},
        {"missing-tokenizer", with_keys({}, {"model.layers.0.post_feedforward_layernorm.weight"})},
        {"incomplete-part", bundle("cond_stage_model.transformer.encoder.layers.0.mlp.fc1.weight")},
        {"unread-keys", renamed(renamed(lora, "lora_down", "lora_A.style"), "lora_up", "lora_B.style")},
        {"broken-adapter", Model{{weight("lora_unet_a.lora_down", {64, 4}), weight("lora_unet_a.lora_up", {4, 64})}}},
        {"demo-model", Model{flux.tensors, {{"description", kDemoDescription}}}},
        {"calibration-file", Model{{filled("img_in.squares", DType::F32, {64})}, {{kCalibrationKey, "1"}}}},
        {"unlisted-part", bundle("vae.decoder.novel.weight")},
        {"broken-adapter", without(lora, "lora_unet_img_in.lora_up")},
        {"unknown-size",
         with_keys({}, {"model.layers.0.post_attention_layernorm.weight", "model.layers.0.self_attn.q_norm.weight"})},
        {"no-stock-node", with_keys({}, {"image_proj.proj.weight", "ip_adapter.1.to_k_ip.weight"})},
        {"unknown-targets", renamed(lora, "img_in", "nowhere")},
        {"not-listed", with_keys({}, {"decoder.unpatcher3d.wavelets"})},
        {"unused-tensors", with_keys(flux, {"extra.gain"})},
        {"quantized-controlnet", with_keys(int8, {"after_proj_list.18.bias", "after_proj_list.18.weight"})},
        {"node-ignores-markers", with_keys(int8, {"vision_model.encoder.layers.22.layer_norm1.weight"})},
        {"header-ignored", with_keys(with_header(bare, kLayer, kRotatedMarker),
                                     {"decoder.transformer_blocks.0.scale1", "decoder.register_tokens"})},
        {"fp8-product", marked(quantized(folder, "fp8-e5m2"), R"({"format": "float8_e5m2"})")},
        {"fp8-product", marked(quantized(folder, "fp8", {24, 256}), R"({"format": "float8_e4m3fn"})")},
        {"fp8-product", legacy(quantized(folder, "fp8", {32, 24}))},
        {"unreleased-format", quantized(folder, "w5a8")},
        {"lost-scales", stretched(4)},
        {"saturated-fp8", stretched(3)},
        {"diffusers-names", with_keys(int8, {"x_embedder.weight", "transformer_blocks.0.attn.to_q.weight"})},
        {"encoder-ignores-markers", with_keys(int8, {"text_model.encoder.layers.0.mlp.fc1.weight"})},
        {"encoder-ignores-markers", with_keys(int8, {"bert.encoder.layer.0.attention.self.query.weight"})},
        {"encoder-ignores-markers", with_keys(int8, {"model.encoder.layers.0.mixer.Wqkv.weight"})},
        {"encoder-ignores-markers", with_keys(int8, {"model.encoder.layers.0.pre_self_attn_layernorm.weight"})},
        {"quantized-adapter",
         renamed(int8, kLayer, "blocks.0.attn.q.lora_A").add(weight("blocks.0.attn.q.lora_B", {4, 32}))},
        {"quantized-vae", Model(int8).add(filled("decoder.conv_in.weight", DType::BF16, {4, 4, 3, 3}))},
        {"quantized-vae", Model(int8).prefix("first_stage_model.")},
        {"maybe-input-layer", renamed(nvfp4, kLayer, "cond_in")},
        {"scales-dropped", renamed(int8, kLayer, "pixel_blocks.1.adaLN_modulation.0")},
        {"scales-dropped", with_keys(renamed(fp8, kLayer, "motion_encoder.enc.fc.0"), {"head.modulation"})},
        {"embedding-format", renamed(nvfp4, kLayer, "llm_adapter.embed")},
        {"missing-config",
         with_keys(int8, {"adaln_single.emb.timestep_embedder.linear_1.bias", "audio_adaln_single.linear.weight"})},
        {"unreadable-dtype", Model(int8).add(filled("x", DType::F4, {4}))},
        {"e8m0-scale", edited(quantized(folder, "mxfp8"), "weight_scale", [](Tensor& t) { t.dtype = DType::F8E8M0; })},
        {"damaged-marker", marked(int8, std::string(72, '\0'))},
        {"damaged-marker", marked(int8, std::string(kRotatedMarker) + '\0')},
        {"damaged-marker", marked(int8, R"("int8_tensorwise")")},
        {"missing-format", marked(int8, R"({"convrot": true, "convrot_groupsize": 256, "per_row": true})")},
        {"missing-format", marked(nvfp4, R"({"orig_shape": [30, 250]})")},
        {"aliased-format", marked(quantized(folder, "int8-rowwise"), R"({"format": "int8_rowwise"})")},
        {"foreign-format", marked(int8, R"({"format": "int9_future"})")},
        {"foreign-format", marked(int8, R"({"format": "int8_blockwise"})")
                               .add(filled(part("weight_scale"), DType::F32, {32, 2}))
                               .set_marker(kLayer, R"({"format": "int8_blockwise"})")},
        {"header-prefix", with_header(bare, std::string("model.diffusion_model.") + kLayer, kRotatedMarker)},
        {"header-prefix", with_header(Model(bare).prefix("model.diffusion_model."), kLayer, kRotatedMarker)},
        {"missing-weight", Model(int8).remove(part("weight"))},
        {"missing-weight", with_header(Model(bare).remove(part("weight")), kLayer, kRotatedMarker)},
        {"header-prefix", with_header(bare, std::string("transformer.") + kLayer, kRotatedMarker)},
        {"foreign-format", renamed(Model(fp8).remove(part("comfy_quant")), "weight_scale", "scale")},
        {"bad-scale", Model(nvfp4).poke(part("weight_scale"), 0, std::string(1024, '\0'))},
        {"bad-scale", quantized(folder, "w4a8").poke(part("weight_s_rel"), 16, std::string(16, '\0'))},
        {"bad-scale", quantized(folder, "w4a8").poke(part("weight_codebook"), 0, std::string(64, '\0'))},
        {"missing-scale", Model(nvfp4).remove(part("weight_scale_2"))},
        {"misnamed-scale", renamed(fp8, "weight_scale", "scale_weight")},
        {"wrong-shape", Model(nvfp4).add(filled(part("weight_scale"), DType::F8E4M3, {32, 16}))},
        {"wrong-shape", marked(quantized(folder, "w4a8"), R"({"format": "asym_w4a8_int8", "group_size": 32})")},
        {"bad-rotation", marked(int8, replace_all(kRotatedMarker, "256", "128"))},
        {"ignored-rotation", marked(fp8, R"({"format": "float8_e4m3fn", "convrot": true})")},
        {"ignored-rotation", marked(nvfp4, R"({"convrot": true})"), "missing-format"},
        {"ignored-rotation", marked(int8, kRotatedMarker).add(filled(part("weight_scale"), DType::F32, {32, 2}))},
        {"missing-scale", marked(Model{{filled(part("weight"), DType::U8, {32, 128})}}, "{}"), "missing-format"},
        {"flat-scale", edited(quantized(folder, "w4a4"), "weight_scale", [](Tensor& t) { t.shape = {32, 1}; })},
        {"bad-linear-dtype", marked(quantized(folder, "w4a4"), R"({"format": "convrot_w4a4", "linear_dtype": "fp4"})")},
        {"scale-grid", Model(fp8).add(filled(part("weight_scale"), DType::F32, {32, 1}))},
        {"flat-scale", edited(int8, "weight_scale", [](Tensor& t) { t.shape = {32}; })},
        {"flat-scale", edited(quantized(folder, "w4a8"), "weight_s_channel", [](Tensor& t) { t.shape = {32, 1}; })},
        {"undeclared-scales", Model(nvfp4).remove(part("comfy_quant"))},
        {"undeclared-scales", renamed(Model(fp8).remove(part("comfy_quant")), "weight_scale", "weight_scale_inv")},
        {"ambiguous-scales", bare},
        {"packed-unmarked", Model(bare).remove(part("weight_scale"))},
        {"stale-marker", marked(dense, kRotatedMarker)},
        {"stale-marker", Model(int8).add(dense.tensors[0])},
        {"stray-scale", Model(bare).add(dense.tensors[0])},
        {"dtype-mismatch", marked(fp8, R"({"format": "float8_e5m2"})")},
        {"dtype-mismatch", marked(quantized(folder, "fp8-e5m2"), R"({"format": "float8_e4m3fn"})"), "fp8-product"},
        {"dtype-mismatch", edited(fp8, "weight", [](Tensor& t) { t.dtype = DType::U8; })},
        {"stale-header", with_header(int8, kLayer, R"({"format": "float8_e4m3fn"})")},
        {"markers-disagree", with_header(int8, kLayer, R"({"format": "int8_tensorwise"})")},
        {"legacy-with-header", Model{legacy(fp8).tensors, {{kMarkerHeaderKey, R"({"layers": {}})"}}}},
        {"legacy-recast", legacy(quantized(folder, "fp8-e5m2"))},
        {"legacy-input-scale", legacy(fp8).add(filled(part("scale_input"), DType::F32, {2}))},
        {"legacy-scaled-fp8", legacy(fp8)},
        {"not-linear", edited(fp8, "weight", [](Tensor& t) { t.shape = {32, 64, 2, 2}; })},
        {"scaled-parameter",
         Model{{filled("pad_token", DType::F8E4M3, {1, 4}), filled("pad_token_scale", DType::F32, {})}},
         "foreign-format"},
        {"packed-input-layer",
         with_keys(renamed(nvfp4, kLayer, "img_in"), {"double_blocks.0.img_attn.norm.key_norm.scale"})},
        {"embedding-format", renamed(nvfp4, kLayer, "model.embed_tokens")},
        {"embedding-params",
         renamed(marked(int8, R"({"format": "int8_tensorwise", "params": {"convrot": true}})"), kLayer, "shared")},
        {"ignored-tensor", Model(int8).add(filled(part("pre_quant_scale"), DType::BF16, {256}))},
        {"quantized-lm-head", renamed(int8, kLayer, "lm_head")},
        {"textual-convrot", marked(int8, R"({"format": "int8_tensorwise", "convrot": "false"})")},
        {"unusual-rotation",
         marked(quantized(folder, "w4a8"), R"({"format": "asym_w4a8_int8", "convrot_groupsize": 64})")},
        {"not-checked", marked(int8, R"({"format": "int8_tensorwise", "num_experts": 2})")},
        {"not-checked", marked(fp8, R"({"num_experts": 2})"), "missing-format"},
        {"activations-clip", fp8},
        {"odd-sides", quantized(folder, "int8-convrot", {21, 256})},
        {"not-finite", Model(fp8).poke(part("weight"), 77, "\x7F")},
        {"not-finite", Model(dense).poke(part("weight"), 78, "\x80\xFF")},
        {"infinite-buffer", Model{{float_tensor("mask", {1}, std::array{-std::numeric_limits<float>::infinity()})}}},
        {"bad-scale", Model(int8).poke(part("weight_scale"), 8, nan)},
        {"bad-scale", Model(int8).poke(part("weight_scale"), 8, std::string(4, '\0'))},
        {"bad-scale", Model(fp8).poke(part("weight_scale"), 0, std::string(4, '\0'))},
        {"bad-scale", Model(nvfp4).poke(part("weight_scale"), 0, "\x7F")},
        {"private-metadata", {dense.tensors, {{"workflow", R"({"nodes": []})"}}}},
        {"zeroed-codes", Model(int8).poke(part("weight"), 512, std::string(256, '\0'))},
        {"zeroed-region", Model(dense).poke(part("weight"), 1000, std::string(4096, '\0'))},
    };
}

/// The ids of the rules that give an error.
std::string errors_in(const CheckReport& report) {
    std::vector<std::string> rules;
    for (const Finding& found : report.findings) {
        if (found.severity == Severity::Error) rules.push_back(found.rule);
    }
    return join(rules, " ");
}

void check_repair(Folder& folder, const CheckpointPtr& file, const std::string& rule) {
    const auto mended = repaired(folder, file);
    const CheckReport after = check_data(*mended, {});
    CHECK(errors_in(after) == (finding(check_headers(*file), "missing-tensors") != nullptr ? "missing-tensors" : ""));
    CHECK(finding(after, rule) == nullptr);
    const bool renames = rule == "wrapper-names" || rule == "wrong-prefix";
    const CheckpointPtr before = renames ? small_flux().save(folder) : file;
    for (const Layer& layer : mended->layers()) {
        CHECK(layer.stored.weight->read_text() == before->find_tensor(layer.key())->read_text());
        if (layer_of(*before, layer.name).layout.readable())
            CHECK(values_of(*mended, layer.name) == values_of(*before, layer.name));
    }
}

TEST_CASE("a calibration is not called a model of an unknown family") {
    Folder folder;
    Model file{{filled("img_in.squares", DType::F32, {64})}};
    CHECK(finding(check_headers(*file.save(folder)), "unknown-family") != nullptr);
    file.metadata[kCalibrationKey] = "1";
    CHECK(finding(check_headers(*file.save(folder)), "unknown-family") == nullptr);
}

TEST_CASE("every rule finds its fault and no other, and repair mends those that it claims to") {
    Folder folder;
    std::set<std::string> shown{"truncated",    "wrong-extension",   "trailing-bytes",    "gaps",
                                "misaligned",   "non-text-metadata", "sharded",           "lone-shard",
                                "empty-inside", "refused-pickle",    "wrapped-state-dict"};
    for (const FaultyModel& faulty : faulty_models(folder)) {
        INFO(faulty.rule);
        shown.insert(faulty.rule);
        const auto file = faulty.model.save(folder);
        CheckReport report = check_data(*file, {});
        const Finding* found = finding(report, faulty.rule);
        CHECK(found != nullptr);
        if (found != nullptr && found->repairable) check_repair(folder, file, faulty.rule);

        // Most of these models have only the few keys by which their family is recognised.
        std::erase_if(report.findings,
                      [&](const Finding& each) { return each.rule == faulty.rule || each.rule == "missing-tensors"; });
        CHECK(errors_in(report) == faulty.other_errors);
    }
    for (const FileRule& rule : file_rules(false)) require_covered(rule.text, shown);
    for (const LayerRule& rule : layer_rules(false)) require_covered(rule.text, shown);
    for (const RuleText& text : scan_rules()) require_covered(text, shown);
    for (const RuleText& text : fp8_census_rules()) require_covered(text, shown);
}

TEST_CASE("flaws of the container are found and mended") {
    Folder folder;
    write_bytes(
        folder / "odd.bin",
        container(
            R"({"__metadata__":{"n":1},"a":{"dtype":"U8","shape":[3],"data_offsets":[0,3]},"b":{"dtype":"F32","shape":[],"data_offsets":[4,8]},"e":{"dtype":"U8","shape":[0],"data_offsets":[1,1]}}  )",
            12));
    Model{{weight("c", {2})}}.write(folder / "c.safetensors");
    write_bytes(folder / "index.json", R"({"weight_map": {"a": "odd.bin", "c.weight": "c.safetensors"}})");
    CHECK(finding(check_headers(*Checkpoint::open(folder / "odd.bin")), "wrong-extension") != nullptr);
    Model{{weight("c", {2})}}.write(folder / "m-00001-of-00003.safetensors");
    CHECK(finding(check_headers(*Checkpoint::open(folder / "m-00001-of-00003.safetensors")), "lone-shard") != nullptr);
    const auto file = Checkpoint::open(folder / "index.json");
    for (const char* rule : {"trailing-bytes", "gaps", "misaligned", "non-text-metadata", "sharded", "empty-inside"})
        CHECK_MESSAGE(finding(check_headers(*file), rule) != nullptr, std::string(rule));
    CHECK(plan_repair(file).changes.size() == 6);
    CHECK(check_headers(*repaired(folder, file)).findings.size() == 1);
}

TEST_CASE("what we write has no error, and says what it needs") {
    Folder folder;
    const std::map<std::string_view, std::string> needs{{"int8-convrot", "0.27.0 yes yes"},
                                                        {"int8-rowwise", "0.27.0 yes yes"},
                                                        {"fp8", "0.4.0 no yes"},
                                                        {"nvfp4", "0.8.0 yes no"},
                                                        {"w4a8", "0.31.0 no no"}};
    const auto flux = small_flux().save(folder);
    for (const Format& format : all_formats()) {
        INFO(format.name);
        const CheckReport report = check_data(*converted(folder, flux, {.format = &format}), {});
        CHECK(report.verdict() == (format.comfy.since == kUnreleased ? Verdict::Unknown : Verdict::Loads));
        if (!needs.contains(format.name)) continue;

        Model speech = quantized(folder, format.name);
        for (const std::string& key : find_family("vibevoice")->detect.front().keys)
            speech.add(filled(key, DType::BF16, {4}));
        const LoaderVerdict toolkit = report.compatibility.loaders.at(0);
        const LoaderVerdict vibevoice = check_headers(*speech.save(folder)).compatibility.loaders.at(0);
        CHECK(report.compatibility.loaders.size() == 1);
        CHECK(vibevoice.loader == "ComfyUI-VibeVoice");
        CHECK(fmt::format("{} {} {}", report.compatibility.version.text(), toolkit.accepts ? "yes" : "no",
                          vibevoice.accepts ? "yes" : "no") == needs.at(format.name));
    }
}

TEST_CASE("embeddings, input factors and prefixed header names need a later ComfyUI than their format") {
    Folder folder;
    const auto needs = [&](const Model& model) {
        return check_headers(*model.save(folder)).compatibility.version.text();
    };
    CHECK(needs(renamed(quantized(folder, "fp8"), kLayer, "shared")) == "0.21.0");
    CHECK(needs(with_header(quantized(folder, "fp8").remove(part("comfy_quant")).prefix("model.diffusion_model."),
                            std::string("model.diffusion_model.") + kLayer, R"({"format": "float8_e4m3fn"})")) ==
          "0.19.0");
    CHECK(needs(renamed(quantized(folder, "int8-convrot"), kLayer, "shared")) == "0.30.0");
    CHECK(needs(quantized(folder, "nvfp4").add(filled(part("pre_quant_scale"), DType::BF16, {256}))) == "0.30.0");
}

TEST_CASE("a group size is read as ComfyUI reads it") {
    Folder folder;
    const Model sound = quantized(folder, "int8-convrot");
    const auto with_group = [&](const char* group) {
        return Model(sound).set_marker(kLayer, replace_all(kRotatedMarker, "256", group)).save(folder);
    };
    for (const char* group : {"256.0", R"("256")"})
        CHECK(values_of(*with_group(group)) == values_of(*sound.save(folder)));
    for (const char* group : {R"("256.0")", "-256", "[256]", "null", R"("")", R"("99999999999999999999999")"})
        CHECK(finding(check_headers(*with_group(group)), "bad-rotation") != nullptr);
}

TEST_CASE("dead rows and weights of zeros are not taken for damage") {
    Folder folder;
    const auto errors = [&](const Model& model) { return check_data(*model.save(folder), {}).count(Severity::Error); };
    auto values = gaussian(std::size_t{128} * 256);
    for (float& value : std::span(values).first(values.size() / 2)) value *= 1e-36F;
    const auto source = Model{{tensor_of(part("weight"), {128, 256}, values)}}.save(folder);
    for (const Format& format : all_formats()) {
        if (!format.dense())
            CHECK_MESSAGE(errors(Model::of(*converted(folder, source, everything(format.name)))) == 0,
                          std::string(format.name));
    }
    CHECK(errors(quantized(folder, "w4a8").poke(part("weight_codebook"), 24, std::string(12, '\0'))) == 0);
    CHECK(errors(quantized(folder, "mxfp8").poke(part("weight_scale"), 0, std::string(1024, '\0'))) == 1);
    CHECK(errors(quantized(folder, "fp8")
                     .add(filled(part("weight"), DType::F8E4M3, {32, 256}, '\x80'))
                     .add(filled(part("weight_scale"), DType::F32, {}, 0))) == 0);
    CHECK(errors(renamed(quantized(folder, "int8-convrot"), kLayer, "q.lora_A").add(weight("q", {4, 4}))) == 0);
}

TEST_CASE("a constant row is sound in every format, though its codes may all be zero") {
    Folder folder;
    auto values = gaussian(std::size_t{32} * 256);
    std::fill_n(values.begin(), 256, -0.5F);
    const auto source = Model{{tensor_of(part("weight"), {32, 256}, values)}}.save(folder);
    for (const Format& format : all_formats())
        CHECK_MESSAGE(errors_in(check_data(*converted(folder, source, everything(format.name)), {})) == "",
                      format.name);
    const Model damaged = quantized(folder, "w4a8").poke(part("weight"), 128, std::string(128, '\0'));
    CHECK(errors_in(check_data(*damaged.save(folder), {})) == "zeroed-codes");
}

TEST_CASE("a marker may hold what Python writes for numbers that are not finite") {
    Folder folder;
    const std::string marker = R"({"format": "int8_tensorwise", "a": NaN, "b": [-Infinity, "NaN"], "convrot": true})";
    const Model sound = quantized(folder, "int8-convrot");
    for (const Model& model : {Model(sound).set_marker(kLayer, marker),
                               with_header(Model(sound).remove(part("comfy_quant")), kLayer, marker)}) {
        const auto file = model.save(folder);
        CHECK(errors_in(check_data(*file, {})) == "");
        CHECK(values_of(*file) == values_of(*sound.save(folder)));
        CHECK(layer_of(*repaired(folder, file)).marker->text() == marker);
    }
}

TEST_CASE("a zero row under another writer's guard scale is sound") {
    Folder folder;
    const Model model = quantized(folder, "int8-rowwise")
                            .poke(part("weight"), 0, std::string(256, '\0'))
                            .poke(part("weight_scale"), 0, std::string("\0\0\x80\x3F", 4));
    CHECK(check_data(*model.save(folder), {}).count(Severity::Error) == 0);
}

TEST_CASE("hundreds of layers with one fault make one finding") {
    Folder folder;
    Model model;
    for (int i = 0; i < 300; ++i)
        model.add(filled(fmt::format("b.{}.q.weight", i), DType::I8, {4, 4}))
            .set_marker(fmt::format("b.{}.q", i), R"({"format": "int8_tensorwise"})");
    const CheckReport report = check_headers(*model.save(folder));
    CHECK(report.count(Severity::Error) == 1);
    CHECK(report.findings[0].layers.size() == 300);
    CHECK_HOLDS(report.findings[0].message, "300 layers, such as b.0.q");
}

}  // namespace
}  // namespace ql::test
