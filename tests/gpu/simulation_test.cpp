// Large jobs on the stand-in driver's model of time. `./dev bench gpu` prints the figures.

#include "core/jobs/measure.h"
#include "gpu/batch.h"
#include "tests/gpu/contexts.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

constexpr std::size_t kLargeCard = std::size_t{8} << 30U;
/// So slow that a band's copies and kernel each take about as long as its file access does here.
constexpr shim::Speeds kSlowMotion{.seconds_per_call = 1e-5, .bus_bytes_per_second = 1e9, .weights_per_second = 5e8};

/// Layers whose bands are all alike, so that the stand-in computes only the first.
CheckpointPtr repeated_bands(Folder& folder, int layers, std::size_t bands_per_layer) {
    const std::string band = weight("band", {512, 4096}).read_text();
    std::string bytes;
    for (std::size_t i = 0; i < bands_per_layer; ++i) bytes += band;
    Tensor tensor = literal_tensor("", DType::BF16, {512 * bands_per_layer, 4096}, std::move(bytes));
    Model model;
    for (int i = 0; i < layers; ++i) {
        tensor.name = fmt::format("blocks.{}.q.weight", i);
        model.add(tensor);
    }
    return model.save(folder);
}

/// File access, copies to the card, kernels, and copies from it.
std::vector<std::vector<shim::Interval>> activities_of(const shim::Machine& machine) {
    return {machine.between_batches, machine.timeline.of(shim::Engine::Upload),
            machine.timeline.of(shim::Engine::Compute), machine.timeline.of(shim::Engine::Download)};
}

/// With its self-tests done.
JobContext tested_for(const PlanPtr& plan, Folder& folder, gpu::CardTiming timing = kEagerCard) {
    shim::install({.replays = true, .memory = kLargeCard});
    JobContext context = on("cuda", 0, timing);
    convert(plan, {.destination = folder / "output", .replace = true}, context);
    return context;
}

double seconds_to_convert(const PlanPtr& plan, Folder& folder, const JobContext& context) {
    std::filesystem::remove(folder / "output");
    return convert(plan, {folder / "output"}, context).seconds;
}

TEST_SUITE_BEGIN("gpu");

TEST_CASE("file access, copies and kernels overlap") {
    Folder folder;
    const PlanPtr plan = make_plan(repeated_bands(folder, 2, 8), everything("int8-rowwise"));
    JobContext context = tested_for(plan, folder);
    context.threads = 4;
    shim::install(
        {.speeds = {.bus_bytes_per_second = 1e8, .weights_per_second = 5e7}, .replays = true, .memory = kLargeCard});
    seconds_to_convert(plan, folder, context);

    const auto activities = activities_of(shim::settled());
    for (const auto& other : {activities[0], activities[1], activities[3]})
        CHECK(shim::seconds_together({activities[2], other}, 2) > 0);
}

TEST_SUITE_END();

TEST_CASE("simulated figures" * doctest::skip()) {
    Folder folder;
    const CheckpointPtr source = repeated_bands(folder, 32, 8);
    const double gigabytes = static_cast<double>(source->file_bytes()) / 1e9;
    const PlanPtr light = make_plan(source, everything("int8-convrot"));

    const JobContext tested = tested_for(light, folder);
    shim::install({.speeds = kSlowMotion, .replays = true, .memory = kLargeCard});
    const std::uint64_t staged_before = gpu::bytes_staged();
    seconds_to_convert(light, folder, tested);
    const shim::Machine machine = shim::settled();
    CHECK(machine.faults.empty());
    fmt::print(
        "Simulated, for each GB of int8-convrot: {:.0f} driver calls, {:.0f} waits, {:.1f} MB copied on the host\n",
        static_cast<double>(machine.calls) / gigabytes, static_cast<double>(machine.syncs) / gigabytes,
        static_cast<double>(gpu::bytes_staged() - staged_before) / 1e6 / gigabytes);

    const auto activities = activities_of(machine);
    const auto alone = [&](std::size_t which) { return shim::seconds_together({activities[which]}, 1); };
    fmt::print(
        "Simulated: file access {:.2f} s, uploads {:.2f} s, kernels {:.2f} s and downloads {:.2f} s, within {:.2f} s\n",
        alone(0), alone(1), alone(2), alone(3), shim::seconds_together(activities, 1));

    Selection search = everything("q4_k");
    search.scales = ScaleMode::Search;
    const PlanPtr heavy = make_plan(source, search);
    JobContext shared = tested_for(heavy, folder, {.seconds_to_linger = 0});
    shared.demands_gpu = false;
    const shim::Speeds usual{0.3, 1e-5, 12e9, 5e9};
    const std::vector<std::pair<const char*, shim::Machine>> cards{
        {"a card that starts in 0.3 s", {.speeds = usual}},
        {"a card that starts in 10 s", {.speeds = {.seconds_to_start = 10}}},
        {"a card that encodes ten million weights a second", {.speeds = {.weights_per_second = 1e7}}},
        {"a card that hangs as it starts", {.hanging_call = 0}},
        {"a card that hangs in the middle", {.speeds = usual, .hanging_call = 400}}};
    for (auto [name, card] : cards) {
        card.replays = true;
        card.memory = kLargeCard;
        std::array<double, 5> ratios{};
        for (double& ratio : ratios) {
            const double on_cpu = seconds_to_convert(heavy, folder, {});
            shim::install(card);
            ratio = seconds_to_convert(heavy, folder, shared) / on_cpu;
            shim::revive();
            CHECK(shim::settled().faults.empty());
        }
        std::ranges::sort(ratios);
        fmt::print("Simulated: searched q4_k under auto with {}: {:.2f} of the CPU's time ({:.2f} to {:.2f})\n", name,
                   ratios[2], ratios.front(), ratios.back());
    }
}

}  // namespace
}  // namespace ql::test
