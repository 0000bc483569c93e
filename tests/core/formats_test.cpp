#include "core/jobs/measure.h"
#include "tests/support/check.h"

#include <algorithm>

namespace ql::test {
namespace {

const Path& fixtures() {
    static const Path folder = "tests/interop/fixtures";
    return folder;
}

std::vector<const Format*> quantized_formats() {
    std::vector<const Format*> list;
    for (const Format& format : all_formats()) {
        if (!format.dense()) list.push_back(&format);
    }
    return list;
}

TEST_CASE("every format keeps its usual error, its planned size, and its bytes on any thread count") {
    Folder folder;
    // More than one band, and a last one that ends within a tile of scales.
    const auto source = Model{{weight(kLayer, {1184, 2048})}}.save(folder);
    const auto original = values_of(*source);
    for (const Format* format : quantized_formats()) {
        INFO(std::string(format->name));
        const PlanPtr plan = make_plan(source, everything(format->name));
        const ConvertResult result = convert(plan, {folder.fresh()}, {.threads = 1});
        const auto output = Checkpoint::open(result.destination);
        CHECK(output->file_bytes() == plan->file.size);
        CHECK(layer_of(*output).layout.format == format);
        CHECK(layer_of(*output).layout.shape == Shape{1184, 2048});
        CHECK(read_bytes(converted(folder, source, everything(format->name), {.threads = 5})->path()) ==
              read_bytes(result.destination));

        const ErrorSums truth = exact_sums(original, values_of(*output));
        CHECK(truth.rel_l2() > 0.65 * format->usual_error);
        CHECK(truth.rel_l2() < 1.1 * format->usual_error);
        CHECK(result.layers[0].errors.sums.rel_l2() / truth.rel_l2() == doctest::Approx(1).epsilon(1e-4));
        const ErrorSums measured = measure(source, trials_of({&plan, 1}), true, {}).trials.at(0).errors.sums;
        CHECK(measured.rel_l2() / truth.rel_l2() == doctest::Approx(1).epsilon(1e-5));
        CHECK(measured.cosine() == doctest::Approx(truth.cosine()).epsilon(1e-8));
        CHECK(measured.max_abs / truth.max_abs == doctest::Approx(1).epsilon(1e-6));
    }
}

TEST_CASE("zero rows, blocks and tensors decode to zero") {
    Folder folder;
    auto values = gaussian(std::size_t{32} * 512);
    std::fill_n(values.begin(), 512 + 256, 0.0F);
    const auto source =
        Model{{tensor_of("a.weight", {32, 512}, values), filled("b.weight", DType::BF16, {32, 256}, 0)}}.save(folder);
    for (const Format* format : quantized_formats()) {
        for (const ScaleMode mode : {ScaleMode::Standard, ScaleMode::Search}) {
            Selection selection = everything(format->name);
            selection.scales = mode;
            const ConvertResult result = convert(make_plan(source, selection), {folder.fresh()}, {});
            const auto output = Checkpoint::open(result.destination);
            INFO(std::string(format->name));
            CHECK(std::ranges::count(std::span<const float>(values_of(*output, "a")).first(768), 0.0F) == 768);
            CHECK(std::ranges::count(values_of(*output, "b"), 0.0F) == 32 * 256);
            CHECK(result.layers[1].errors.sums.rel_l2() == 0);
            CHECK(result.layers[1].errors.sums.cosine() == 1);
        }
    }
}

TEST_CASE("errors are right for weights whose squares do not fit a float") {
    Folder folder;
    for (const float size : {1e-23F, 1e25F}) {
        auto values = gaussian(std::size_t{8} * 256);
        for (float& value : values) value *= size;
        const auto source = Model{{tensor_of("a.weight", {8, 256}, values)}}.save(folder);
        const ConvertResult result = convert(make_plan(source, everything("int8-convrot")), {folder.fresh()}, {});
        CHECK(result.layers[0].errors.sums.rel_l2() /
                  error_between(values_of(*source, "a"), values_of(*Checkpoint::open(result.destination), "a")) ==
              doctest::Approx(1));
    }
}

TEST_CASE("the search lowers the error of Gaussian weights") {
    Folder folder;
    const auto source = Model{{weight(kLayer, {128, 4096})}}.save(folder);
    const auto error_of = [&](const char* format, ScaleMode mode) {
        Selection selection = everything(format);
        selection.scales = mode;
        return error_between(values_of(*source), values_of(*converted(folder, source, selection)));
    };
    for (const auto& [format, gain] : {std::pair{"w4a4", 0.27},
                                       {"nvfp4", 0.13},
                                       {"int8-convrot", 0.012},
                                       {"w4a8", 0.025},
                                       {"w3a8", 0.015},
                                       {"w5a8", 0.01},
                                       {"w6a8", 0.002},
                                       {"q6_k", 0.008},
                                       {"q5_k", 0.015},
                                       {"q4_k", 0.01},
                                       {"q3_k", 0.002},
                                       {"q2_k", 0.005}}) {
        CHECK_MESSAGE(1 - (error_of(format, ScaleMode::Search) / error_of(format, ScaleMode::Standard)) > gain,
                      std::string(format));
    }
    CHECK(error_of("int8-convrot", ScaleMode::Search) <= error_of("int8-convrot", ScaleMode::MseClip));
}

TEST_CASE("we encode as comfy-kitchen does") {
    Folder folder;
    const auto source = Checkpoint::open(fixtures() / "source.safetensors");
    const auto theirs = Checkpoint::open(fixtures() / "layouts.safetensors");
    for (const Format* format : quantized_formats()) {
        if (format->is_gguf()) continue;
        const std::string name(format->name);
        const auto ours = converted(folder, source, everything(name));
        for (const Tensor* wanted : layer_of(*theirs, name).tensors()) {
            INFO(wanted->name);
            const Tensor* got = ours->find_tensor("source" + wanted->name.substr(name.size()));
            REQUIRE(got != nullptr);
            if (wanted->name.ends_with(suffix_of(Role::Marker))) continue;
            REQUIRE((got->dtype == wanted->dtype && got->shape == wanted->shape));
            const std::string a = got->read_text();
            const std::string b = wanted->read_text();
            std::size_t different = 0;
            for (std::size_t i = 0; i < wanted->count(); ++i) {
                // PyTorch on a CPU divides where its GPU code and ours multiply, and sums in its own order.
                different +=
                    (wanted->dtype == DType::F32 ? std::abs((got->read_float(i) / wanted->read_float(i)) - 1) > 1e-6
                                                 : a[i] != b[i])
                        ? 1
                        : 0;
            }
            CHECK(different <= wanted->count() / 1000);
        }
    }
}

TEST_CASE("we decode as comfy-kitchen and bitsandbytes do") {
    const auto layouts = Checkpoint::open(fixtures() / "layouts.safetensors");
    const auto decoded = Checkpoint::open(fixtures() / "decoded.safetensors");
    REQUIRE(layouts->layers().size() >= 22);
    for (const Layer& layer : layouts->layers()) {
        // The fixture keeps every fifth value.
        const auto all = values_of(*layouts, layer.name);
        std::vector<float> kept;
        for (std::size_t i = 0; i < all.size(); i += 5) kept.push_back(all[i]);
        CHECK_MESSAGE(error_between(values_of(*decoded, layer.name), kept) < 2e-6, layer.name);
    }
}

}  // namespace
}  // namespace ql::test
