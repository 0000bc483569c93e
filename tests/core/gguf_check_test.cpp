#include "core/check/rules.h"
#include "core/container/gguf.h"
#include "core/family/gguf_loader.h"
#include "core/jobs/repair.h"
#include "tests/support/check.h"
#include "tests/support/findings.h"
#include "tests/support/sources.h"

#include <algorithm>
#include <set>

namespace ql::test {
namespace {

struct GgufFault {
    std::string rule;
    Model model;
};

Model labelled(Model model, const std::string& label) {
    model.is_gguf = true;
    model.metadata.erase(kGgufLabelKey);
    if (!label.empty()) model.metadata[kGgufLabelKey] = label;
    return model;
}

/// The keys by which a family is recognised, and no more.
Model keys_of(std::string_view family, const std::string& label) {
    Model model;
    for (const std::string& key : find_family(family)->detect.front().keys)
        model.add(filled(key, DType::F32, {1, 2, 32}));
    return labelled(model, label);
}

Model sdxl_with_convolutions() {
    return keys_of("sdxl", "")
        .add(weight("label_emb.0.0", {4, 4}, DType::F16))
        .add(weight("middle_block.1.proj_in", {4, 4, 1, 1}, DType::F16));
}

std::vector<GgufFault> gguf_faults(Folder& folder) {
    const Model flux = Model::of(*converted(folder, small_flux().save(folder), {.format = &format_named("q8_0")}));
    const auto flux_with = [&](Tensor tensor) { return Model(flux).add(std::move(tensor)); };
    const Model wan = keys_of("wan", "wan");
    Model wrapped = flux_with(filled("img_in.weight", DType::I8, {256, 64}));
    wrapped.metadata["comfy.gguf.quant.img_in.weight"] = kRotatedMarker;
    Model ltx = keys_of("ltx2", "ltxv");
    ltx.metadata["config"] = "{}";

    return {
        {"gguf-custom-node", flux},
        {"gguf-label", labelled(flux, "krea2")},
        {"gguf-label", labelled(flux, "qwen3")},
        {"gguf-label", labelled({{filled("txt_norm.weight", DType::F32, {3584})}}, "")},
        {"gguf-label", keys_of("t5", "pig")},
        {"gguf-label", labelled(flux_with(weight("blocks.0.self_attn.q_proj", {128, 32})), "llama")},
        {"gguf-llama-heads", labelled({{weight("blk.0.attn_q", {6, 32})}}, "llama")},
        {"gguf-llama-heads", labelled({{weight("blk.0.attn_q", {64, 32})}, {{kQueryHeadsKey, "16"}}}, "llama")},
        {"gguf-unusable-type", flux_with(filled("img_in.weight", DType::F64, {256, 64}))},
        {"gguf-lost-axes", labelled(sdxl_with_convolutions(), "sdxl")},
        {"gguf-guessed-label", labelled(flux, "")},
        {"gguf-foreign-model", keys_of("clip", "flux")},
        {"gguf-foreign-model", labelled({{weight("blk.0.attn_q", {2, 32})}}, "gemma3")},
        {"gguf-unmapped-names", labelled({{weight("blk.0.post_ffw_norm", {32})}}, "qwen3")},
        {"gguf-unmapped-names", labelled({{weight("enc.blk.0.attn_q", {2, 32})}}, "flux")},
        {"gguf-missing-5d", wan},
        {"gguf-lost-axes", Model(wan)
                               .add(weight("patch_embedding", {32, 1, 2, 2}, DType::F32))
                               .add(filled("patch_embedding.bias", DType::F32, {2}))},
        {"gguf-lost-axes", Model(wan).add(filled("head.modulation", DType::F32, {2, 32}))},
        {"gguf-undecoded-tensor", Model(wan).add(filled("head.modulation", DType::BF16, {1, 2, 32}))},
        {"gguf-undecoded-tensor", Model(wan).add(weight("motion_encoder.enc.net_app.convs.1.skip.1", {4, 4, 1, 1}))},
        {"gguf-undecoded-tensor",
         flux_with(filled("double_blocks.0.img_attn.norm.key_norm.scale", DType::Q8_0, {128}))},
        {"gguf-marked-layer", wrapped},
        {"gguf-quantized-edge", flux_with(filled("img_in.weight", DType::Q4_0, {256, 64}))},
        {"gguf-slow-type", flux_with(filled("single_blocks.0.linear2.weight", DType::Iq2S, {256, 256}))},
        {"gguf-ignored-metadata", ltx},
        {"gguf-vision-elsewhere", labelled({{filled("blk.0.attn_k.bias", DType::F32, {2})}}, "qwen2vl")},
    };
}

CheckpointPtr with_shape_of_64_bits(Folder& folder) {
    const std::vector<Tensor> tensors{filled("a.weight", DType::F32, {8})};
    const FileMap map =
        lay_out_gguf(tensors, {{kGgufLabelKey, GgufValue::of_text("sdxl")},
                               {std::string(kGgufShapePrefix) + "a.weight",
                                GgufValue::of_numbers(GgufType::I64, std::vector<std::int64_t>{2, 4})}});
    const Path path = folder.fresh(".gguf");
    write_bytes(path, map.header + tensors[0].read_text());
    return Checkpoint::open(path);
}

TEST_CASE("each rule about GGUF finds its fault, is in the manual, and is mended if it says so") {
    Folder folder;
    std::vector<std::pair<std::string, CheckpointPtr>> files{{"gguf-mistyped-shape", with_shape_of_64_bits(folder)}};
    for (const GgufFault& fault : gguf_faults(folder)) files.emplace_back(fault.rule, fault.model.save(folder));

    std::set<std::string> shown;
    for (const auto& entry : files) {
        const auto& [rule, file] = entry;
        INFO(entry.first, " in ", entry.second->layers().front().name);
        const CheckReport report = check_headers(*file);
        const Finding* found = finding(report, rule);
        REQUIRE(found != nullptr);
        shown.insert(rule);
        if (!found->repairable) continue;

        const auto mended = repaired(folder, file);
        CHECK(finding(check_headers(*mended), rule) == nullptr);
        for (const Layer& layer : file->layers())
            CHECK(values_of(*mended, to_llama_cpp_name(gguf_label_of(*mended), layer.name)) ==
                  values_of(*file, layer.name));
    }

    for (const FileRule& rule : gguf_file_rules()) require_covered(rule.text, shown);
    for (const LayerRule& rule : gguf_layer_rules()) require_covered(rule.text, shown);
}

TEST_CASE("an SDXL of stable-diffusion.cpp keeps the shapes that the loader gives it, once it has a label") {
    Folder folder;
    const auto file = sdxl_with_convolutions().save(folder);
    CHECK(finding(check_headers(*file), "gguf-lost-axes") == nullptr);
    CHECK(layer_of(*repaired(folder, file), "middle_block.1.proj_in").layout.shape == Shape{4, 4});
}

TEST_CASE("a block whose scale is not finite is found, and stops an export") {
    Folder folder;
    const auto file = quantized(folder, "q6_k").poke(part("weight"), 210 + 208, "\x01\x7E").save(folder);
    const CheckReport report = check_data(*file, {});
    CHECK(report.verdict() == Verdict::Fails);
    CHECK_HOLDS(report.findings.front().message, "a block of row 1");
    CHECK_FAILS(converted(folder, file, everything("bf16")), BadValues, kLayer);
}

}  // namespace
}  // namespace ql::test
