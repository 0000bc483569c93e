// Whole jobs on the stand-in driver, and what happens when it misbehaves.

#include "core/jobs/measure.h"
#include "core/report/documents.h"
#include "gpu/cuda_backend.h"
#include "tests/gpu/shim/fake_driver.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

JobContext on(const std::string& device, unsigned threads = 1) {
    JobContext context{.threads = threads};
    choose_device(context, gpu::cuda_devices(shim::resolve), device);
    return context;
}

struct SmallJob {
    Folder folder;
    CheckpointPtr source = Model{{weight("a", {4, 256})}}.save(folder);
    PlanPtr plan = make_plan(source, everything("int8-rowwise"));
    std::string wanted = read_bytes(convert(plan, {folder.fresh()}, {}).destination);
};

TEST_SUITE_BEGIN("gpu");

TEST_CASE("jobs give the CPU's file and figures, on several streams") {
    Folder folder;
    // The ragged layer and the large rotation stay on the CPU.
    const auto source = Model{{weight("a", {32, 256}), weight("b", {32, 512}, DType::F32), weight("c", {32, 1024}),
                               weight("d", {3, 50}, DType::F16)}}
                            .save(folder);
    const shim::Machine& machine = shim::install();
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
        CHECK(to_csv(measurement_table(measure(source, trials_of({&plan, 1}), true, gpu))) ==
              to_csv(measurement_table(measure(source, trials_of({&plan, 1}), true, {}))));
        CHECK(to_csv(comparison_table(compare(line_up(source, output), gpu))) ==
              to_csv(comparison_table(compare(line_up(source, output), {}))));
    }
    CHECK(machine.launches > 100);
    CHECK(machine.most_streams > 1);
    CHECK(machine.faults.empty());
    CHECK(shim::leaks() == 0);
}

TEST_CASE("the largest run leaves all workers together far under 512 MB") {
    Folder folder;
    const shim::Machine& machine = shim::install();
    const JobContext gpu = on("cuda");
    const PlanPtr plan =
        make_plan(Model{{weight("a", {gpu.backend->weights_per_run() / 16384, 16384}, DType::F32)}}.save(folder),
                  everything("int8-rowwise"));
    measure(plan->source, trials_of({&plan, 1}), true, gpu);
    CHECK(machine.peak_memory > 16 * gpu.backend->weights_per_run());
    CHECK(machine.peak_memory * gpu.backend->max_workers() < 150'000'000);
}

TEST_CASE_FIXTURE(SmallJob, "whichever driver call fails, auto gives the right file and cuda gives none") {
    shim::Machine& machine = shim::install();
    convert(plan, {folder.fresh()}, on("cuda"));
    const long calls = machine.calls;
    REQUIRE(calls > 50);
    long fallbacks = 0;
    for (long failing = 0; failing < calls; ++failing) {
        INFO("call ", failing);
        shim::install({.failing_call = failing});
        const ConvertResult result = convert(plan, {folder.fresh()}, on("auto"));
        CHECK(read_bytes(result.destination) == wanted);
        CHECK(machine.faults.empty());
        if (result.device.fallback_reason.empty()) continue;
        ++fallbacks;
        CHECK_HOLDS(result.device.name, "CPU");
        shim::install({.failing_call = failing});
        const std::size_t files = folder.names().size();
        CHECK_FAILS(convert(plan, {folder.fresh()}, on("cuda")), Device, "CUDA error");
        CHECK(folder.names().size() == files);
        CHECK(shim::leaks() == 0);
    }
    CHECK(fallbacks > calls / 2);
}

TEST_CASE_FIXTURE(SmallJob, "a full card sends the job to the CPU") {
    shim::install({.memory = 1000});
    CHECK_HOLDS(convert(plan, {folder.fresh()}, on("auto")).device.fallback_reason, "unload other models");
}

TEST_CASE_FIXTURE(SmallJob, "wrong results are caught by the self-test, or later by the sampled rows") {
    const shim::Machine& machine = shim::install();
    convert(plan, {folder.fresh()}, on("cuda"));
    for (const auto& [first_spoilt, cause] :
         {std::pair{0L, "in its self-test"}, {machine.launches - 1, "encoded again on the CPU"}}) {
        shim::install({.spoil_from_launch = first_spoilt});
        const ConvertResult result = convert(plan, {folder.fresh()}, on("auto"));
        CHECK_HOLDS(result.device.fallback_reason, cause);
        CHECK(read_bytes(result.destination) == wanted);
        shim::install({.spoil_from_launch = first_spoilt});
        CHECK_FAILS(convert(plan, {folder.fresh()}, on("cuda")), Device, "gave wrong results");
    }
}

TEST_CASE("a NaN is the source's fault, not the GPU's") {
    Folder folder;
    shim::install();
    CHECK_FAILS(converted(folder, Model{{weight("a", {2, 256})}}.poke("a.weight", 6, "\xC0\x7F").save(folder),
                          everything("int8-convrot"), on("cuda")),
                BadValues, "NaN at row 0, column 3");
}

TEST_CASE("the device list says why there is no GPU") {
    const auto ask_for_gpu = [](const shim::Machine& machine) {
        shim::install(machine);
        CHECK_HOLDS(on("auto").backend->name(), "CPU");
        on("cuda");
    };
    CHECK_FAILS(ask_for_gpu({.missing_symbol = "cuInit"}), Device, "no NVIDIA driver");
    CHECK_FAILS(ask_for_gpu({.missing_symbol = "cuMemAlloc_v2"}), Device, "too old");
    CHECK_FAILS(ask_for_gpu({.driver_version = 11040}), Device, "offers CUDA 11.4");
    CHECK_FAILS(ask_for_gpu({.devices = 0}), Device, "finds no GPU");
    CHECK_FAILS(ask_for_gpu({.generation = 6}), Device, "compute capability 6.0");
    shim::install({.devices = 2});
    CHECK(on("cuda:1").backend->name() == "Stand-in GPU (cuda:1)");
    CHECK_FAILS(on("cuda:2"), Device, "no such GPU");
}

TEST_CASE("the kernel benchmark queues valid work") {
    const shim::Machine& machine = shim::install();
    CHECK(gpu::cuda_devices(shim::resolve).front().time_kernels(format_named("nvfp4").encoding, 2).copy > 0);
    CHECK(machine.launches == 4);
    CHECK(machine.faults.empty());
}

TEST_SUITE_END();

}  // namespace
}  // namespace ql::test
