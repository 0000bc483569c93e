#include "core/base/escaping.h"
#include "core/os/system.h"
#include "core/report/tables.h"
#include "core/request/order.h"
#include "core/request/prepare.h"
#include "core/runtime/measurement_cache.h"
#include "tests/support/check.h"

namespace ql::test {
namespace {

Model six_matrices() {
    Model model;
    for (int block = 0; block < 6; ++block) model.add(weight(fmt::format("blocks.{}.q", block), {64, 256}));
    return model;
}

/// A fit that has to mix its two formats.
ConvertRequest fitting(const Path& source) {
    return {.input = {.source = {source},
                      .selection = {.include = {"."}},
                      .formats = {&format_named("int8-convrot"), &format_named("w4a8")}},
            .goal = {.size = 85'000}};
}

/// Whatever is asked of it fails, so a job that succeeds on it has computed nothing.
class AbsentDevice : public Backend {
public:
    std::string name() const override { return "Absent"; }
    std::unique_ptr<Worker> make_worker() const override { fail(ErrorCode::Device, "the device was used"); }
};

TEST_CASE("planning and fitting obey a stop") {
    Folder folder;
    const ConvertRequest request = fitting(six_matrices().save(folder)->path());
    const FitTable table = prepare_fit(request.input, {});

    std::stop_source stop;
    stop.request_stop();
    const JobContext stopped{.stop = stop.get_token()};
    CHECK_FAILS(prepare(ConvertRequest{.input = request.input}, stopped), Cancelled, "");
    CHECK_FAILS(prepare(MeasureRequest{.input = request.input}, stopped), Cancelled, "");
    CHECK_FAILS(table.for_size(*request.goal.size, stopped.stop), Cancelled, "");
}

TEST_CASE("a cache spares a second fit its measuring, for the same file and the same scales only") {
    Folder folder;
    const Path source = six_matrices().save(folder)->path();
    const JobContext working{.measurements = std::make_shared<MeasurementCache>()};
    JobContext idle = working;
    idle.backend = std::make_shared<AbsentDevice>();
    const auto recipe_of = [](const ConvertRequest& request, const JobContext& context) {
        return recipe_text(prepare(request, context).plan->recipe);
    };

    ConvertRequest request = fitting(source);
    const std::string uncached = recipe_of(request, {});
    CHECK(recipe_of(request, working) == uncached);
    CHECK(recipe_of(request, idle) == uncached);

    request.input.selection.scales = ScaleMode::Search;
    CHECK_FAILS(recipe_of(request, idle), Device, "used");
    // The fault has put the earlier figures in doubt.
    CHECK_FAILS(recipe_of(fitting(source), idle), Device, "used");

    recipe_of(fitting(source), working);
    six_matrices().add(weight("norm", {4})).write(source);
    CHECK_FAILS(recipe_of(fitting(source), idle), Device, "used");
}

TEST_CASE("the command keeps a fit as its goal, and holds no raw control character") {
    ConvertRequest request = fitting("a.safetensors");
    request.input.selection.format = &format_named("fp32");
    request.input.selection.pins["it's\x1b[2J\n"] = {};
    const std::string command = convert_command(request, PathStyle::Absolute, {Shell::Posix});
    CHECK_HOLDS(command, "--format 'int8-convrot,w4a8' --target-size 85000");
    CHECK(printable(command) == command);
    CHECK(convert_command(request, PathStyle::Absolute, {Shell::PowerShell, "a b"}).starts_with(R"(& "a b)"));
    CHECK_FAILS(convert_command(request, PathStyle::Absolute, {Shell::CommandPrompt}), Usage, "control character");

    request.goal = {};
    CHECK_HOLDS(convert_command(request), "--format fp32 --include");
    request.input.selection.pins[std::string("a\0b", 3)] = {};
    CHECK_FAILS(convert_command(request), Usage, "NUL");
}

TEST_CASE("a plan knows what its own file needs, markers and mixes included") {
    Folder folder;
    const CheckpointPtr source = six_matrices().save(folder);
    Selection selection = everything("fp8");
    CHECK(plan_requirements(*make_plan(source, selection)).front() == "Needs ComfyUI 0.4.0.");

    selection.pins["blocks.2.q"] = Pin::parse("w4a8");
    const std::string mixed = join(plan_requirements(*make_plan(source, selection)), " ");
    CHECK_HOLDS(mixed, "fp8: native on");
    CHECK_HOLDS(mixed, "w4a8: native on");
    CHECK_HOLDS(mixed, format_named("w4a8").comfy.since.text());
    CHECK(plan_requirements(*make_plan(source, everything("fp16"))).empty());
}

TEST_CASE("a plan warns first that its file will not work, and of a format that pins leave unused") {
    Folder folder;
    Selection selection = everything("fp8");
    selection.exclude = {"mistyped"};
    selection.pins[kLayer] = Pin::parse("w4a8");
    const Model model = Model{{weight(kLayer, {64, 256}), filled("odd.weight", DType::I8, {4, 4})}}.set_marker(
        "odd", R"({"format": "unheard-of"})");
    selection.include = {"blocks"};
    const PlanPtr plan = make_plan(model.save(folder), selection);
    plan->require_runnable();
    CHECK_HOLDS(plan->warnings.at(0), "unheard-of");
    CHECK_HOLDS(join(plan->warnings, " "), "no layer becomes fp8");
}

TEST_CASE("an order writes the plan that was seen, or nothing") {
    Folder folder;
    ConvertRequest request = fitting(six_matrices().save(folder)->path());
    request.destination = folder / "out.safetensors";
    request.input.selection.recipe = to_text(folder / "mine.json");
    Recipe recipe = generic_recipe();
    write_bytes(folder / "mine.json", recipe_text(recipe));
    const PlanPtr seen = prepare(request, {}).plan;
    const Order order{request, digest_of(*seen)};

    const OrderSummary summary = carry_out(order, {});
    CHECK(std::filesystem::file_size(request.destination) == seen->file.size);
    CHECK_HOLDS(receipt_for(order, summary, {}), os::sha256_of(read_bytes(request.destination)));

    // Other scales give the same header.
    recipe.scales = ScaleMode::Search;
    write_bytes(folder / "mine.json", recipe_text(recipe));
    CHECK_FAILS(receipt_for(order, summary, {}), Io, "changed after this job");
    std::filesystem::remove(request.destination);
    CHECK_FAILS(carry_out(order, {}), Refused, "since the plan was shown");
    CHECK(!os::state_of(request.destination));
}

TEST_CASE("an order replaces only the file that was agreed to") {
    Folder folder;
    six_matrices().write(folder / "a_bf16.safetensors");
    const Path taken = folder / "a_mixed.safetensors";
    write_bytes(taken, "first");

    const Order order{fitting(folder / "a_bf16.safetensors")};
    OrderOutline outline;
    const auto note = [&](const OrderOutline& known) { outline = known; };
    CHECK_OFFERS(carry_out(order, {}, note), Exists, Replace);
    CHECK(outline.plan_summary.empty());
    const Order agreed = mended(order, outline, {RemedyKind::Replace}).value();

    write_bytes(taken, "a later one");
    CHECK_OFFERS(carry_out(agreed, {}, note), Exists, Replace);
    CHECK(read_bytes(taken) == "a later one");
    const OrderSummary summary = carry_out(mended(agreed, outline, {RemedyKind::Replace}).value(), {});
    CHECK(std::filesystem::file_size(taken) == summary.outline.bytes);
}

}  // namespace
}  // namespace ql::test
