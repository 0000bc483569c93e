#include "tests/support/large_models.h"

#include "core/container/safetensors.h"

namespace ql::test {
namespace {

constexpr std::uint64_t kFluxWidth = 3072;

}  // namespace

std::vector<Tensor> full_size_flux() {
    std::vector<Tensor> tensors;
    const auto add_linear = [&](const std::string& name, std::uint64_t rows, std::uint64_t columns = kFluxWidth) {
        tensors.push_back({name + ".weight", DType::BF16, {rows, columns}});
        tensors.push_back({name + ".bias", DType::BF16, {rows}});
    };
    const auto add_norms = [&](const std::string& module) {
        for (const char* name : {".norm.query_norm.scale", ".norm.key_norm.scale"})
            tensors.push_back({module + name, DType::BF16, {128}});
    };

    add_linear("img_in", kFluxWidth, 64);
    add_linear("txt_in", kFluxWidth, 4096);
    for (const auto& [name, columns] : {std::pair{"time_in", 256U}, {"vector_in", 768U}, {"guidance_in", 256U}}) {
        add_linear(fmt::format("{}.in_layer", name), kFluxWidth, columns);
        add_linear(fmt::format("{}.out_layer", name), kFluxWidth);
    }
    for (int block = 0; block < 38; ++block) {
        const std::string stream = fmt::format("double_blocks.{}.{}", block / 2, block % 2 == 0 ? "img" : "txt");
        add_linear(stream + "_mod.lin", 6 * kFluxWidth);
        add_linear(stream + "_attn.qkv", 3 * kFluxWidth);
        add_linear(stream + "_attn.proj", kFluxWidth);
        add_norms(stream + "_attn");
        add_linear(stream + "_mlp.0", 4 * kFluxWidth);
        add_linear(stream + "_mlp.2", kFluxWidth, 4 * kFluxWidth);

        const std::string single = fmt::format("single_blocks.{}", block);
        add_linear(single + ".linear1", 7 * kFluxWidth);
        add_linear(single + ".linear2", kFluxWidth, 5 * kFluxWidth);
        add_linear(single + ".modulation.lin", 3 * kFluxWidth);
        add_norms(single);
    }
    add_linear("final_layer.linear", 64);
    add_linear("final_layer.adaLN_modulation.1", 2 * kFluxWidth);
    return tensors;
}

std::vector<Tensor> full_size_flux_lora() {
    std::vector<Tensor> tensors;
    for (const Tensor& tensor : full_size_flux()) {
        if (tensor.shape.size() != 2 || !has(tensor.name, "_blocks.")) continue;
        const std::string stem = "lora_unet_" + replace_all(tensor.name.substr(0, tensor.name.rfind('.')), ".", "_");
        tensors.push_back({stem + ".alpha", DType::BF16, {}});
        tensors.push_back({stem + ".lora_down.weight", DType::BF16, {16, tensor.shape[1]}});
        tensors.push_back({stem + ".lora_up.weight", DType::BF16, {tensor.shape[0], 16}});
    }
    return tensors;
}

Path write_sparse(const Path& path, const std::vector<Tensor>& tensors) {
    const FileMap layout = lay_out_safetensors(tensors, {});
    write_bytes(path, layout.header);
    std::filesystem::resize_file(path, layout.size);
    return path;
}

}  // namespace ql::test
