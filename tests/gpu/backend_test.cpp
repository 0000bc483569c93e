// Whole jobs that demand the GPU, on the stand-in driver, and what happens when it misbehaves.

#include "core/compute/selftest.h"
#include "core/jobs/measure.h"
#include "core/report/documents.h"
#include "core/request/prepare.h"
#include "gpu/batch.h"
#include "tests/gpu/contexts.h"
#include "tests/support/calibrations.h"
#include "tests/support/check.h"

#include <thread>

namespace ql::test {
namespace {

struct SmallJob {
    Folder folder;
    CheckpointPtr source = Model{{weight("a", {16, 256})}}.save(folder);
    PlanPtr plan = make_plan(source, everything("int8-rowwise"));
    std::string wanted = read_bytes(convert(plan, {folder.fresh()}, {}).destination);

    /// With a calibration and an adapter, so that every kind of kernel runs.
    PlanPtr heavy_plan(const char* format, bool is_dora = false) {
        ConvertRequest request{.input = {.source = {source->path()}, .selection = everything(format)}};
        request.input.calibration = calibration_for(*source).save(folder)->path();
        Model lora{{weight("a.lora_up", {16, 4}), weight("a.lora_down", {4, 256})}};
        if (is_dora) lora.add(tensor_of("a.dora_scale", {1, 256}, std::vector<float>(256, 1)));
        request.input.source.adapters = {{lora.save(folder)->path()}};
        return prepare(request, {}).plan;
    }
};

std::string measured_csv(const PlanPtr& plan, const JobContext& context) {
    return to_csv(measurement_table(measure(plan->source, trials_of({&plan, 1}), true, context)));
}

TEST_SUITE_BEGIN("gpu");

TEST_CASE("jobs give the CPU's file and figures, on several streams") {
    Folder folder;
    // The ragged layer and the large rotation stay on the CPU.
    const auto source = Model{{weight("a", {32, 256}), weight("b", {32, 512}, DType::F32), weight("c", {32, 1024}),
                               weight("d", {3, 50}, DType::F16)}}
                            .save(folder);
    shim::install();
    const JobContext gpu = on("cuda", 3);
    for (const char* format : {"int8-convrot", "fp8", "nvfp4", "w4a8"}) {
        Selection selection = everything(format);
        selection.pins["c"] = Pin::parse("int8-convrot:1024");
        const PlanPtr plan = make_plan(source, selection);
        const ConvertResult result = convert(plan, {.destination = folder.fresh(), .verify = true}, gpu);
        const auto output = Checkpoint::open(result.destination);
        CHECK(read_bytes(result.destination) == read_bytes(converted(folder, source, selection)->path()));
        CHECK_HOLDS(receipt_json(result, result.verification.value_or(Verification())), "Stand-in GPU (cuda:0)");
        CHECK(read_bytes(converted(folder, output, everything("fp32"), gpu)->path()) ==
              read_bytes(converted(folder, output, everything("fp32"))->path()));
        CHECK(measured_csv(plan, gpu) == measured_csv(plan, {}));
        CHECK(to_csv(comparison_table(compare(line_up(source, output), gpu))) ==
              to_csv(comparison_table(compare(line_up(source, output), {}))));
    }
    const shim::Machine machine = shim::settled();
    CHECK(machine.launches.size() > 8);
    CHECK(machine.most_streams > 1);
    CHECK(machine.faults.empty());
}

TEST_CASE_FIXTURE(SmallJob,
                  "merging, calibrated rounding and the output error run on the GPU, with the CPU's results") {
    for (const auto& [format, kernel] : {std::pair{"w4a8", "feed_codebook"}, {"q4_k", "feed_k32_min"}}) {
        shim::install();
        const PlanPtr heavy = heavy_plan(format);
        const ConvertResult result = convert(heavy, {folder.fresh("")}, on("cuda"));
        const ConvertResult on_cpu = convert(heavy, {folder.fresh("")}, {});
        CHECK(read_bytes(result.destination) == read_bytes(on_cpu.destination));
        CHECK(same_errors(result.layers[0].errors, on_cpu.layers[0].errors));
        CHECK(result.device.text() == "Stand-in GPU (cuda:0)");

        // One launch of each is the self-test's, or two where that also measures.
        shim::Machine machine = shim::settled();
        CHECK(machine.launches[kernel] == 3);
        CHECK(machine.launches["weigh"] == 2);
        CHECK(machine.launches["multiply"] == 3);
        CHECK(machine.faults.empty());
    }
}

TEST_CASE_FIXTURE(SmallJob, "a DoRA's column lengths, which later jobs use again, never come from the GPU") {
    const auto products = [&](bool is_dora) {
        shim::install();
        convert(heavy_plan("int8-rowwise", is_dora), {folder.fresh()}, on("cuda"));
        return shim::settled().launches["multiply"];
    };
    CHECK(products(true) == products(false));
}

TEST_CASE("the errors of a layer are the CPU's to the last bit, though a GPU cuts it into other runs") {
    Folder folder;
    // Three of the CPU's runs, with rows among them that sums in f32 cannot measure.
    std::vector<float> values = gaussian(std::size_t{96} * 4096);
    std::fill_n(values.begin() + 4096, 4096, 0);
    for (float& value : std::span(values).last(8192)) value *= 1e-20F;
    const PlanPtr plan =
        make_plan(Model{{tensor_of("a.weight", {96, 4096}, values)}}.save(folder), everything("mxfp8"));
    shim::install({.memory = std::size_t{256} << 20U});
    const auto errors_on = [&](const JobContext& context) {
        return measure(plan->source, trials_of({&plan, 1}), false, context).trials.at(0).errors;
    };
    CHECK(same_errors(errors_on(on("cuda")), errors_on({})));
    CHECK(shim::settled().launches["difference"] == 2);
}

TEST_CASE("weights cross the bus once for all formats, and are not copied on the host") {
    Folder folder;
    const auto source = Model{{weight("a", {64, 1024})}}.save(folder);
    const std::array plans{make_plan(source, everything("int8-rowwise")), make_plan(source, everything("fp8")),
                           make_plan(source, everything("mxfp8"))};
    shim::install();
    const JobContext gpu = on("cuda");
    const auto traffic_of = [&](const std::function<void()>& job) {
        // The first time includes the self-tests.
        job();
        shim::install();
        const std::uint64_t before = gpu::bytes_staged();
        job();
        return std::pair{shim::settled(), gpu::bytes_staged() - before};
    };

    const auto [measuring, staged] = traffic_of([&] { measure(source, trials_of(plans), true, gpu); });
    CHECK(measuring.uploaded_bytes == source->layers()[0].bytes());
    CHECK(measuring.syncs == 1);
    CHECK(staged == 0);

    const auto [converting, staged_scales] =
        traffic_of([&] { convert(plans[0], {.destination = folder.fresh(), .statistics = true}, gpu); });
    CHECK(converting.uploaded_bytes == source->layers()[0].bytes());
    CHECK(converting.syncs == 1);
    CHECK(staged_scales == 64 * sizeof(float));
}

TEST_CASE("a card gives at most 512 MB and half of what it has free, and the host at most 256 MB") {
    for (const std::size_t memory : {std::size_t{24} << 30U, std::size_t{400} << 20U, std::size_t{20} << 20U}) {
        shim::install({.memory = memory});
        {
            const JobContext context = on("cuda");
            const std::shared_ptr<void> awake = context.gpu->hold();
            const std::size_t streams = memory >> 28U != 0 ? Gpu::kMostLeases : 1;
            std::vector<std::unique_ptr<Lease>> leases;
            while (leases.size() < streams) leases.push_back(context.gpu->lease({}));

            std::stop_source stop;
            const std::jthread giving_up([&] {
                std::this_thread::sleep_for(std::chrono::milliseconds(50));
                stop.request_stop();
            });
            CHECK(context.gpu->lease(stop.get_token()) == nullptr);
        }
        const shim::Machine machine = shim::settled();
        CHECK(machine.peak_memory <= std::min<std::size_t>(512'000'000, memory / 2));
        // The rest is for the feeders' own memory.
        CHECK(machine.peak_pinned_memory < 180'000'000);
    }
}

TEST_CASE_FIXTURE(SmallJob, "one context serves a queue of jobs, and goes when nothing uses the card") {
    shim::install();
    {
        const JobContext gpu = on("cuda", 1, {.seconds_to_linger = 600});
        for (int job = 0; job < 3; ++job) convert(plan, {.destination = folder.fresh(), .verify = true}, gpu);
    }
    CHECK(shim::settled().contexts == 1);

    const JobContext idle = on("cuda", 1, {.seconds_to_linger = 0.01});
    convert(plan, {folder.fresh()}, idle);
    CHECK(shim::settled().faults.empty());
}

TEST_CASE_FIXTURE(SmallJob, "a card that is held between jobs stays open, and is tried again after a failure") {
    shim::install();
    const JobContext gpu = on("cuda");
    shim::install({.failing_call = 2});
    std::shared_ptr<void> awake = gpu.hold_gpu();
    CHECK_FAILS(convert(plan, {folder.fresh()}, gpu), Device, "CUDA error");
    shim::install();
    for (int job = 0; job < 3; ++job) convert(plan, {folder.fresh()}, gpu);
    awake.reset();
    CHECK(shim::settled().contexts == 1);
}

TEST_CASE_FIXTURE(SmallJob, "whichever driver call fails, a job that demands the GPU gives the right file or none") {
    shim::install();
    convert(plan, {folder.fresh()}, on("cuda"));
    const long calls = shim::settled().calls;
    REQUIRE(calls > 80);
    long failures = 0;
    for (long failing = 0; failing < calls; ++failing) {
        INFO("call ", failing);
        shim::install({.failing_call = failing});
        const Path output = folder.fresh();
        const std::size_t files = folder.names().size();
        if (const auto failure = failure_of([&] { convert(plan, {output}, on("cuda")); })) {
            ++failures;
            CHECK_HOLDS(failure->what(), "CUDA error");
            CHECK(folder.names().size() == files);
        } else {
            CHECK(read_bytes(output) == wanted);
        }
        CHECK(shim::settled().faults.empty());
    }
    // The last calls close the card.
    CHECK(failures > calls - 4);
}

TEST_CASE_FIXTURE(SmallJob, "a full card says what to do, and is tried again by the next job") {
    shim::install({.memory = 1000});
    const JobContext gpu = on("cuda");
    CHECK_FAILS(convert(plan, {folder.fresh()}, gpu), Device, "unload other models");
    shim::install();
    CHECK(read_bytes(convert(plan, {folder.fresh()}, gpu).destination) == wanted);
}

TEST_CASE_FIXTURE(SmallJob, "a wrong kernel is caught by its self-test, or in the very launch whose result is used") {
    const PlanPtr heavy = heavy_plan("w4a8");
    const auto output = converted(folder, source, everything("int8-rowwise"));
    using Job = std::function<void(const JobContext&)>;
    const Job converting = [&](const JobContext& gpu) { convert(plan, {folder.fresh()}, gpu); };
    const Job merging = [&](const JobContext& gpu) { convert(heavy, {folder.fresh()}, gpu); };
    const Job measuring = [&](const JobContext& gpu) { measured_csv(plan, gpu); };
    const Job comparing = [&](const JobContext& gpu) { compare(line_up(source, output), gpu); };
    const Job decoding = [&](const JobContext& gpu) { converted(folder, output, everything("fp32"), gpu); };

    const std::vector<std::tuple<const char*, Job, const char*>> cases{
        {"encode", converting, "encoded again"},     {"encode", measuring, "measured again"},
        {"difference", measuring, "measured again"}, {"difference", comparing, "measured again"},
        {"decode", comparing, "measured again"},     {"decode", decoding, "decoded again"},
        {"feed", merging, "encoded again"},          {"weigh", merging, "measured again"},
        {"multiply", merging, "multiplied again"}};
    for (const auto& [kernel, job, cause] : cases) {
        shim::install({.spoilt_kernel = kernel});
        CHECK_FAILS(job(on("cuda")), Device, "in its self-test");
        // Neither a self-test nor a launch for one sampled row has that many.
        shim::install({.spoilt_kernel = kernel, .spoilt_from_rows = 16});
        CHECK_FAILS(job(on("cuda")), Device, cause);
    }
}

TEST_CASE_FIXTURE(SmallJob, "a job that waits for a hung card can be cancelled") {
    shim::install();
    convert(plan, {folder.fresh()}, on("cuda"));
    const long calls = shim::settled().calls;
    // While it wakes, and in the job's own batch.
    for (const long hanging : {20L, calls - 4}) {
        shim::install({.hanging_call = hanging});
        std::stop_source stop;
        JobContext gpu = on("cuda");
        gpu.stop = stop.get_token();
        const std::jthread user([&] {
            while (!shim::is_hanging()) std::this_thread::yield();
            stop.request_stop();
        });
        CHECK_FAILS(convert(plan, {folder.fresh()}, gpu), Cancelled, "");
        shim::revive();
        CHECK(shim::settled().faults.empty());
    }
}

TEST_CASE("a NaN is the source's fault, not the GPU's") {
    Folder folder;
    shim::install();
    const auto source = Model{{weight("a", {2, 256})}}.poke("a.weight", 6, "\xC0\x7F").save(folder);
    for (const char* format : {"int8-convrot", "q4_k"}) {
        const PlanPtr plan = make_plan(source, everything(format));
        CHECK_FAILS(convert(plan, {folder.fresh("")}, on("cuda")), BadValues, "NaN at row 0, column 3");
        CHECK_FAILS(measured_csv(plan, on("cuda")), BadValues, "NaN at row 0, column 3");
    }
}

TEST_CASE("the device list says why there is no GPU") {
    const auto ask_for_gpu = [](const shim::Machine& machine) {
        shim::install(machine);
        CHECK(on("auto").gpu->lease({}) == nullptr);
        on("cuda");
    };
    CHECK_FAILS(ask_for_gpu({.missing_symbol = "cuInit"}), Device, "no NVIDIA driver");
    CHECK_FAILS(ask_for_gpu({.missing_symbol = "cuMemAlloc_v2"}), Device, "too old");
    CHECK_FAILS(ask_for_gpu({.driver_version = 11040}), Device, "offers CUDA 11.4");
    CHECK_FAILS(ask_for_gpu({.devices = 0}), Device, "finds no GPU");
    CHECK_FAILS(ask_for_gpu({.generation = 6}), Device, "compute capability 6.0");
    shim::install({.devices = 2});
    CHECK(on("cuda:1").gpu->name() == "Stand-in GPU (cuda:1)");
    CHECK_FAILS(on("cuda:2"), Device, "no such GPU");
}

TEST_CASE("the kernel benchmark queues valid work") {
    shim::install();
    CHECK(gpu::cuda_devices(shim::resolve).front().time_kernels(format_named("nvfp4").encoding, 2).copy > 0);
    shim::Machine machine = shim::settled();
    // One launch decides how many go into each of three batches.
    CHECK(machine.launches.size() == 2);
    for (const char* kernel : {"decode_nvfp4", "encode_nvfp4"}) {
        CHECK(machine.launches[kernel] > 1);
        CHECK(machine.launches[kernel] % 3 == 1);
    }
    CHECK(machine.faults.empty());
}

TEST_SUITE_END();

}  // namespace
}  // namespace ql::test
