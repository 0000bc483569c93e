// Jobs under `auto`, whose bands the CPU and the stand-in GPU share.

#include "core/compute/selftest.h"
#include "core/jobs/measure.h"
#include "core/report/documents.h"
#include "core/request/prepare.h"
#include "core/runtime/measurement_cache.h"
#include "tests/gpu/contexts.h"
#include "tests/support/check.h"
#include "tests/support/slow_cpu.h"

#include <fmt/ranges.h>

namespace ql::test {
namespace {

/// The job then lasts over a second, in which the card wakes even under a sanitizer on a busy machine.
constexpr double kSlowBandSeconds = 0.1;

/// Many layers of one band, on a CPU so slow that the GPU has time to wake.
struct SharedJob {
    SharedJob() {
        Model model;
        for (int i = 0; i < 24; ++i) model.add(weight(fmt::format("blocks.{}.q", i), {16, 256}));
        plan = make_plan(model.save(folder), everything("int8-rowwise"));
        wanted = read_bytes(convert(plan, {folder.fresh()}, {}).destination);
    }

    /// The self-tests would take the fibers longer than the whole job, so they are done beforehand.
    JobContext tested_card(double seconds_per_band = kSlowBandSeconds) {
        shim::install({.replays = true});
        JobContext context = on("auto", 2);
        context.demands_gpu = true;
        convert(plan, {folder.fresh()}, context);
        context.demands_gpu = false;
        context.backend = slow_cpu(seconds_per_band);
        return context;
    }

    DeviceUse convert_rightly(const JobContext& context) {
        const ConvertResult result = convert(plan, {folder.fresh()}, context);
        CHECK(read_bytes(result.destination) == wanted);
        return result.device;
    }

    Folder folder;
    PlanPtr plan;
    std::string wanted;
};

/// All those of waking the card and of its first batches.
constexpr long kEarlyCalls = 100;

TEST_SUITE_BEGIN("gpu");

TEST_CASE_FIXTURE(SharedJob, "both devices take bands, and the reports say how many") {
    const JobContext context = tested_card();
    shim::install({.replays = true});
    const ConvertResult result = convert(plan, {.destination = folder.fresh(), .verify = true}, context);
    CHECK(read_bytes(result.destination) == wanted);

    const std::vector<DeviceShare>& shares = result.device.shares;
    REQUIRE(shares.size() == 2);
    const double on_gpu = shares[shares[0].name == "Stand-in GPU (cuda:0)" ? 0 : 1].share;
    CHECK(on_gpu * 24 == doctest::Approx(shim::settled().launches["encode_int8"]));
    CHECK(shares[0].share + shares[1].share == doctest::Approx(1));
    CHECK(result.device.name == shares[0].name);
    CHECK_HOLDS(result.device.text(), "% and ");
    CHECK_HOLDS(receipt_json(result, result.verification.value_or(Verification())), "device_shares");
}

TEST_CASE_FIXTURE(SharedJob, "the figures that a fit chooses by do not depend on who took which band") {
    const JobContext context = tested_card();
    const Measurement shared = measure(plan->source, trials_of({&plan, 1}), false, context);
    const Measurement alone = measure(plan->source, trials_of({&plan, 1}), false, {});
    CHECK(shared.device.shares.size() == 2);
    for (std::size_t i = 0; i < alone.trials.size(); ++i)
        CHECK(shared.trials[i].errors.sums == alone.trials[i].errors.sums);
}

TEST_CASE_FIXTURE(SharedJob, "a small job does not even start the driver") {
    shim::install();
    CHECK(convert_rightly(on("auto", 2, {})).shares.size() == 1);
    CHECK(shim::settled().calls == 0);
}

TEST_CASE_FIXTURE(SharedJob, "without a driver, the job says nothing of a GPU") {
    JobContext context = on("auto");
    context.backend = slow_cpu(0.001);
    shim::install({.missing_symbol = "cuInit"});
    const DeviceUse use = convert_rightly(context);
    CHECK(use.fallback_reason == "");
    CHECK(use.text() == context.backend->name());
}

TEST_CASE_FIXTURE(SharedJob, "whichever driver call fails, the CPU takes over and the file is right") {
    long fallbacks = 0;
    JobContext context = tested_card(0.003);
    for (long failing = 0; failing < kEarlyCalls; ++failing) {
        INFO("call ", failing);
        shim::install({.replays = true, .failing_call = failing});
        const DeviceUse use = convert_rightly(context);
        CHECK(shim::settled().faults.empty());
        if (!use.fallback_reason.empty()) ++fallbacks;
        // A driver that cannot even list its cards counts as none, for good.
        if (std::isinf(context.gpu->seconds_to_wake())) context = tested_card(0.003);
    }
    CHECK(fallbacks > 0);
}

TEST_CASE_FIXTURE(SharedJob, "whichever driver call hangs, the job ends without it") {
    long outlived = 0;
    const JobContext context = tested_card(0.003);
    for (long hanging = 0; hanging < kEarlyCalls; ++hanging) {
        INFO("call ", hanging);
        shim::install({.replays = true, .hanging_call = hanging});
        convert_rightly(context);
        if (shim::is_hanging()) ++outlived;
        // What was given up runs now, long after its job.
        shim::revive();
        CHECK(shim::settled().faults.empty());
    }
    CHECK(outlived > 0);
}

TEST_CASE_FIXTURE(SharedJob, "a band that the card is slow with goes back to the CPU") {
    const JobContext context = tested_card();
    shim::install({.speeds = {.seconds_per_call = 30 * kSlowBandSeconds}, .replays = true});
    const DeviceUse use = convert_rightly(context);
    CHECK(use.shares.size() == 1);
    CHECK(use.fallback_reason == "");
    CHECK(shim::settled().launches["encode_int8"] > 0);
}

TEST_CASE_FIXTURE(SharedJob, "a batch that fails after it was given up takes the card out") {
    const JobContext context = tested_card(0.01);
    shim::install({.speeds = {.weights_per_second = 1e5}, .replays = true, .failing_sync = 0});
    const std::shared_ptr<void> awake = context.hold_gpu();
    std::unique_ptr<Lease> lease = context.gpu->lease({});

    RowBuffer rows;
    RowBuffer codes;
    const Encoding encoding = plan->layers[0].choice.encoding;
    lease->set_limits({}, Clock::now());
    CHECK_FAILS(lease->encode(test_rows({Codec::Bf16, encoding, 16, 256}, rows), codes.shaped(encoding, 16, 256)),
                Device, "in time");
    lease.reset();
    // Only closing the card lets this return.
    CHECK(shim::settled().faults.empty());
    CHECK_FAILS(context.gpu->lease({}), Device, "CUDA error");
}

TEST_CASE_FIXTURE(SharedJob, "a full card leaves the job to the CPU, and says why") {
    const JobContext context = tested_card();
    shim::install({.memory = 1000});
    CHECK_HOLDS(convert_rightly(context).fallback_reason, "unload other models");
}

TEST_CASE_FIXTURE(SharedJob, "after a wrong result nothing of the card is kept, and it gets no more work") {
    const JobContext context = tested_card();
    shim::install({.replays = true, .spoilt_kernel = "encode"});
    const DeviceUse use = convert_rightly(context);
    CHECK_HOLDS(use.fallback_reason, "encoded again on the CPU");
    CHECK(use.shares.size() == 1);

    shim::install();
    CHECK_HOLDS(convert_rightly(context).fallback_reason, "gave wrong results");
    CHECK(shim::settled().calls == 0);
}

TEST_CASE_FIXTURE(SharedJob, "a card that another job catches with a wrong result loses its bands of this one") {
    JobContext context = tested_card();
    JobContext other = context;
    other.demands_gpu = true;
    // The job needs no kernel of this kind, so it cannot notice by itself.
    shim::install({.replays = true, .spoilt_kernel = "encode_e4m3"});
    bool is_caught = false;
    context.on_progress = [&](const Progress& progress) {
        if (progress.done < progress.total || std::exchange(is_caught, true)) return;
        Folder elsewhere;
        CHECK_FAILS(converted(elsewhere, plan->source, everything("fp8"), other), Device, "wrong results");
    };
    context.measurements = std::make_shared<MeasurementCache>();
    measure(plan->source, trials_of({&plan, 1}), false, {.measurements = context.measurements});

    const DeviceUse use = convert_rightly(context);
    CHECK(use.text() == context.backend->name());
    CHECK_HOLDS(use.fallback_reason, "wrong results");
    CHECK(context.measurements->of(*plan->source)->empty());
}

TEST_CASE("a band that the card gives up halfway counts once") {
    // A small card takes each layer in two runs. They are all alike, so the stand-in computes only the first.
    const std::string run = weight("run", {64, 4096}).read_text();
    Model model;
    Model lora;
    for (int i = 0; i < 4; ++i) {
        model.add(literal_tensor(fmt::format("blocks.{}.q.weight", i), DType::BF16, {128, 4096}, run + run));
        lora.add(tensor_of(fmt::format("blocks.{}.q.lora_up.weight", i), {128, 1}, std::vector<float>(128, 0.5F)));
        lora.add(tensor_of(fmt::format("blocks.{}.q.lora_down.weight", i), {1, 4096}, gaussian(4096)));
    }
    Folder folder;
    const CheckpointPtr source = model.save(folder);
    const PlanPtr plan = make_plan(source, everything("mxfp8"));
    const CheckpointPtr output = converted(folder, source, everything("mxfp8"));
    ConvertRequest request{.input = {.source = {source->path()}, .selection = everything("mxfp8")}};
    request.input.source.adapters = {{lora.save(folder)->path()}};
    const PlanPtr merge = prepare(request, {}).plan;

    const std::vector<std::function<std::string(const JobContext&)>> jobs{
        [&](const JobContext& on) {
            const Measurement measured = measure(source, trials_of({&plan, 1}), true, on);
            return to_csv(measurement_table(measured)) + fmt::format("{}", measured.trials[1].histogram);
        },
        [&](const JobContext& on) { return to_csv(comparison_table(compare(line_up(source, output), on))); },
        [&](const JobContext& on) {
            return read_bytes(convert(merge, {.destination = folder / "merged", .replace = true}, on).destination);
        }};
    const shim::Machine small{.replays = true, .memory = std::size_t{20} << 20U};
    for (const auto& job : jobs) {
        const std::string wanted = job({});
        shim::install(small);
        JobContext context = on("cuda");
        job(context);
        shim::install(small);
        job(context);
        shim::Machine failing = small;
        // The last wait of the first band that the card takes.
        failing.failing_sync = (shim::settled().syncs / 4) - 1;
        REQUIRE(failing.failing_sync > 0);

        shim::install(failing);
        context.demands_gpu = false;
        context.backend = slow_cpu(4 * kSlowBandSeconds);
        CHECK(job(context) == wanted);
        CHECK(shim::settled().syncs > failing.failing_sync);
    }
}

TEST_SUITE_END();

}  // namespace
}  // namespace ql::test
