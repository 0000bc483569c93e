#include "core/compute/kernels.h"
#include "core/family/adapter.h"
#include "tests/support/check.h"
#include "tests/support/sources.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ql::test {
namespace {

constexpr std::uint64_t kAdaptedRows = 24;
constexpr std::uint64_t kAdaptedColumns = 90;
constexpr const char* kAdaptedStem = "diffusion_model.blocks.0.attn.q";

using Element = std::function<double(std::size_t row, std::size_t column)>;

Element elements_of(const Tensor& matrix) {
    return [values = floats_of(matrix), columns = matrix.count() / matrix.shape[0]](
               std::size_t row, std::size_t column) { return values[(row * columns) + column]; };
}

Element product_of(const Tensor& left, const Tensor& right) {
    return
        [a = elements_of(left), b = elements_of(right), depth = right.shape[0]](std::size_t row, std::size_t column) {
            double sum = 0;
            for (std::size_t i = 0; i < depth; ++i) sum += a(row, i) * b(i, column);
            return sum;
        };
}

Element product_in(const Model& lora) { return product_of(lora.tensors[0], lora.tensors[1]); }

/// Large enough to change a weight by as much as it is.
Tensor factor(const std::string& ending, Shape shape) {
    std::vector<float> values = floats_of(weight(ending, shape, DType::F32));
    for (float& value : values) value *= 10;
    return tensor_of(kAdaptedStem + ending, std::move(shape), values, DType::F32);
}

Tensor alpha_of(float value) { return tensor_of(kAdaptedStem + std::string(".alpha"), {}, {&value, 1}, DType::F32); }

struct MergedFiles {
    Folder folder;
    Model base{{weight(kLayer, {kAdaptedRows, kAdaptedColumns}, DType::F32)}};
    Element before = elements_of(base.tensors[0]);
    Tensor up = factor(".lora_up.weight", {kAdaptedRows, 4});
    Tensor down = factor(".lora_down.weight", {4, kAdaptedColumns});

    AdapterChoice saved(const Model& adapter, double strength = 1) { return {adapter.save(folder)->path(), strength}; }

    CheckpointPtr merged(const Model& model, std::vector<AdapterChoice> adapters) {
        return Source{.path = model.save(folder)->path(), .adapters = std::move(adapters)}.open();
    }

    std::string warnings_for(const Model& adapter) { return join(merged(base, {saved(adapter)})->warnings(), "\n"); }

    /// The relative L2 of the written layer against those values.
    double miss(const CheckpointPtr& model, const Element& wanted, const std::string& name = kLayer) {
        const std::vector<float> got = values_of(*converted(folder, model, everything("fp32")), name);
        const std::size_t columns = layer_of(*model, name).layout.columns;
        std::vector<float> expected;
        for (std::size_t i = 0; i < got.size(); ++i)
            expected.push_back(static_cast<float>(wanted(i / columns, i % columns)));
        return error_between(expected, got);
    }

    void check_change(const Model& adapter, const Element& change) {
        const auto wanted = [&](std::size_t row, std::size_t column) {
            return before(row, column) - (0.5 * change(row, column));
        };
        CHECK(miss(merged(base, {saved(adapter, -0.5)}), wanted) < 1e-6);
    }
};

TEST_CASE("every instruction set multiplies to the scalar code's bytes") {
    for (const std::size_t rows : {1, 3, 4, 9}) {
        for (const std::size_t columns : {1, 15, 64, 100, 200}) {
            constexpr std::size_t kDepth = 33;
            const std::vector<float> left = gaussian(rows * kDepth, 1);
            const std::vector<float> panels = gaussian(kDepth * 4 * kPanelColumns, 2);
            const auto sums_by = [&](const cpu::Kernels& kernels) {
                std::vector<float> sums = gaussian(rows * columns, 3);
                kernels.add_product({left.data(), panels.data(), rows, kDepth, columns}, sums.data());
                return sums;
            };
            CHECK(sums_by(cpu::scalar_kernels()) != gaussian(rows * columns, 3));
            for (const cpu::Kernels& kernels : cpu::vector_kernels())
                CHECK(sums_by(kernels) == sums_by(cpu::scalar_kernels()));
        }
    }
}

TEST_CASE_FIXTURE(MergedFiles, "each kind of adapter adds what its formula says") {
    const Element product = product_of(up, down);
    check_change({{up, down}}, product);
    check_change({{up, down, alpha_of(2)}}, [&](std::size_t r, std::size_t c) { return product(r, c) * 2 / 4; });
    const Tensor difference = factor(".diff", {kAdaptedRows, kAdaptedColumns});
    check_change({{difference}}, elements_of(difference));

    const Model loha{{factor(".hada_w1_a", up.shape), factor(".hada_w1_b", down.shape), factor(".hada_w2_a", up.shape),
                      factor(".hada_w2_b", down.shape), alpha_of(8)}};
    const Element first = product_in(loha);
    const Element second = product_of(loha.tensors[2], loha.tensors[3]);
    check_change(loha, [&](std::size_t r, std::size_t c) { return first(r, c) * second(r, c) * 8 / 4; });

    const Model lokr{
        {factor(".lokr_w2_a", {6, 2}), factor(".lokr_w2_b", {2, 10}), factor(".lokr_w1", {4, 9}), alpha_of(1)}};
    const Element outer = elements_of(lokr.tensors[2]);
    const Element inner = product_in(lokr);
    check_change(lokr, [&](std::size_t r, std::size_t c) { return outer(r / 6, c / 10) * inner(r % 6, c % 10) / 2; });
}

TEST_CASE_FIXTURE(MergedFiles, "a DoRA divides by the lengths that ComfyUI takes") {
    const Element product = product_of(up, down);
    const auto sum = [&](std::size_t r, std::size_t c) { return before(r, c) + product(r, c); };
    const auto length = [](std::size_t count, const auto& element) {
        double squares = 0;
        for (std::size_t i = 0; i < count; ++i) squares += element(i) * element(i);
        return std::sqrt(squares) + std::numeric_limits<float>::epsilon();
    };

    const Tensor by_row = factor(".dora_scale", {kAdaptedRows, 1});
    check_change({{up, down, by_row}}, [&, scales = floats_of(by_row)](std::size_t r, std::size_t c) {
        return (sum(r, c) * scales[r] / length(kAdaptedColumns, [&](std::size_t i) { return before(r, i); })) -
               before(r, c);
    });
    const Tensor by_column = factor(".dora_scale", {1, kAdaptedColumns});
    check_change({{up, down, by_column}}, [&, scales = floats_of(by_column)](std::size_t r, std::size_t c) {
        return (sum(r, c) * scales[c] / length(kAdaptedRows, [&](std::size_t i) { return sum(i, c); })) - before(r, c);
    });
}

TEST_CASE_FIXTURE(MergedFiles, "adapters apply in their order") {
    const Tensor replacement = factor(".set_weight", {kAdaptedRows, kAdaptedColumns});
    const Element replaced = elements_of(replacement);
    const Element product = product_of(up, down);
    const AdapterChoice lora = saved({{up, down}});
    const AdapterChoice setter = saved({{replacement}});
    CHECK(miss(merged(base, {lora, setter}), replaced) == 0);
    CHECK(miss(merged(base, {setter, lora}),
               [&](std::size_t r, std::size_t c) { return replaced(r, c) + product(r, c); }) < 1e-6);
}

TEST_CASE_FIXTURE(MergedFiles, "a merge is rounded once, in kept layers too, and alike on any number of threads") {
    const CheckpointPtr model =
        merged(small_flux(),
               {saved(lora_for("lora_unet_double_blocks_0_img_attn_proj", 256, 256)),
                saved(lora_for("lora_unet_img_in", 256, 64)), saved(lora_for("lora_unet_img_in", 256, 64), 0.3)});
    const CheckpointPtr exact = converted(folder, model, everything("fp32"));
    const CheckpointPtr direct = converted(folder, model, {}, {.threads = 1});
    const std::string quantized_layer = "double_blocks.0.img_attn.proj";
    CHECK(values_of(*direct, quantized_layer) == values_of(*converted(folder, exact, {}), quantized_layer));
    CHECK(layer_of(*direct, "img_in").layout.name == "bf16");
    CHECK(values_of(*direct, "img_in") == values_of(*converted(folder, exact, everything("bf16")), "img_in"));
    CHECK(contents_of(*direct) == contents_of(*converted(folder, model, {}, {.threads = 3})));

    const auto both = [unmerged = elements_of(small_flux().at("img_in.weight")),
                       product = product_in(lora_for("lora_unet_img_in", 256, 64))](std::size_t r, std::size_t c) {
        return unmerged(r, c) + (1.3 * product(r, c));
    };
    CHECK(miss(model, both, "img_in") < 1e-6);

    const double change = error_between(values_of(*small_flux().save(folder), "img_in"), values_of(*exact, "img_in"));
    CHECK(layer_of(*model, "img_in").origin.adapter_change == doctest::Approx(change).epsilon(0.01));
    CHECK(layer_of(*model, "txt_in").origin.unmerged == nullptr);
}

TEST_CASE_FIXTURE(MergedFiles, "each spelling of a key reaches its rows of a fused layer, under either names") {
    const std::string fused = "double_blocks.0.img_attn.qkv";
    const Path diffusers = small_diffusers_flux().save(folder)->path();
    const Element unmerged =
        elements_of(*layer_of(*Source{.path = diffusers, .names = Naming::ComfyUi}.open(), fused).stored.weight);
    for (const char* stem : {"transformer.transformer_blocks.0.attn.to_k", "lycoris_transformer_blocks_0_attn_to_k",
                             "lora_transformer_transformer_blocks_0_attn_to_k", "transformer_blocks.0.attn.to_k"}) {
        const Model lora = lora_for(stem, 256, 256);
        const Element product = product_in(lora);
        const auto wanted = [&](std::size_t r, std::size_t c) {
            return unmerged(r, c) + (r / 256 == 1 ? product(r - 256, c) : 0);
        };
        CHECK(miss(Source{.path = diffusers, .names = Naming::ComfyUi, .adapters = {saved(lora)}}.open(), wanted,
                   fused) < 1e-6);
    }

    for (const std::uint64_t wrong_rows : {128, 512}) {
        const AdapterChoice lora = saved(lora_for("transformer.transformer_blocks.0.attn.to_k", wrong_rows, 256));
        CHECK_FAILS((Source{.path = diffusers, .names = Naming::ComfyUi, .adapters = {lora}}.open()), Refused,
                    "made for this model");
    }

    const Model kohya = lora_for("lora_unet_double_blocks_0_img_attn_qkv", 768, 256);
    const Element product = product_in(kohya);
    const auto last_third = [&](std::size_t r, std::size_t c) { return unmerged(r + 512, c) + product(r + 512, c); };
    CHECK(miss(Source{.path = diffusers, .adapters = {saved(kohya)}}.open(), last_third,
               "transformer_blocks.0.attn.to_v") < 1e-6);
}

TEST_CASE_FIXTURE(MergedFiles, "text encoders have a strength of their own") {
    const std::string name = "text_encoders.clip_l.transformer.text_model.encoder.layers.0.mlp.fc1";
    const Element unmerged = elements_of(small_all_in_one().at(name + ".weight"));
    Model lora = lora_for("lora_te1_text_model_encoder_layers_0_mlp_fc1", 32, 16);
    const Element product = product_in(lora);
    for (const Tensor& tensor : lora_for("lora_unet_img_in", 256, 64).tensors) lora.add(tensor);

    AdapterChoice choice = saved(lora);
    choice.encoder_strength = 3;
    const auto wanted = [&](std::size_t r, std::size_t c) { return unmerged(r, c) + (3 * product(r, c)); };
    CHECK(miss(merged(small_all_in_one(), {choice}), wanted, name) < 1e-6);
    Model stranger = lora_for("lora_te1_text_model_encoder_layers_0_mlp_fc1", 32, 16);
    for (const Tensor& tensor : lora_for("lora_unet_input_blocks_4_1_proj_in", 8, 8).tensors) stranger.add(tensor);
    CHECK_FAILS(merged(small_all_in_one(), {saved(stranger)}), Refused, "does not fit");
    CHECK_HOLDS(join(merged(small_flux(), {choice})->warnings(), "\n"), "merge it into that one too");
}

TEST_CASE_FIXTURE(MergedFiles, "the projection of OpenCLIP is stored transposed, and is changed so") {
    Tensor projection = weight("projection", {16, 16}, DType::F32);
    projection.name = "conditioner.embedders.1.model.text_projection";
    const Model lora = lora_for("lora_te2_text_projection", 16, 16);
    const auto wanted = [unmerged = elements_of(projection), product = product_in(lora)](std::size_t r, std::size_t c) {
        return unmerged(r, c) + product(c, r);
    };
    const Model model = small_flux().prefix("model.diffusion_model.").add(projection);
    CHECK(miss(merged(model, {saved(lora)}), wanted, projection.name) < 1e-6);
}

TEST_CASE_FIXTURE(MergedFiles, "an adapter that cannot be merged rightly is refused by name") {
    const auto merge = [&](const Model& adapter) {
        converted(folder, merged(base, {saved(adapter)}), everything("fp32"));
    };
    CHECK_FAILS(merge({{factor(".oft_blocks", {4, 6, 6})}}), Unsupported, "OFT");
    CHECK_FAILS(merge({{up}}), InvalidFile, "is broken");
    CHECK_FAILS(merge(lora_for(kAdaptedStem, kAdaptedRows, 64)), Refused, "made for this model");
    CHECK_FAILS(merge(lora_for("lora_unet_blocks_9_ffn_0", 8, 8)), Refused, "does not fit");
    CHECK_FAILS(merge(small_flux()), Refused, "is not a LoRA");
    CHECK_FAILS(merge(Model{{up, down}}.poke(up.name, 0, std::string_view("\0\0\xC0\x7F", 4))), BadValues, up.name);

    const AdapterChoice cut = saved({{up, down}});
    std::filesystem::resize_file(cut.path, std::filesystem::file_size(cut.path) - 8);
    CHECK_FAILS(merged(base, {cut}), InvalidFile, to_text(cut.path));
}

TEST_CASE_FIXTURE(MergedFiles, "what ComfyUI leaves out is left out with a warning") {
    CHECK(warnings_for({{up, down}}).empty());
    CHECK_HOLDS(
        warnings_for({{up, down}, {{"lora_adapter_metadata", R"({"transformer.r": 4, "transformer.lora_alpha": 8})"}}}),
        "the strength 2 here gives");
    CHECK_HOLDS(warnings_for(lora_for("diffusion_model.absent", 8, 8).add(up).add(down)),
                "left out: diffusion_model.absent");
}

TEST_CASE_FIXTURE(MergedFiles, "an adapter that rounding to four bits would erase is refused") {
    const Model coarse = quantized(folder, "nvfp4", {64, 256});
    const CheckpointPtr model = merged(coarse, {saved(lora_for(kAdaptedStem, 64, 256), 0.25)});
    Selection again = everything("nvfp4");
    again.requantize = true;
    CHECK_FAILS(converted(folder, model, again), Refused, "of the adapter survives");
    CHECK_FALSE(has(join(make_plan(model, everything("bf16"))->warnings, "\n"), "survives"));
}

TEST_CASE_FIXTURE(MergedFiles, "an adapter is never replaced by the output") {
    const AdapterChoice lora = saved({{up, down}});
    const std::string bytes = read_bytes(lora.path);
    CHECK_FAILS(convert(make_plan(merged(base, {lora}), everything("bf16")), {lora.path, true}, {}), Refused, "source");
    CHECK(read_bytes(lora.path) == bytes);
}

TEST_CASE_FIXTURE(MergedFiles, "the families that an adapter fits are found under the names of diffusers too") {
    const CheckpointPtr lora = lora_for("transformer.single_transformer_blocks.0.proj_mlp", 8, 8).save(folder);
    const AdapterFacts facts = describe_adapter(*lora, detect_family(*lora)).value_or(AdapterFacts());
    CHECK(std::ranges::count(facts.fits, "flux", &Family::name) == 1);
    CHECK(std::ranges::count(facts.fits, "wan", &Family::name) == 0);
}

TEST_CASE("an adapter's strengths are read as people type them") {
    CHECK(AdapterChoice::parse("a.safetensors") == AdapterChoice{"a.safetensors"});
    CHECK(AdapterChoice::parse("C:\\a.safetensors:0,8") == AdapterChoice{"C:\\a.safetensors", 0.8});
    CHECK(AdapterChoice::parse("a:-.5:0") == AdapterChoice{"a", -0.5, 0});
    CHECK(AdapterChoice::parse("a:80%") == AdapterChoice{"a", 0.8});
    CHECK(AdapterChoice::parse(AdapterChoice{"epoch:2", 0.7}.text()) == AdapterChoice{"epoch:2", 0.7, 0.7});
    CHECK_FAILS(AdapterChoice::parse("a:1e9"), Usage, "out of range");
}

}  // namespace
}  // namespace ql::test
