#include "tests/support/sources.h"

#include "core/os/system.h"

#include <algorithm>

namespace ql::test {

Model lora_for(const std::string& stem, std::uint64_t rows, std::uint64_t columns, std::uint64_t rank) {
    return {{weight(stem + ".lora_up", {rows, rank}, DType::F32),
             weight(stem + ".lora_down", {rank, columns}, DType::F32)}};
}

Model small_diffusers_flux() {
    constexpr std::uint64_t kWidth = 256;
    Model model;
    const auto linears = [&](const std::string& start, std::initializer_list<const char*> names) {
        for (const char* name : names)
            model.add(weight(start + name, {kWidth, kWidth}))
                .add(filled(start + name + ".bias", DType::BF16, {kWidth}));
    };
    const auto norms = [&](const std::string& start, std::initializer_list<const char*> names) {
        for (const char* name : names) model.add(weight(start + name, {128}));
    };

    model.add(weight("x_embedder", {kWidth, 64})).add(filled("x_embedder.bias", DType::BF16, {kWidth}));
    model.add(weight("proj_out", {64, kWidth})).add(filled("proj_out.bias", DType::BF16, {64}));
    linears("", {"context_embedder", "norm_out.linear"});
    for (const std::string input : {"timestep", "text"})
        linears("time_text_embed." + input + "_embedder.", {"linear_1", "linear_2"});
    linears("transformer_blocks.0.", {"norm1.linear", "norm1_context.linear", "ff.net.0.proj", "ff.net.2",
                                      "ff_context.net.0.proj", "ff_context.net.2"});
    linears("transformer_blocks.0.attn.",
            {"to_q", "to_k", "to_v", "to_out.0", "add_q_proj", "add_k_proj", "add_v_proj", "to_add_out"});
    norms("transformer_blocks.0.attn.", {"norm_q", "norm_k", "norm_added_q", "norm_added_k"});
    linears("single_transformer_blocks.0.",
            {"attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp", "proj_out", "norm.linear"});
    norms("single_transformer_blocks.0.attn.", {"norm_q", "norm_k"});
    return model;
}

Model small_all_in_one() {
    return small_flux()
        .prefix("model.diffusion_model.")
        .add(weight("vae.decoder.conv_in", {4, 4, 3, 3}))
        .add(weight("text_encoders.clip_l.transformer.text_model.encoder.layers.0.mlp.fc1", {32, 16}))
        .add(weight("text_encoders.t5xxl.transformer.encoder.block.0.layer.0.SelfAttention.q", {16, 16}));
}

std::vector<float> floats_of(const Tensor& tensor) {
    std::vector<float> values(tensor.count());
    tensor.read_floats(0, values);
    return values;
}

std::string contents_of(const Checkpoint& checkpoint) {
    std::vector<std::string> lines;
    for (const Tensor& tensor : checkpoint.tensors()) {
        lines.push_back(fmt::format("{} {} {} {}", tensor.name, info(tensor.dtype).name, shape_text(tensor.shape),
                                    os::sha256_of(tensor.read_text()).substr(0, 16)));
    }
    std::ranges::sort(lines);
    return join(lines, "\n");
}

}  // namespace ql::test
