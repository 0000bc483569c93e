// Calibrations from their file to the reports. The kernels are in feedback_test.cpp.

#include "core/report/documents.h"
#include "core/report/prediction.h"
#include "core/request/comparing.h"
#include "core/request/node_installer.h"
#include "core/request/prepare.h"
#include "core/runtime/measurement_cache.h"
#include "tests/support/calibrations.h"
#include "tests/support/check.h"
#include "tests/support/sources.h"

#include <nlohmann/json.hpp>

namespace ql::test {
namespace {

/// Four layers of one shape, and a calibration for them.
struct Calibrated {
    Folder folder;
    CheckpointPtr source = Model{
        {weight("blocks.0.q", {48, 512}), weight("blocks.0.k", {48, 512}), weight("blocks.0.v", {48, 512}),
         weight("blocks.1.o",
                {48, 512})}}.save(folder);
    Model calibration = calibration_for(*source);

    PlanRequest request(std::string_view format) {
        const Path path = folder.fresh();
        calibration.write(path);
        return {.source = {source->path()}, .selection = everything(format), .calibration = path};
    }

    ConvertResult write(const PlanRequest& input, const JobContext& context = {}, const FitGoal& goal = {}) {
        const Path output = folder.fresh(input.selection.format->is_gguf() ? ".gguf" : ".safetensors");
        return run(prepare(ConvertRequest{.input = input, .goal = goal, .destination = output}, context), context)
            .result.value();
    }

    Json compared_with(const Path& candidate, const Path& calibration_file) const {
        const CompareRequest files{{source->path()}, {Source{candidate}}, calibration_file};
        const PreparedComparison finished = run(prepare(files), {});
        return Json::parse(compare_json(finished.comparisons[0].value(), finished.standings[0], false));
    }

    CalibrationPtr opened_for(const Model& model) {
        return open_calibration(request("w4a8").calibration, *model.save(folder));
    }
    std::string warnings(std::string_view format) { return join(prepare_plan(request(format), {})->warnings, "\n"); }
};

doctest::Approx about(double value) { return doctest::Approx(value).scale(0).epsilon(1e-4); }

TEST_CASE_FIXTURE(Calibrated, "measure, convert and compare agree on the output errors and the predicted one") {
    const std::array sensitivities{4.0F, 0.25F, 1.0F, 9.0F};
    for (std::size_t i = 0; i < 4; ++i)
        calibration.add(number_tensor(source->layers()[i].name + ".sensitivity", sensitivities[i]));

    for (const char* format : {"w4a8", "nvfp4", "q4_k", "fp8"}) {
        INFO(std::string(format));
        const PlanRequest input = request(format);
        const ConvertResult result = write(input);
        const PreparedMeasurement prepared = prepare(MeasureRequest{input}, {}, source);
        const std::array reports{Json::parse(convert_json(*result.plan, result.destination, &result, nullptr)),
                                 Json::parse(measure_json(measure(source, prepared.trials, true, {}), prepared.plans)),
                                 compared_with(result.destination, input.calibration)};

        double squares = 0;
        for (std::size_t i = 0; i < 4; ++i) {
            const std::string& name = source->layers()[i].name;
            const double error = MadeInputs(512).output_error(values_of(*source, name),
                                                              values_of(*Checkpoint::open(result.destination), name));
            squares += sensitivities[i] * error * error;
            for (const Json& report : reports)
                CHECK(report["layers"][i]["output_rel_l2"].get<double>() == about(error));
        }
        for (const Json& report : reports) {
            CHECK(report["predicted_error"].get<double>() == about(std::sqrt(squares)));
            CHECK(has(report["prediction"].get<std::string>(), "4-bit activations") ==
                  (std::string(format) == "nvfp4"));
        }
    }
}

TEST_CASE_FIXTURE(Calibrated, "a calibrated file differs only in its values, and says how it was rounded") {
    PlanRequest input = request("w4a8");
    const Path calibrated = write(input).destination;
    CHECK(read_bytes(write(input, {.threads = 1}).destination) == read_bytes(calibrated));

    input.selection.rounding = Rounding::Nearest;
    Selection searched = everything("w4a8");
    searched.scales = ScaleMode::Search;
    const CheckpointPtr nearest = converted(folder, source, searched);
    CHECK(read_bytes(write(input).destination) == read_bytes(nearest->path()));

    const CheckpointPtr file = Checkpoint::open(calibrated);
    CHECK(std::ranges::equal(file->tensors(), nearest->tensors(), [](const Tensor& a, const Tensor& b) {
        return a.name == b.name && a.shape == b.shape && a.dtype == b.dtype;
    }));
    CHECK(file->metadata().at(kRoundingKey) == "calibrated");
    CHECK(std::ranges::count(check_data(*file, {}).findings, Severity::Error, &Finding::severity) == 0);
    CHECK_HOLDS(compared_with(calibrated, {})["verdict"], "on purpose");
    CHECK(converted(folder, file, {.format = &keep_format()})->metadata().contains(kRoundingKey));
    CHECK(!converted(folder, file, everything("bf16"))->metadata().contains(kRoundingKey));

    input.calibration.clear();
    input.selection.rounding = Rounding::Calibrated;
    CHECK_FAILS(write(input), Usage, "needs a calibration");
}

TEST_CASE("the gate lets calibrated rounding raise the error of the weights only for a sound output") {
    const auto errors = [](double weights, double output) {
        return LayerErrors{{.reference_squares = 1, .error_squares = weights * weights},
                           OutputSums{1, output * output}};
    };
    const Format& format = format_named("w4a8");
    CHECK(!format.is_survived(errors(0.3, 0.05), Rounding::Nearest));
    CHECK(format.is_survived(errors(0.3, 0.05), Rounding::Calibrated));
    CHECK(!format.is_survived(errors(0.3, 0.3), Rounding::Calibrated));
    CHECK(!format.is_survived(errors(0.6, 0.05), Rounding::Calibrated));
}

TEST_CASE_FIXTURE(Calibrated, "a fit spends its bits on the layer that the model feels") {
    for (const Layer& felt : source->layers()) {
        calibration = calibration_for(*source);
        for (const Layer& layer : source->layers())
            calibration.add(number_tensor(layer.name + ".sensitivity", &layer == &felt ? 100 : 1));
        PlanRequest input = request("w4a8");
        const std::uint64_t smallest = prepare_plan(input, {})->file.size;
        input.formats = {&format_named("w4a8"), &format_named("int8-convrot")};
        const ConvertResult result = write(input, {}, {.size = smallest + 12'000});
        for (const PlannedLayer& layer : result.plan->layers)
            CHECK(layer.format_name() == (layer.source->name == felt.name ? "int8-convrot" : "w4a8"));
    }
}

TEST_CASE_FIXTURE(Calibrated, "the cache of measurements tells calibrations apart") {
    const JobContext context{.measurements = std::make_shared<MeasurementCache>()};
    const auto output_error = [&] {
        PlanRequest input = request("w4a8");
        input.selection.rounding = Rounding::Nearest;
        return measure(source, prepare(MeasureRequest{input}, context, source).trials, false, context)
            .trials.back()
            .errors.felt_rel_l2();
    };
    const double with_sketch = output_error();
    calibration.remove("blocks.1.o.sketch");
    CHECK(output_error() != with_sketch);
}

TEST_CASE_FIXTURE(Calibrated, "fp8 gets an input scale that clips no more than ComfyUI's own") {
    calibration.add(number_tensor("blocks.0.q.peak", 4480)).add(number_tensor("blocks.0.k.peak", 3));
    const CheckpointPtr file = Checkpoint::open(write(request("fp8")).destination);
    CHECK(file->find_tensor("blocks.0.q.input_scale")->read_float() == 20);
    CHECK(file->find_tensor("blocks.0.k.input_scale")->read_float() == 1);
    CHECK(file->find_tensor("blocks.0.v.input_scale") == nullptr);
    for (const char* format : {"nvfp4", "fp8-e5m2", "fp8-cast", "int8-convrot"})
        CHECK(prepare_plan(request(format), {})->preview().find_tensor("blocks.0.q.input_scale") == nullptr);
}

TEST_CASE_FIXTURE(Calibrated, "a calibration is matched across prefixes and fused layers") {
    const Model prefixed = Model::of(*source).prefix("model.diffusion_model.");
    CHECK(opened_for(prefixed)->layer_count() == 4);

    const Model fused{{weight("blocks.0.qkv", {144, 512}), weight("blocks.1.o", {48, 512})}};
    CHECK(opened_for(fused)->layer_count() == 2);
    CHECK(opened_for(fused)->warnings().empty());

    calibration = calibration_for(*fused.save(folder))
                      .add(number_tensor("blocks.0.qkv.sensitivity", 6))
                      .prefix("diffusion_model.");
    CHECK(opened_for(Model::of(*source))->layer_count() == 4);
    CHECK(opened_for(Model::of(*source))->sensitivity(layer_of(*source, "blocks.0.k")) == 2);
}

TEST_CASE_FIXTURE(Calibrated, "layers that a calibration lacks or barely saw are counted") {
    CHECK(!has(warnings("q4_0"), "gains nothing"));
    calibration.remove("blocks.1.o.squares").remove("blocks.1.o.sketch").add(number_tensor("blocks.0.q.samples", 20));
    CHECK_HOLDS(warnings("w4a8"), "1 layer (blocks.1.o): not in the calibration");
    CHECK_HOLDS(warnings("w4a8"), "1 layer (blocks.0.q): calibrated on fewer than 256 samples");

    Selection searched = everything("w4a8");
    searched.scales = ScaleMode::Search;
    CHECK(values_of(*Checkpoint::open(write(request("w4a8")).destination), "blocks.1.o") ==
          values_of(*converted(folder, source, searched), "blocks.1.o"));
}

TEST_CASE_FIXTURE(Calibrated,
                  "without sensitivities, layers count by their size, also those that were fed only zeros") {
    calibration.poke("blocks.1.o.squares", 0, std::string(sizeof(float) * 512, 0));
    for (const Layer& layer : source->layers()) calibration.add(number_tensor(layer.name + ".sensitivity", 0));
    CHECK_HOLDS(warnings("w4a8"), "1 layer (blocks.1.o): not in the calibration");

    const ConvertResult result = write(request("w4a8"));
    double squares = std::pow(result.layers[3].errors.sums.rel_l2(), 2);
    for (std::size_t i = 0; i < 3; ++i) squares += std::pow(result.layers[i].errors.output.value().rel_l2(), 2);
    CHECK(prediction_of(result).value().error() == about(std::sqrt(squares / 4)));
}

TEST_CASE_FIXTURE(Calibrated, "an adapter is merged before the calibrated rounding") {
    PlanRequest input = request("w4a8");
    input.source.adapters = {{lora_for("lora_unet_blocks_1_o", 48, 512).save(folder)->path()}};
    const auto together = values_of(*Checkpoint::open(write(input).destination), "blocks.1.o");
    input.source = {converted(folder, input.source.open(), everything("fp32"))->path()};
    CHECK(together == values_of(*Checkpoint::open(write(input).destination), "blocks.1.o"));
}

TEST_CASE_FIXTURE(Calibrated, "an encoder's calibration finds it alone, and among others of the same shape") {
    calibration.prefix("clip_l.transformer.");
    CHECK(opened_for(Model::of(*source))->layer_count() == 4);

    Model both = Model::of(*source).prefix("text_encoders.clip_g.transformer.");
    const Model second = Model::of(*source).prefix("text_encoders.clip_l.transformer.");
    for (const Tensor& tensor : second.tensors) both.add(tensor);
    const CalibrationPtr matched = opened_for(both);
    const CheckpointPtr file = both.save(folder);
    for (const Layer& layer : file->layers()) CHECK((matched->find(layer) != nullptr) == has(layer.name, "clip_l"));
}

TEST_CASE_FIXTURE(Calibrated, "a bad calibration is refused by the layer's name") {
    const Model sound = calibration;
    const auto plan_with = [&](Model bad) {
        calibration = std::move(bad);
        prepare_plan(request("w4a8"), {});
    };
    const std::string nan("\0\0\xC0\x7F", 4);
    const std::string minus_one("\0\0\x80\xBF", 4);
    CHECK_FAILS(plan_with(Model(sound).poke("blocks.1.o.squares", 8, minus_one)), InvalidFile,
                "blocks.1.o.squares holds a negative");
    CHECK_FAILS(plan_with(Model(sound).poke("blocks.0.k.sketch", 4000, nan)), InvalidFile,
                "blocks.0.k.sketch holds NaN");
    CHECK_FAILS(plan_with(Model(sound).add(number_tensor("blocks.0.v.sensitivity", -1))), InvalidFile,
                "blocks.0.v.sensitivity");
    CHECK_FAILS(plan_with(Model(sound).remove("blocks.0.q.squares")), InvalidFile, "blocks.0.q.sketch has no squares");
    CHECK_FAILS(
        plan_with(Model(sound).remove("blocks.0.q.sketch").add(filled("blocks.0.q.sketch", DType::F32, {2, 8}))),
        InvalidFile, "not 512 columns");

    const auto for_model = [&](const Model& model) { return calibration_for(*model.save(folder)); };
    CHECK_FAILS(plan_with(for_model({{weight("blocks.0.q", {48, 256})}})), Refused, "blocks.0.q has 256 inputs");
    CHECK_FAILS(plan_with(for_model({{weight("blocks.0.q", {8, 512}), weight("a", {8, 8}), weight("b", {8, 8})}})),
                Refused, "no matrix named a");
    CHECK_FAILS(make_plan(sound.save(folder), {})->require_runnable(), Refused, "not a model");
    CHECK_FAILS(plan_with(Model::of(*source)), InvalidFile, "is not a calibration");
    CHECK_FAILS(plan_with({sound.tensors, {{kCalibrationKey, "2"}}}), Unsupported, "version 2");
}

TEST_CASE_FIXTURE(Calibrated, "no output replaces the calibration, and a job stops if that changes") {
    const PlanRequest input = request("w4a8");
    const ConvertRequest onto_it{.input = input, .destination = input.calibration, .replace = true};
    CHECK(prepare(onto_it, {}).obstacle.has_value());

    const PreparedConversion conversion = prepare(ConvertRequest{.input = input, .destination = folder.fresh()}, {});
    calibration.add(number_tensor("blocks.0.q.peak", 1)).write(input.calibration);
    CHECK(failure_of([&] { run(conversion, {}); }).has_value());
    CHECK(!os::state_of(conversion.request.destination));
}

TEST_CASE("both kinds of importance matrix give the bytes of their squares") {
    Folder folder;
    const std::string layer = "model.layers.0.mlp.down_proj";
    const CheckpointPtr source = Model{{weight(layer, {16, 256})}}.save(folder);
    const Tensor squares = float_tensor(layer + ".squares", {256}, MadeInputs(256).rest);
    const auto values_with = [&](const Path& calibration) {
        const PlanPtr plan = make_plan({source, nullptr, open_calibration(calibration, *source)}, everything("nvfp4"));
        CHECK(plan->rounding() == Rounding::Calibrated);
        return values_of(*Checkpoint::open(convert(plan, {.destination = folder.fresh()}, {}).destination), layer);
    };
    const auto wanted = values_with(Model{{squares}, {{kCalibrationKey, "1"}}}.save(folder)->path());

    const std::string key = "blk.0.ffn_down.weight";
    const Model gguf{{literal_tensor(key + ".in_sum2", DType::F32, {1, 256}, squares.read_text()),
                      with_shape(number_tensor(key + ".counts", 512), {1, 1})},
                     {{"general.type", "imatrix"}},
                     true};
    CHECK(values_with(gguf.save(folder)->path()) == wanted);

    const std::string dat = old_importance_matrix(key, squares);
    write_bytes(folder / "imatrix.dat", dat);
    CHECK(values_with(folder / "imatrix.dat") == wanted);
    write_bytes(folder / "short.dat", dat.substr(0, 500));
    CHECK_FAILS(values_with(folder / "short.dat"), InvalidFile, "cut off");
}

TEST_CASE("the node is installed as it is in the source tree, and only into a ComfyUI") {
    Folder folder;
    CHECK_FAILS(install_node(folder.path()), Usage, "custom_nodes");
    const Path nodes = folder / "ComfyUI" / "custom_nodes";
    std::filesystem::create_directories(nodes);
    for (const Path& given : {folder.path(), folder / "ComfyUI", nodes})
        CHECK(install_node(given) == nodes / "quantlens_calibration");
    for (const char* name : {"__init__.py", "nodes.py", "gather.py", "example_workflows/calibrate.json"})
        CHECK(read_bytes(nodes / "quantlens_calibration" / name) ==
              read_bytes(Path("app/comfyui/quantlens_calibration") / name));
}

}  // namespace
}  // namespace ql::test
