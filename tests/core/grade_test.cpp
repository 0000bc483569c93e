// Several candidates against one reference, and their grades.

#include "core/jobs/demo.h"
#include "core/jobs/repair.h"
#include "core/report/tables.h"
#include "core/request/comparing.h"
#include "tests/support/check.h"
#include "tests/support/sources.h"

#include <atomic>

namespace ql::test {
namespace {

constexpr const char* kQkv = "double_blocks.0.img_attn.qkv";

/// Counts what is read of another source, or fails instead.
class WatchedBytes final : public ByteSource {
public:
    WatchedBytes(SourcePtr inner, std::atomic<std::uint64_t>* count) : inner_(std::move(inner)), count_(count) {}

    std::string name() const override { return inner_->name(); }
    std::uint64_t size() const override { return inner_->size(); }
    void read(std::uint64_t offset, std::span<std::uint8_t> bytes) const override {
        if (count_ == nullptr) fail(ErrorCode::Io, "the drive is gone");
        *count_ += bytes.size();
        inner_->read(offset, bytes);
    }

private:
    SourcePtr inner_;
    std::atomic<std::uint64_t>* count_;
};

CheckpointPtr watched(const Checkpoint& file, std::atomic<std::uint64_t>* count) {
    Model model = Model::of(file);
    Tensor& tensor = model.at(std::string(kQkv) + ".weight");
    tensor.source = std::make_shared<WatchedBytes>(tensor.source, count);
    return std::make_shared<Checkpoint>(file.path(), model.tensors, model.metadata);
}

struct Downloads {
    Folder folder;
    CheckpointPtr flux = small_flux().save(folder);

    CheckpointPtr in(std::string_view format, const CheckpointPtr& source = nullptr) {
        return converted(folder, source ? source : flux, {.format = &format_named(format), .requantize = true});
    }
    static Assessment assessed(const CheckpointPtr& reference, const CheckpointPtr& candidate) {
        return assess(compare(line_up(reference, candidate), {}));
    }
    std::string graded(const Model& candidate) {
        const Assessment assessment = assessed(flux, candidate.save(folder));
        return fmt::format("{}: {}", grade_name(assessment.grade), assessment.cause);
    }
};

TEST_CASE_FIXTURE(Downloads, "every format is graded as expected, on weights with outliers too") {
    CHECK(assessed(flux, flux).grade == Grade::Identical);
    const Path path = folder.fresh();
    write_synthetic(path, std::vector<SyntheticTensor>{{"blocks.0.mlp.weight", {256, 1024}, 18}}, {}, {});
    for (const CheckpointPtr& source : {flux, Checkpoint::open(path)}) {
        for (const Format* format : offered_formats()) {
            if (format == &keep_format() || format->name == "bf16") continue;
            const CheckpointPtr result = in(format->name, source);
            const Assessment assessment = assessed(source, result);
            CHECK_MESSAGE(assessment.grade == Grade::Expected, format->name, ": ", assessment.cause);
        }
    }
    CHECK(assessed(in("q8_0"), in("w4a8")).grade == Grade::Expected);
    CHECK(assessed(in("int8-rowwise", Checkpoint::open(path)), Checkpoint::open(path)).grade == Grade::Expected);
    CHECK(assessed(small_all_in_one().save(folder), in("fp8")).grade == Grade::Expected);
}

TEST_CASE_FIXTURE(Downloads, "each fault gets its grade and its cause") {
    const Model sound = Model::of(*in("int8-convrot"));
    const std::string name = kQkv;
    CHECK_HOLDS(graded(Model::of(*in("int8-convrot", in("fp8")))), "worse: Layer");
    CHECK_HOLDS(graded(Model::of(*in("nvfp4", in("w4a8")))), "worse: Layer");
    CHECK_HOLDS(graded(Model::of(*flux).prefix("module.")), "broken");
    CHECK_HOLDS(graded(Model::of(*in("bf16", in("w4a8")))), "have been quantized before");
    CHECK_HOLDS(graded(Model(sound).add(filled(name + ".weight", DType::I8, {256, 256}, 0))),
                "broken: Layer " + name + " holds only zeros");
    CHECK_HOLDS(graded(Model(sound).poke("img_in.weight", 0, "\xC0\x7F")), "broken: Layer img_in holds NaN");
    CHECK_HOLDS(graded(without(sound, "single_blocks.0.linear1")), "broken");
    CHECK_HOLDS(graded(Model(sound).remove(name + ".weight_scale")), "broken");
    CHECK_HOLDS(graded(Model{{weight("other", {8, 8})}}), "broken: It has no layer in common");

    // Rounding anew under the file's own scale would excuse this.
    Model in_fp8 = Model::of(*in("fp8"));
    in_fp8.add(
        float_tensor(name + ".weight_scale", {}, std::array{in_fp8.at(name + ".weight_scale").read_float() / 100}));
    CHECK_HOLDS(graded(in_fp8), "broken: Layer " + name);
}

TEST_CASE_FIXTURE(Downloads, "the repair that a grade offers mends the file") {
    const Model sound = Model::of(*in("int8-convrot"));
    for (const char* marker : {R"({"format": "int8_tensorwise", "convrot": true, "convrot_groupsize": 64})",
                               R"({"format": "int8_tensorwise"})", R"({"convrot": true, "per_row": true})"}) {
        INFO(std::string(marker));
        const CheckpointPtr broken = Model(sound).set_marker(kQkv, marker).save(folder);
        const Comparison comparison = compare(line_up(flux, broken), {});
        const Assessment assessment = assess(comparison);
        CHECK(assessment.grade == Grade::Broken);
        CHECK(comparison.alignment->pairs[assessment.worst_pair.value()].name == kQkv);

        const Mending mending = assessment.mending.value();
        const Path copy =
            convert(plan_repair(broken, mending.assume, mending.overrule).plan, {folder.fresh()}, {}).destination;
        CHECK(assessed(flux, Checkpoint::open(copy)).grade == Grade::Expected);
    }
    CHECK_FALSE(assessed(flux, in("int8-convrot", in("w4a8"))).mending.has_value());
}

TEST_CASE_FIXTURE(Downloads, "a grade says when one repair will not be enough") {
    const char* unrotated = R"({"format": "int8_tensorwise", "convrot": false})";
    const Format* format = &format_named("int8-convrot");
    Model mixed = Model::of(*converted(folder, flux, {.format = format, .pins = {{kQkv, {format, 64}}}}));
    mixed.set_marker(kQkv, unrotated);
    CHECK_FALSE(has(graded(mixed), "compare its result again"));
    mixed.set_marker("single_blocks.0.linear1", unrotated);
    CHECK_HOLDS(graded(mixed), "compare its result again");
}

TEST_CASE_FIXTURE(Downloads, "the reference is read once, and each candidate gets the figures that it would alone") {
    std::atomic<std::uint64_t> bytes_read = 0;
    const CheckpointPtr reference = watched(*flux, &bytes_read);
    std::vector<Comparison> lined_up;
    for (const char* format : {"int8-convrot", "nvfp4", "q4_k"}) lined_up.push_back(line_up(reference, in(format)));
    lined_up.push_back(line_up(reference, watched(*in("fp8"), nullptr)));

    const Comparisons together = compare_all(lined_up, {});
    CHECK(bytes_read == layer_of(*flux, kQkv).bytes());
    CHECK_HOLDS(together.candidates.back().failure.value().what(), "the drive is gone");
    for (std::size_t i = 0; i < 3; ++i) {
        CHECK_FALSE(together.candidates[i].failure.has_value());
        CHECK(to_csv(comparison_table(together.candidates[i].comparison)) ==
              to_csv(comparison_table(compare(lined_up[i], {}))));
    }

    // Nobody is left to read the reference for.
    const Path cut = in("fp8")->path();
    std::filesystem::resize_file(cut, std::filesystem::file_size(cut) - 1);
    bytes_read = 0;
    CHECK_FAILS(compare(line_up(reference, Checkpoint::open(cut)), {}), InvalidFile, "truncated");
    CHECK(bytes_read == 0);
    CHECK_FAILS(compare_all(std::array{line_up(watched(*flux, nullptr), in("fp8"))}, {}), Io, "the drive is gone");
}

TEST_CASE("the error over all layers counts the identical ones, and no indices") {
    Folder folder;
    Model reference{{weight(kLayer, {32, 256}), weight("kept", {32, 256}), filled("positions", DType::I64, {4})}};
    const CheckpointPtr source = reference.save(folder);
    const CheckpointPtr result = converted(folder, source, {.format = &format_named("w4a8"), .include = {kLayer}});
    const auto all_values = [](const Checkpoint& file) {
        std::vector<float> values = values_of(file);
        std::ranges::copy(values_of(file, "kept"), std::back_inserter(values));
        return values;
    };
    CHECK(compare(line_up(source, result), {}).rel_l2().value() ==
          doctest::Approx(error_between(all_values(*source), all_values(*result))).epsilon(1e-5).scale(0));
}

TEST_CASE_FIXTURE(Downloads, "the best file is sound before it is close, and may have to fit a card") {
    const std::vector<Source> candidates{
        {in("int8-convrot", in("fp8"))->path()}, {folder / "missing.gguf"}, {in("w4a8")->path()}, {in("w3a8")->path()}};
    const std::vector<Standing> standings = run(prepare(CompareRequest{{flux->path()}, candidates}), {}).standings;
    CHECK(standings[0].rel_l2 < standings[2].rel_l2);
    CHECK(best_of(standings) == 2U);
    CHECK_HOLDS(grade_text(standings[1].assessment.value()), "It cannot be read");

    GraphicsCard card = card_named("RTX 3060");
    card.memory = 2'000'000'000 + standings[3].bytes.value();
    CHECK(best_of(standings, card) == 3U);
    CHECK_HOLDS(ranking_summary(standings, card), "is the best of the sound files");
    CHECK_HOLDS(ranking_summary(standings, card_named("RTX 3060")), "It fits your");
    CHECK_HOLDS(ranking_summary(standings, card_named("GTX 1080")), "None both fits");
    CHECK_HOLDS(ranking_summary(standings, card), "1 file is worse than expected. 1 file is broken.");
    CHECK(join(short_names(std::array{Standing{"/a/x/m.gguf"}, Standing{"/a/y/m.gguf"}, Standing{"/a/n.gguf"}}), " ") ==
          "x/m.gguf y/m.gguf n.gguf");
}

}  // namespace
}  // namespace ql::test
