#include "core/base/units.h"
#include "core/jobs/demo.h"
#include "core/report/advice_report.h"
#include "core/report/card_words.h"
#include "core/request/prepare.h"
#include "tests/support/check.h"
#include "tests/support/large_models.h"
#include "tests/support/sources.h"

#include <algorithm>

namespace ql::test {
namespace {

Machine machine_with(std::string_view card, std::string_view comfyui = "") {
    return {card_named(card), comfyui_version_meant_by(comfyui)};
}

const AdviceOption& option_named(const Advice& advice, const std::string& name) {
    const auto found = std::ranges::find(advice.options, name, &AdviceOption::name);
    if (found == advice.options.end()) fail(ErrorCode::Usage, "there is no option {}", name);
    return *found;
}

std::string recommended_in(const Advice& advice) { return advice.options.at(advice.recommended.value()).name(); }

Advice advice_for(const CheckpointPtr& model, const Machine& machine) {
    const Survey surveyed = survey(model, {});
    return advise(surveyed, ErrorEstimates(surveyed, {}), machine);
}

TEST_CASE("cards are found as people type them and as drivers name them") {
    const std::vector<std::pair<const char*, const char*>> cases{
        {"rtx4090", "RTX 4090 with 24 GB"},
        {" 3060 ", "RTX 3060 with 12 GB"},
        {"GeForce RTX 3060 Ti", "RTX 3060 Ti with 8 GB"},
        {"4060ti 16GB", "RTX 4060 Ti with 16 GB"},
        {"NVIDIA GeForce RTX 4070 Laptop GPU", "RTX 4070 Laptop with 8 GB"},
        {"NVIDIA A100-SXM4-80GB", "A100 with 80 GB"},
        {"NVIDIA H100 80GB HBM3", "H100 with 80 GB"},
        {"NVIDIA A10G", "A10 with 24 GB"},
        {"Tesla T4", "T4 with 16 GB"},
        {"AMD Radeon RX 7900 XTX", "RX 7900 XTX with 24 GB"},
        {"4060ti16gb", "RTX 4060 Ti with 16 GB"},
        {"5060ti 16", "RTX 5060 Ti with 16 GB"},
        {"rtx306012gb", "RTX 3060 with 12 GB"},
        {"3050 Ti", "RTX 3050 Ti with 4 GB"},
        {"4090m", "RTX 4090 Laptop with 16 GB"},
        {"4070tis", "RTX 4070 Ti Super with 16 GB"},
        {"ASUS TUF RTX 4070 OC 12GB", "RTX 4070 with 12 GB"},
        {"MacBook Pro M2 16GB", "Apple M2 with 16 GB"},
        {"m2 max", "Apple M2 Max with 32 GB"}};
    for (const auto& [typed, meant] : cases) CHECK(card_text(card_named(typed)) == std::string(meant));
    for (const GraphicsCard& card : known_cards()) CHECK_MESSAGE((find_card(card.name) == card), card.name);
    for (const char* unknown : {"", "RTX", "RTX A1000", "RTX 30600", "3050 Super", "CPU (AVX2)"})
        CHECK_OFFERS(card_named(unknown), Usage, ShowCards);

    const std::vector<Device> devices{cpu_device(),
                                      {.id = "cuda:0", .name = "NVIDIA GeForce GTX 1080", .memory = 8'500'000'000},
                                      {.id = "cuda:1", .name = "NVIDIA GeForce RTX 4060 Ti", .memory = 16'720'000'000}};
    CHECK(card_text(detect_card(devices).value()) == "RTX 4060 Ti with 16 GB");
    CHECK_FALSE(detect_card(std::span(devices).first(1)).has_value());
}

TEST_CASE("memory and versions are read as they are typed") {
    for (const char* typed : {"12", "12GB", "12 gb", "12,0", "12000MB"})
        CHECK(parse_large_size(typed) == 12 * kGigabyte);
    CHECK_FAILS(parse_large_size("12288"), Usage, "give it a unit");
    for (const char* typed : {"0.33", "v0.33.0", " ComfyUI 0.33 "})
        CHECK(ComfyVersion::parse(typed).text() == "0.33.0");
    CHECK(ComfyVersion::parse("0.3.68") < ComfyVersion::parse("0.4"));
    CHECK_FAILS(ComfyVersion::parse("33"), Usage, "such as 0.33");
}

TEST_CASE("each card gets its format of Flux") {
    Folder folder;
    const Survey flux = survey(Checkpoint::open(write_sparse(folder.fresh(), full_size_flux())), {});
    // Zeros have no error in any format, so the usual errors decide.
    const ErrorEstimates estimates(flux, {});
    const std::vector<std::array<const char*, 3>> cases{{"RTX 4090", "", "int8-convrot"},
                                                        {"RTX 5090", "", "int8-convrot"},
                                                        {"RTX 3060", "", "int8-convrot,w6a8"},
                                                        {"RTX 3060", "0.33", "int8-convrot,w4a8"},
                                                        {"RTX 3080", "", "w6a8,w4a8"},
                                                        {"RTX 3060", "0.20", "q6_k"},
                                                        {"RTX 4090", "0.20", "fp8"},
                                                        {"RTX 5070", "0.20", "nvfp4"},
                                                        {"RTX 4060", "", "q3_k_m"},
                                                        {"GTX 1080 Ti", "", "q5_k_m"},
                                                        {"RX 6800", "", "q8_0"},
                                                        {"RX 7900 XTX", "", "int8-convrot"},
                                                        {"Apple M4", "", "q5_k_m"},
                                                        {"GTX 1650", "", "q2_k"}};
    for (const auto& [card, comfyui, format] : cases)
        CHECK_MESSAGE(recommended_in(advise(flux, estimates, machine_with(card, comfyui))) == std::string(format),
                      std::string(card));

    const Advice small = advise(flux, estimates, machine_with("RTX 3060"));
    CHECK(option_named(small, "int8-convrot").fit == MemoryFit::Tight);
    CHECK(option_named(small, "q8_0").fit == MemoryFit::Offloads);
    CHECK(option_named(small, "fp8").support == Support::Decoded);
    CHECK(option_named(advise(flux, estimates, machine_with("GTX 1080")), "w4a8").support == Support::MayFail);
    CHECK(option_named(advise(flux, estimates, machine_with("M4")), "fp8").support == Support::MayFail);
    CHECK_FALSE(advise(flux, estimates, {}).recommended.has_value());

    for (const GraphicsCard& card : known_cards()) {
        const Advice advice = advise(flux, {}, {card});
        const AdviceOption& best = advice.options.at(advice.recommended.value());
        CHECK_MESSAGE(best.is_usable(), card.name);
        CHECK_MESSAGE((advice.basis == AdviceBasis::Smallest || best.bytes + (2 * kGigabyte) <= card.memory),
                      card.name);
    }
}

TEST_CASE("each option comes out at its size, and near its error") {
    Folder folder;
    const Source source{write_demo(folder.path(), {})};
    const Survey surveyed = survey(source.open(), {});
    Machine machine = machine_with("RTX 3060");
    machine.card.value().memory = (2 * kGigabyte) + 21'000'000;
    const Advice advice = advise(surveyed, ErrorEstimates(surveyed, {}), machine);
    CHECK(recommended_in(advice) == "int8-convrot,w6a8");

    for (const AdviceOption& option : advice.options) {
        INFO(option.name());
        ConvertRequest request = request_for(source, surveyed, option);
        request.dry_run = true;
        const PreparedConversion conversion = prepare(request, {});
        const PlanPtr& plan = conversion.plan;
        CHECK(conversion.request.destination == option.destination);
        if (option.is_fitted()) CHECK((plan->file.size <= option.bytes && plan->file.size > option.bytes * 98 / 100));
        else CHECK((plan->file.size == option.bytes && digest_of(*plan) == option.digest));

        double squares = 0;
        double weights = 0;
        for (const Trial& trial : measure(plan->source, trials_of({&plan, 1}), false, {}).trials) {
            const auto count = static_cast<double>(element_count(trial.layer->layout.shape));
            squares += count * std::pow(trial.errors.sums.rel_l2(), 2);
            weights += count;
        }
        CHECK(option.error == doctest::Approx(std::sqrt(squares / weights)).epsilon(0.03).scale(0));
    }
}

TEST_CASE("a file that should not be converted is advised as it is") {
    Folder folder;
    const CheckpointPtr flux = small_flux().save(folder);
    const CheckpointPtr in_fp8 = converted(folder, flux, {.format = &format_named("fp8")});
    CHECK(recommended_in(advice_for(in_fp8, machine_with("RTX 4090"))) == "keep");
    CHECK(recommended_in(advice_for(lora_for("lora_unet_img_in", 256, 64).save(folder), machine_with("RTX 4090"))) ==
          "keep");

    // A Mac cannot hold fp8, so quantizing twice is the lesser evil, and the request allows it.
    const Survey surveyed = survey(in_fp8, {});
    const Advice for_mac = advise(surveyed, {}, machine_with("Apple M3"));
    CHECK(recommended_in(for_mac) == "q8_0");
    CHECK_HOLDS(join(advice_notes(surveyed, for_mac), " "), "quantized already");
    CHECK_FALSE(
        prepare(request_for({in_fp8->path()}, surveyed, option_named(for_mac, "q8_0")), {}).obstacle.has_value());
}

TEST_CASE("a quantized file that fits stays as it is, unless the card cannot hold it or it has a fault") {
    Folder folder;
    const CheckpointPtr flux = small_flux().save(folder);
    CHECK(recommended_in(
              advice_for(converted(folder, flux, {.format = &format_named("q2_k")}), machine_with("4090"))) == "keep");
    const CheckpointPtr cast = converted(folder, flux, {.format = &fp8_cast_format()});
    CHECK(option_named(advice_for(cast, machine_with("3060")), "keep").support == Support::Decoded);
    CHECK(option_named(advice_for(cast, machine_with("M2")), "keep").support == Support::MayFail);

    const Model broken = Model::of(*converted(folder, flux, {})).remove("single_blocks.0.linear1.weight_scale");
    const Advice advice = advice_for(broken.save(folder), machine_with("3060"));
    CHECK_HOLDS(option_reasons(advice, advice.recommended.value()), "ComfyUI will not load");
}

TEST_CASE("no format is offered whose scales the loader would drop") {
    Folder folder;
    Model encoder{{weight("shared", {64, 256}), weight("encoder.final_layer_norm", {256})}};
    for (const char* layer : {"0.SelfAttention.k", "0.SelfAttention.q", "1.DenseReluDense.wi", "1.DenseReluDense.wo"})
        encoder.add(weight(fmt::format("encoder.block.0.layer.{}", layer), {256, 256}));
    const CheckpointPtr small_t5 = encoder.save(folder);
    REQUIRE(make_plan(small_t5, {.format = &format_named("int8-convrot")})->loses_scales);
    for (const AdviceOption& option : advice_for(small_t5, machine_with("4090")).options)
        CHECK_FALSE(option.formats[0]->marked());
}

TEST_CASE("the advice tells of a size that ComfyUI does not build, and of layers that fall back") {
    Folder folder;
    Model encoder{{weight("model.layers.0.post_attention_layernorm", {320}),
                   weight("model.layers.0.self_attn.q_norm", {64}), weight("model.layers.0.mlp.up_proj", {512, 320}),
                   weight("model.layers.0.mlp.down_proj", {320, 512})}};
    const Survey surveyed = survey(encoder.save(folder), {});
    const Advice advice = advice_for(surveyed.model, machine_with("3060"));
    CHECK_HOLDS(join(advice_notes(surveyed, advice), " "), "may not load this model in any format");
    const auto w4a8 = std::ranges::find(advice.options, "w4a8", &AdviceOption::name) - advice.options.begin();
    REQUIRE(w4a8 < std::ssize(advice.options));
    CHECK_HOLDS(option_reasons(advice, static_cast<std::size_t>(w4a8)), "cannot be w4a8");
}

TEST_CASE("a damaged file gets no advice") {
    Folder folder;
    const Path cut = small_flux().save(folder)->path();
    std::filesystem::resize_file(cut, std::filesystem::file_size(cut) - 100);
    CHECK_FAILS(survey(Checkpoint::open(cut), {}), InvalidFile, "truncated");

    const Model with_nan{{filled("blocks.0.mlp.weight", DType::BF16, {256, 256}, '\xFF')}};
    CHECK_FAILS(advice_for(with_nan.save(folder), {}), BadValues, "NaN");
}

}  // namespace
}  // namespace ql::test
