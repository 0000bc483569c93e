#include "core/jobs/demo.h"

#include "core/compute/kernels.h"
#include "core/container/output_file.h"
#include "core/runtime/task_list.h"

namespace ql {
namespace {

/// SplitMix64's mixer: any weight follows from its index alone, in any thread.
std::uint64_t scrambled(std::uint64_t value) {
    value = (value + 1) * 0x9E3779B97F4A7C15ULL;
    value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9ULL;
    value = (value ^ (value >> 27U)) * 0x94D049BB133111EBULL;
    return value ^ (value >> 31U);
}

/// A sum of eight uniform bytes is close to Gaussian, and needs no library function that could vary.
float bell(std::uint64_t index) {
    const std::uint64_t bits = scrambled(index);
    const std::uint64_t pairs = (bits & 0x00FF00FF00FF00FFULL) + ((bits >> 8U) & 0x00FF00FF00FF00FFULL);
    const auto sum = static_cast<float>((pairs * 0x0001000100010001ULL) >> 48U);
    const float dither = static_cast<float>((bits * 0x2545F4914F6CDD1DULL) >> 48U) / 65536;
    return (sum + dither - 1020.5F) / 209;
}

bool is_synthetic(const Path& path, const Metadata& metadata) {
    try {
        return read_header(InputFile(path)).metadata == metadata;
    } catch (const Error&) {
        return false;
    }
}

}  // namespace

void write_synthetic(const Path& path, std::span<const SyntheticTensor> specs, const Metadata& metadata,
                     const JobContext& context) {
    std::vector<Tensor> tensors;
    for (const SyntheticTensor& spec : specs) tensors.push_back({spec.name, DType::BF16, spec.shape});
    const FileMap layout = lay_out(tensors, metadata);
    OutputFile output({path, !metadata.empty() && is_synthetic(path, metadata)}, layout.size);
    TaskList tasks(context, "Generating");
    for (std::size_t t = 0; t < specs.size(); ++t) {
        const std::uint64_t columns = specs[t].shape.back();
        for (const RowRange band : bands_of(tensors[t].count() / columns, columns)) {
            tasks.add(specs[t].name, 2 * band.count * columns, [&, t, band, columns](Workspace& space) {
                const std::uint64_t seed = scrambled(t);
                const float offset = specs[t].shape.size() == 1 ? 1 : 0;
                std::vector<float> deviation(columns);
                for (std::uint64_t c = 0; c < columns; ++c)
                    deviation[c] = scrambled(~seed + c) % 128 == 0 ? 0.02F * specs[t].outliers : 0.02F;
                for (const RowRange run : space.runs_of(band, columns)) {
                    const auto values = space.first_values.floats(run.count * columns);
                    for (std::size_t r = 0; r < run.count; ++r) {
                        for (std::size_t c = 0; c < columns; ++c)
                            values[(r * columns) + c] =
                                offset + (deviation[c] * bell(seed + ((run.first + r) * columns) + c));
                    }
                    space.bytes.resize(2 * values.size());
                    cpu::best_kernels().narrow(values, Codec::Bf16, space.bytes.data());
                    output.file().write(layout.offsets[t] + (2 * run.first * columns), space.bytes);
                }
            });
        }
    }
    tasks.run();
    output.file().write(0, bytes_of(layout.header));
    output.commit();
}

Path write_demo(const Path& folder, const JobContext& context) {
    std::vector<SyntheticTensor> tensors{{"shared_block_modulation.weight", {1536, 512}},
                                         {"text_embedder.proj.weight", {512, 768}},
                                         {"final_linear_video.weight", {64, 512}}};
    for (int block = 0; block < 8; ++block) {
        // Outliers grow with depth and are worst before the down projection, as in real transformers.
        const auto outliers = static_cast<float>(4 + (2 * block));
        const auto name = [&](std::string_view role) { return fmt::format("layers.{}.{}.weight", block, role); };
        tensors.insert(tensors.end(), {{name("norm"), {512}},
                                       {name("proj.qkv"), {1536, 512}, outliers},
                                       {name("proj.o"), {512, 512}, 2},
                                       {name("proj.ffn_up_gate"), {2048, 512}, outliers},
                                       {name("proj.ffn_down"), {512, 1024}, 3 * outliers}});
    }
    Path path = folder / "demo_bf16.safetensors";
    write_synthetic(path, tensors,
                    {{"description", "Quantlens demo: random weights with outlier columns, not a real model"}},
                    context);
    return path;
}

Path write_benchmark_model(const Path& folder, unsigned blocks, const JobContext& context) {
    std::vector<SyntheticTensor> tensors;
    for (unsigned block = 0; block < blocks; ++block) {
        const auto name = [&](std::string_view role) { return fmt::format("layers.{}.proj.{}.weight", block, role); };
        tensors.insert(tensors.end(), {{name("qkv"), {12288, 4096}, 6},
                                       {name("o"), {4096, 4096}, 6},
                                       {name("ffn_up_gate"), {24576, 4096}, 6},
                                       {name("ffn_down"), {4096, 12288}, 6}});
    }
    Path path = folder / "benchmark_bf16.safetensors";
    write_synthetic(path, tensors, {{"description", "Quantlens benchmark: random weights, not a real model"}}, context);
    return path;
}

}  // namespace ql
