#include "core/checkpoint/folding.h"

#include "tests/support/check.h"

namespace ql::test {
namespace {

/// The layer that the first of these tensors folds into, or empty.
std::string host_among(const std::vector<std::string>& names) {
    Model model;
    for (const std::string& name : names) {
        const bool is_vector = has(name, "norm") || has(name, "ln_") || has(name, "bias");
        const std::uint64_t rows = has(name, "qkv") || has(name, "up") ? 24 : 8;
        model.add(filled(name, DType::BF16, is_vector ? Shape{8} : Shape{rows, 8}));
    }
    const Checkpoint file("model", model.tensors, {});
    const auto host = hosts_of(file)[file.index_of(*file.find_layer(names.front()))];
    return host ? file.layers()[*host].name : "";
}

TEST_CASE("biases and norms fold into the layer that they belong to") {
    CHECK(host_among({"in.bias", "in.weight"}) == "in");
    CHECK(host_among({"b.0.attn.norm.key_norm.scale", "b.0.attn.proj.weight", "b.0.attn.qkv.weight"}) ==
          "b.0.attn.qkv");
    CHECK(host_among({"b.0.attn.q_norm.weight", "b.0.attn.k_proj.weight", "b.0.attn.q_proj.weight"}) ==
          "b.0.attn.q_proj");
    CHECK(host_among({"b.0.input_layernorm.weight", "b.0.mlp.up.weight", "b.0.self_attn.q.weight"}) ==
          "b.0.self_attn.q");
    CHECK(host_among({"b.0.post_attention_layernorm.weight", "b.0.mlp.down.weight", "b.0.mlp.up.weight",
                      "b.0.self_attn.qkv.weight"}) == "b.0.mlp.up");
    CHECK(host_among({"h.0.ln_2.bias", "h.0.ln_2.weight", "h.0.attn.qkv.weight", "h.0.mlp.fc.weight"}) == "h.0.mlp.fc");
}

TEST_CASE("what belongs to no layer keeps its own row") {
    CHECK(host_among({"final_norm.weight", "out.weight"}).empty());
    CHECK(host_among({"b.1.norm.weight", "b.0.mlp.weight"}).empty());
    CHECK(host_among({"lost.bias", "other.weight"}).empty());
    CHECK(host_among({"final_norm.bias", "final_norm.weight"}) == "final_norm");
}

}  // namespace
}  // namespace ql::test
