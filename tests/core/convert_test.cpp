#include "core/check/check.h"
#include "core/container/output_file.h"
#include "core/container/report_file.h"
#include "core/jobs/steps.h"
#include "core/os/system.h"
#include "core/plan/same_tensors.h"
#include "core/report/documents.h"
#include "tests/support/check.h"
#include "tests/support/slow_cpu.h"

#include <nlohmann/json.hpp>

#include <fstream>

namespace ql::test {
namespace {

/// A source of several tasks, an earlier output, and a job that can be disturbed after its first task.
struct Disturbed {
    Folder folder;
    Path source_path = folder / "source.safetensors";
    Path output = folder / "out.safetensors";
    std::string original;

    Disturbed() {
        Model{{weight("a", {64, 256}), weight("b", {64, 256}), weight("c", {64, 256})}}.write(source_path);
        original = read_bytes(source_path);
        write_bytes(output, "earlier");
    }

    void run(const std::function<void()>& disturb, const std::stop_token& stop = {}, bool replace = true) const {
        bool done = false;
        const JobContext context{stop,
                                 [&](const Progress&) {
                                     if (!std::exchange(done, true)) disturb();
                                 },
                                 1};
        convert(make_plan(Checkpoint::open(source_path), everything("fp8")), {output, replace}, context);
    }

    void check_nothing_lost() const {
        CHECK(read_bytes(output) == "earlier");
        CHECK(folder.names() == std::vector<std::string>{"out.safetensors", "source.safetensors"});
    }
};

TEST_CASE_FIXTURE(Disturbed, "a cancelled job leaves nothing") {
    std::stop_source stop;
    CHECK_FAILS(run([&] { stop.request_stop(); }, stop.get_token()), Cancelled, "");
    check_nothing_lost();
    CHECK(read_bytes(source_path) == original);
}

TEST_CASE_FIXTURE(Disturbed, "a source that shrinks mid-job is reported") {
    CHECK_FAILS(run([&] { std::filesystem::resize_file(source_path, 1000); }), Io, "changed while it was open");
    check_nothing_lost();
}

TEST_CASE_FIXTURE(Disturbed, "a source that is rewritten mid-job is reported") {
    std::filesystem::last_write_time(source_path,
                                     std::filesystem::last_write_time(source_path) - std::chrono::hours(1));
    CHECK_FAILS(run([&] {
                    std::fstream(source_path, std::ios::in | std::ios::out | std::ios::binary)
                        .seekp(-2, std::ios::end)
                        .write("\0\0", 2);
                }),
                Io, "changed while it was open");
    check_nothing_lost();
}

TEST_CASE_FIXTURE(Disturbed, "a second job for the same destination is refused, and the first finishes") {
    bool second_ran = false;
    run([&] {
        second_ran = true;
        CHECK_FAILS(run([] {}), Refused, "another job is writing");
    });
    CHECK(second_ran);
    CHECK(layer_of(*Checkpoint::open(output), "c").layout.name == "fp8");
    CHECK(folder.names().size() == 2);
}

TEST_CASE_FIXTURE(Disturbed, "a file that appears under the final name mid-job is not replaced") {
    CHECK_FAILS(run([] {}, {}, false), Exists, "out.safetensors");
    std::filesystem::remove(output);
    CHECK_FAILS(run([&] { write_bytes(output, "earlier"); }, {}, false), Exists, "out.safetensors");
    check_nothing_lost();
}

TEST_CASE_FIXTURE(Disturbed, "the destination may not be a source under any name") {
    const PlanPtr plan = make_plan(Checkpoint::open(source_path), everything("fp8"));
    std::filesystem::create_hard_link(source_path, folder / "hard.safetensors");
    for (const char* name :
         {"source.safetensors", "./source.safetensors", "hard.safetensors", "new/../source.safetensors"}) {
        CHECK_FAILS(convert(plan, {folder / name, true}, {}), Refused, "same file as a source");
    }
    CHECK_FAILS(write_report_file(source_path, "a report"), Refused, "never replaces");
    write_bytes(output.replace_extension(".gguf"), "GGUF and so on");
    CHECK_FAILS(write_report_file(output, "a report"), Refused, "never replaces");
    CHECK(read_bytes(source_path) == original);
    CHECK(folder.names().size() == 4);
}

TEST_CASE("a file too large for the drive is refused before anything is made") {
    const Folder folder;
    CHECK_FAILS(OutputFile({folder / "new/out.safetensors"}, std::uint64_t{1} << 60U), Io, "not enough space");
    CHECK(folder.names().empty());
}

TEST_CASE("weights that are not finite stop every format, by position, and leave no folder") {
    Folder folder;
    for (const float bad : {std::nanf(""), -std::numeric_limits<float>::infinity()}) {
        auto values = gaussian(std::size_t{32} * 256);
        values[(5 * 256) + 9] = bad;
        const auto source = Model{{tensor_of("blocks.0.q.weight", {32, 256}, values)}}.save(folder);
        for (const Format& format : all_formats()) {
            if (format.dense()) continue;
            CHECK_FAILS(
                convert(make_plan(source, everything(format.name)), {folder / "a/b/out.safetensors"}, {}), BadValues,
                fmt::format("blocks.0.q.weight holds {} at row 5, column 9", std::isnan(bad) ? "NaN" : "infinity"));
        }
    }
    CHECK(folder.names().size() == 2);
}

TEST_CASE("the gate stops a layer that a format breaks") {
    Folder folder;
    std::vector<float> values(4096, 0.0039F);
    values[0] = 1;
    const auto source = Model{{tensor_of("spiky.weight", {1, 4096}, values)}}.save(folder);
    CHECK_FAILS(converted(folder, source, everything("int8-rowwise")), BadValues,
                "spiky does not survive int8-rowwise: its cosine with the source is 0.97");
}

TEST_CASE("the gate's verdict does not depend on the last digits of a device's sums, and no device refuses a layer") {
    Folder folder;
    // The small weights are lost, and at this size that leaves a cosine of 0.99.
    const float at_gate = std::sqrt(((1 / (0.99F * 0.99F)) - 1) / 4095);
    for (const float size : {0.998F, 1.002F}) {
        std::vector<float> values(4096, size * at_gate);
        values[0] = 1;
        const auto source = Model{{tensor_of("spiky.weight", {1, 4096}, values, DType::F32)}}.save(folder);
        for (const double device_factor : {0.995, 1.005, 3.0}) {
            const JobContext context{.backend = slow_cpu(0, device_factor)};
            CHECK(failure_of([&] { converted(folder, source, everything("int8-rowwise"), context); }).has_value() ==
                  (size > 1));
        }
    }
}

TEST_CASE("on a drive that fills gaps, little is written twice") {
    Folder folder;
    Model model;
    for (int i = 0; i < 12; ++i)
        model.add(weight(fmt::format("blocks.{}.q", i), {128, 1024}))
            .add(filled(fmt::format("blocks.{}.q.bias", i), DType::BF16, {128}));
    const CheckpointPtr source = model.save(folder);

    // The share of the file that writes skip over.
    const auto skipped_share = [](const Plan& plan, WritingOrder order) {
        std::uint64_t end = plan.file.header.size();
        std::uint64_t skipped = 0;
        const auto write = [&](std::size_t tensor) {
            skipped += std::max(plan.file.offsets[tensor], end) - end;
            end = std::max(end, plan.file.offsets[tensor] + plan.tensors[tensor].bytes());
        };
        for (const WritingStep& step : writing_steps(plan, order)) {
            if (step.is_copy) write(step.index);
            else
                for (const auto& [part, tensor] : plan.layers[step.index].computed) write(tensor);
        }
        return static_cast<double>(skipped) / static_cast<double>(plan.file.size);
    };
    for (const char* format : {"int8-convrot", "fp8", "nvfp4", "w4a8", "w4a4", "q4_k"}) {
        INFO(format);
        CHECK(skipped_share(*make_plan(source, everything(format)), WritingOrder::ByOutput) < 0.12);
    }
    CHECK(skipped_share(*make_plan(source, everything("int8-convrot")), WritingOrder::BySource) > 0.9);
}

TEST_CASE("an export casts every float, drops the marks, and refuses to overflow") {
    Folder folder;
    Model model = quantized(folder, "nvfp4");
    model.add(filled("cast.bias", DType::F8E4M3, {4}))
        .add(filled("step", DType::I64, {}))
        .add(filled("scaled_fp8", DType::F8E4M3, {0}));
    model.add(tensor_of("norm.weight", {2}, std::array{1e5F, 1.0F})).metadata = {{"config", "kept"},
                                                                                 {"quantization", "stale"}};
    const auto source = model.save(folder);
    const auto output = converted(folder, source, {.format = &format_named("fp32")});
    CHECK(output->tensors().size() == 4);
    CHECK(output->metadata() == Metadata{{"config", "kept"}});
    CHECK(values_of(*output) == values_of(*source));
    CHECK(layer_of(*output, "cast.bias").layout.name == "fp32");
    CHECK(layer_of(*output, "step").layout.name == "i64");
    CHECK_FAILS(converted(folder, source, {.format = &format_named("fp16")}), BadValues,
                "norm.weight holds values too large for fp16");
}

TEST_CASE("requantizing needs consent, leaves no old scale or marker, and keeps other layers marked") {
    Folder folder;
    Model legacy{{filled("scaled_fp8", DType::F8E4M3, {2})}};
    for (const std::string name : {"a", "b"}) {
        legacy.add(filled(name + ".weight", DType::F8E4M3, {4, 256}))
            .add(float_tensor(name + ".scale_weight", {}, std::array{2.0F}))
            .add(float_tensor(name + ".scale_input", {}, std::array{3.0F}));
    }
    const auto source = legacy.save(folder);
    Selection selection{.include = {"a"}};
    CHECK_OFFERS(converted(folder, source, selection), Refused, Requantize);
    selection.requantize = true;
    CHECK_HOLDS(join(make_plan(source, selection)->warnings, "\n"), "already lossy");
    for (const MarkerPlace place : {MarkerPlace::Tensors, MarkerPlace::Header, MarkerPlace::Both}) {
        selection.markers = place;
        const auto output = converted(folder, source, selection);
        CHECK(output->tensors().size() == (place == MarkerPlace::Header ? 5 : 7));
        CHECK(output->metadata().contains(kMarkerHeaderKey) == (place != MarkerPlace::Tensors));
        CHECK(error_between(values_of(*source, "a"), values_of(*output, "a")) < 1e-6);
        CHECK(output->find_tensor("b.weight")->read_text() == legacy.at("b.weight").read_text());
        CHECK(output->find_tensor("b.input_scale")->read_float() == 3);
        CHECK(layer_of(*output, "b").marker->text() ==
              R"({"format": "float8_e4m3fn", "full_precision_matrix_mult": true})");
        CHECK(check_headers(*output).count(Severity::Error) == 0);
        CHECK_FALSE(converted(folder, output, everything("bf16"))->metadata().contains(kMarkerHeaderKey));
    }
}

TEST_CASE("a receipt and the header hold the true hashes") {
    CHECK(os::sha256_of("abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    Folder folder;
    const auto source =
        Model{{weight("blocks.0.mlp.fc1", {16, 64}), weight("final_layer", {4, 4}, DType::F32)}}.save(folder);
    const PlanPtr plan =
        make_plan(source, {.recipe = "minimax-h3", .format = &format_named("nvfp4"), .comfyui_commit = "a\"b"});
    const ConvertResult result = convert(plan, {.destination = folder.fresh(), .verify = true}, {});
    const Json receipt = Json::parse(receipt_json(result, result.verification.value_or(Verification())));
    const auto output = Checkpoint::open(result.destination);
    CHECK(receipt["source"]["sha256"] == os::sha256_of(read_bytes(source->path())));
    CHECK(receipt["source"]["sha256"] == output->metadata().at("quantization_source_sha256"));
    CHECK(receipt["output"]["sha256"] == os::sha256_of(read_bytes(result.destination)));
    CHECK(receipt["untouched_tensors_identical"] == 1);
    CHECK(receipt["layers"][0]["tensor_scale"].get<float>() ==
          output->find_tensor("blocks.0.mlp.fc1.weight_scale_2")->read_float());
    CHECK(Json::parse(output->metadata().at("quantization"))["comfyui_commit"] == "a\"b");

    std::string damaged = read_bytes(result.destination);
    damaged[output->find_tensor("final_layer.weight")->offset] ^= 1;
    write_bytes(folder / "damaged", damaged);
    CHECK_FAILS(verify_output(*plan, folder / "damaged", {}), Io, "final_layer.weight read back differently");
}

TEST_CASE("a reference with other keys or shapes is refused, but not for the spelling of a marker") {
    Folder folder;
    const PlanPtr plan = make_plan(Model{{weight(kLayer, {32, 256})}}.save(folder), everything("fp8"));
    require_same_tensors(*plan,
                         *quantized(folder, "fp8").set_marker(kLayer, R"({"format":"float8_e4m3fn"})").save(folder));
    CHECK_FAILS(require_same_tensors(*plan, *quantized(folder, "int8-convrot").save(folder)), Refused,
                "is I8 [32, 256] there");
    CHECK_FAILS(require_same_tensors(*plan, *quantized(folder, "fp8").add(weight("x", {1})).save(folder)), Refused,
                "x.weight is only in it");
}

TEST_CASE("a cast to fp16 warns of the tensors that it wipes out") {
    Folder folder;
    const auto source =
        Model{{float_tensor("tiny", {2}, std::array{1e-8F, -2e-8F}), float_tensor("zeros", {2}, std::array{0.0F, 0.0F}),
               float_tensor("mixed", {2}, std::array{1e-8F, 1.0F})}}
            .save(folder);
    const auto warnings = [&](std::string_view format) {
        return join(convert(make_plan(source, everything(format)), {folder.fresh()}, {}).warnings, "\n");
    };
    CHECK_HOLDS(warnings("fp16"), "1 tensor (tiny): all values are too small");
    CHECK(warnings("bf16") == "");
}

TEST_CASE("the unfinished file has no header while it is verified") {
    Folder folder;
    const PlanPtr plan = make_plan(small_flux().save(folder), {});
    std::vector<std::string> starts;
    JobContext context;
    context.on_progress = [&](const Progress& progress) {
        if (progress.activity != "Verifying") return;
        for (const std::string& name : folder.names()) {
            if (has(name, "partial")) starts.push_back(InputFile(folder / name).read_text(0, 16));
        }
    };
    const ConvertResult result = convert(plan, {.destination = folder.fresh(), .verify = true}, context);
    REQUIRE_FALSE(starts.empty());
    CHECK(starts.back() == std::string(16, '\0'));
    CHECK(result.verification.value().output_hash == os::sha256_of(read_bytes(result.destination)));
}

}  // namespace
}  // namespace ql::test
