// What released versions wrote, which every later one must write or open. See tests/fixtures/README.md.

#include "core/jobs/demo.h"
#include "core/os/system.h"
#include "core/report/documents.h"
#include "tests/support/check.h"

#include <nlohmann/json.hpp>

#include <sstream>

namespace ql::test {
namespace {

/// The lines of hashes.txt, as "FORMAT MODE" and the rest.
std::map<std::string, std::string> released_hashes() {
    std::map<std::string, std::string> hashes;
    std::istringstream lines(read_bytes("tests/fixtures/hashes.txt"));
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with('#')) continue;
        const std::size_t end_of_mode = line.find(' ', line.find(' ') + 1);
        hashes[line.substr(0, end_of_mode)] = line.substr(end_of_mode + 1);
    }
    return hashes;
}

std::string short_hash(const Checkpoint& file) { return os::sha256_of(read_bytes(file.path())).substr(0, 32); }

/// Requires every field of `old`, at any depth, to have its value in `now` too. Figures may differ in the last digits,
/// because each instruction set totals the errors of encoding in its own order.
void check_same_fields(const Json& old, const Json& now) {
    const Json old_fields = old.flatten();
    const Json new_fields = now.flatten();
    for (const auto& field : old_fields.items()) {
        INFO(field.key());
        REQUIRE(new_fields.contains(field.key()));
        const Json& value = new_fields[field.key()];
        if (field.value().is_number_float()) {
            CHECK(value.get<double>() == doctest::Approx(field.value().get<double>()).scale(0).epsilon(1e-6));
        } else {
            CHECK(value == field.value());
        }
    }
}

TEST_CASE("each format and scale mode writes its released bytes, and decodes to its released values") {
    Folder folder;
    const auto source = Model::of(*Checkpoint::open("tests/interop/fixtures/source.safetensors"))
                            .add(weight("from_bf16", {160, 512}, DType::BF16))
                            .add(weight("from_f16", {32, 256}, DType::F16))
                            .add(weight("from_f32", {32, 768}, DType::F32))
                            .add(weight("norm", {256}))
                            .save(folder);
    std::map<std::string, std::string> released = released_hashes();

    for (const Format& format : all_formats()) {
        for (const ScaleMode mode : {ScaleMode::Standard, ScaleMode::MseClip, ScaleMode::Search}) {
            Selection selection = everything(format.name);
            selection.scales = mode;
            const auto output = converted(folder, source, selection);
            const auto decoded = converted(folder, output, everything("fp32"));

            const std::string name = fmt::format("{} {}", format.name, scale_mode_name(mode));
            const std::string hashes = fmt::format("{} {}", short_hash(*output), short_hash(*decoded));
            CHECK_MESSAGE(released[name] == hashes, "now: ", name, " ", hashes);
            released.erase(name);
        }
    }
    CHECK_MESSAGE(released.empty(), "a released format is gone");
}

TEST_CASE("a recipe saved by 1.0.0 opens whole, and gives the file and the receipt that it gave then") {
    Folder folder;
    const std::string saved = "tests/fixtures/1.0.0/recipe.json";
    CHECK(recipe_text(load_recipe(saved)) == read_bytes(saved));

    const PlanPtr plan = make_plan(Checkpoint::open(write_demo(folder.path(), {})), {.recipe = saved});
    const ConvertResult result = convert(plan, {.destination = folder.fresh(), .verify = true}, {});

    Json old = Json::parse(read_bytes("tests/fixtures/1.0.0/receipt.json"));
    const Json now = Json::parse(receipt_json(result, result.verification.value_or(Verification())));
    for (const char* circumstance : {"/program_version", "/created_utc", "/seconds", "/device", "/source/path",
                                     "/source/files/0/path", "/output/path", "/warnings"}) {
        const Json::json_pointer field(circumstance);
        CHECK(old.at(field).type() == now.at(field).type());
        old[field] = now[field];
    }
    check_same_fields(old, now);
    CHECK(parse_recipe(old["recipe"].dump(), "the receipt").name == "my-moss");
}

TEST_CASE("a calibration of version 1 opens whole") {
    const CalibrationFile file = CalibrationFile::open("tests/fixtures/calibration-1.safetensors");
    REQUIRE(file.entries.size() == 1);
    const CalibrationEntry& entry = file.entries.front();
    CHECK(entry.name == "blocks.0.q");
    CHECK(entry.samples == 300);
    CHECK(entry.peak == 8);
    CHECK(entry.sensitivity == 0.25F);
    CHECK(entry.read_squares().at(5) == doctest::Approx(64));
    CHECK(entry.read_inputs().moment().rank == 8);
}

TEST_CASE("every released recipe keeps its name") {
    constexpr std::string_view kNames =
        "anima chroma clip cosmos-predict2 ernie-image flux flux2 gemma gemma4 generic hunyuan-video ideogram4 krea2 "
        "ltx ltx2 minimax-h3 mistral moss-image moss-image-dit moss-image-te qwen-image qwen-image-2.1 qwen2.5-vl "
        "qwen3 qwen3-vl qwen3.5 sd sd3 sdxl t5 t5-xxl wan z-image";
    for (const std::string_view name : split(kNames, ' ')) CHECK(load_recipe(std::string(name)).name == name);
}

}  // namespace
}  // namespace ql::test
