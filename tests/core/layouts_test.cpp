// The dialects of other writers that need no library to make.

#include "tests/support/check.h"

namespace ql::test {
namespace {

/// Every code means 1, so each decoded weight is its scale.
Model ones(DType dtype, const Shape& shape, std::string_view scale_name, const Shape& grid,
           DType scale_dtype = DType::F32) {
    std::vector<float> scales(element_count(grid));
    for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = static_cast<float>(i + 2);
    const std::map<DType, char> one{{DType::I8, 1}, {DType::F8E4M3, 0x38}, {DType::U8, 0x38}, {DType::F8E5M2, 0x3C}};
    return {
        {filled(part("weight"), dtype, shape, one.at(dtype)), tensor_of(part(scale_name), grid, scales, scale_dtype)}};
}

TEST_CASE("each grid of scales reaches the right weights") {
    struct Case {
        DType dtype;
        Shape shape;
        std::string scale;
        Shape grid;
        std::string marker;
        std::string format;
        std::uint64_t tile_rows;
        std::uint64_t tile_columns;
    };
    const std::vector<Case> cases{
        {DType::I8, {8, 8}, "weight_scale", {}, R"({"format": "int8_tensorwise"})", "int8-rowwise", 8, 8},
        {DType::I8, {8, 8}, "weight_scale", {8}, R"({"format": "int8_rowwise"})", "int8-rowwise", 1, 8},
        {DType::I8, {8, 8}, "weight_scale", {8, 1}, R"({"per_row": true})", "int8-rowwise", 1, 8},
        {DType::I8, {8, 8}, "weight_scale", {8, 1}, "", "int8-rowwise", 1, 8},
        {DType::I8,
         {8, 12},
         "weight_scale",
         {2, 3},
         R"({"format": "int8_blockwise", "params": {"group_size": 4}})",
         "int8-blockwise",
         4,
         4},
        {DType::I8, {8, 12}, "weight_scale", {8, 3}, R"({"format": "int8"})", "int8-blockwise", 1, 4},
        {DType::F8E4M3, {8, 8}, "weight_scale", {1}, R"({"format": "float8_e4m3fn"})", "fp8", 8, 8},
        {DType::U8, {8, 8}, "weight_scale", {}, R"({"format": "float8_e4m3fn"})", "fp8", 8, 8},
        {DType::F8E5M2, {8, 8}, "scale_weight", {}, "", "fp8-e5m2", 8, 8},
        {DType::F8E4M3,
         {8, 8},
         "weight_scale",
         {8},
         R"({"format": "float8_e4m3fn_blockwise", "group_size": 64})",
         "fp8-rowwise",
         1,
         8},
        {DType::F8E4M3, {8, 12}, "scale_weight", {8, 3, 1}, "", "fp8-blockwise", 1, 4},
        {DType::F8E4M3, {130, 300}, "weight_scale_inv", {2, 3}, "", "fp8-blockwise", 128, 128},
    };
    Folder folder;
    for (const Case& test : cases) {
        for (const DType scale_dtype : {DType::F32, DType::BF16, DType::F16}) {
            Model model = ones(test.dtype, test.shape, test.scale, test.grid, scale_dtype);
            if (!test.marker.empty()) model.set_marker(kLayer, test.marker);
            const auto file = model.save(folder);
            std::vector<float> wanted;
            for (std::uint64_t i = 0; i < element_count(test.shape); ++i) {
                const std::uint64_t tile =
                    (i / test.shape[1] / test.tile_rows * divide_up(test.shape[1], test.tile_columns)) +
                    (i % test.shape[1] / test.tile_columns);
                wanted.push_back(static_cast<float>(tile + 2));
            }
            INFO(test.marker, " ", shape_text(test.grid));
            CHECK(layer_of(*file).layout.name == test.format);
            CHECK(values_of(*file) == wanted);
            CHECK(file->layers().size() == 1);
        }
    }
}

TEST_CASE("a marker is found in a tensor, in params, and in the header under any model prefix") {
    Folder folder;
    const Model sound = quantized(folder, "int8-convrot");
    const auto wanted = values_of(*sound.save(folder));
    CHECK(values_of(*Model(sound)
                         .set_marker(kLayer, R"({"format": "int8_tensorwise", "params": {"convrot": 1}})")
                         .save(folder)) == wanted);
    CHECK(values_of(*Model(sound).set_marker(kLayer, R"({"convrot": true, "per_row": true})").save(folder)) == wanted);
    for (const std::string prefix : {"", "model.diffusion_model."}) {
        Model model = Model(sound).remove(part("comfy_quant"));
        model.metadata[kMarkerHeaderKey] =
            fmt::format(R"({{"layers": {{"{}{}": {}}}}})", prefix, kLayer, kRotatedMarker);
        CHECK(values_of(*model.save(folder)) == wanted);
        CHECK(values_of(*model.prefix("model.diffusion_model.").save(folder),
                        std::string("model.diffusion_model.") + kLayer) == wanted);
    }
}

TEST_CASE("what cannot be known is listed and never decoded") {
    Folder folder;
    const auto decode = [&](const Model& model) { converted(folder, model.save(folder), everything("bf16")); };
    CHECK_FAILS(decode(quantized(folder, "int8-convrot").set_marker(kLayer, R"({"format": "int9_future"})")),
                Unsupported, "int9_future");
    CHECK_OFFERS(decode(quantized(folder, "w4a4").remove(part("comfy_quant"))), Unsupported, RepairAssuming);
    CHECK_OFFERS(decode(quantized(folder, "w4a8").remove(part("comfy_quant"))), Unsupported, RepairAssuming);
    CHECK_OFFERS(decode(quantized(folder, "nvfp4", {128, 64}).remove(part("comfy_quant"))), Unsupported,
                 RepairAssuming);
    CHECK_FAILS(decode(quantized(folder, "int8-convrot").set_marker(kLayer, std::string(72, '\0'))), Unsupported,
                "zero bytes");
    // Beside marked layers, an unmarked one has lost its marker and may well be rotated.
    Model mixed = quantized(folder, "int8-convrot").remove(part("comfy_quant"));
    Model marked = quantized(folder, "int8-convrot");
    for (const Tensor& tensor : marked.prefix("other.").tensors) mixed.add(tensor);
    CHECK_OFFERS(decode(mixed), Unsupported, RepairAssuming);

    const auto early = quantized(folder, "int8-rowwise").remove(part("comfy_quant")).save(folder);
    CHECK_HOLDS(join(make_plan(early, everything("bf16"))->warnings, "\n"), "read as unrotated");
}

TEST_CASE("padded nvfp4 is cropped, and pre_quant_scale multiplies its columns") {
    Folder folder;
    Model model = quantized(folder, "nvfp4", {16, 32});
    const auto whole = values_of(*model.save(folder));
    const auto factors = gaussian(20);
    const auto file = model.add(float_tensor(part("pre_quant_scale"), {20}, factors))
                          .add(filled(part("bias"), DType::BF16, {10}))
                          .save(folder);
    REQUIRE(layer_of(*file).layout.shape == Shape{10, 20});
    CHECK(values_of(*file)[(9 * 20) + 19] == whole[(9 * 32) + 19] * factors[19]);
}

TEST_CASE("a parameter that only looks like a companion stays a tensor of its own") {
    Folder folder;
    const auto source =
        Model{{weight(kLayer, {4, 16}), filled(part("proj_up"), DType::F32, {3}), filled(kLayer, DType::F32, {2})}}
            .save(folder);
    CHECK(source->layers().size() == 3);
    CHECK(converted(folder, source, everything("bf16"))->tensors().size() == 3);
}

}  // namespace
}  // namespace ql::test
