// Feeds strangers' bytes to a parser, and whatever it accepts to everything behind it.
//
//     fuzzer CORPUS --target=container|markers|layers|index|recipe [--seed-into=CORPUS]
//     fuzzer FINDING --target=... --keep=FILE      also saves the checkpoint that the finding stands for

#include "core/container/gguf.h"
#include "core/container/safetensors.h"
#include "core/jobs/repair.h"
#include "core/report/documents.h"
#include "core/request/source.h"
#include "core/source/gguf_view.h"
#include "core/target/carry.h"
#include "tests/fuzz/layer_edits.h"
#include "tests/support/calibrations.h"
#include "tests/support/sources.h"

#include <algorithm>
#include <cstdlib>
#include <set>

namespace ql::test {
namespace {

/// Refusals are the right answer to most inputs. Any other exception ends the run as a finding.
bool attempt(const std::function<void()>& action) { return !failure_of(action); }

void require(bool holds, std::string_view promise) {
    if (holds) return;
    fmt::print(stderr, "Broken promise: {}\n", promise);
    std::abort();
}

bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
    return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
}

class Fuzzer {
public:
    Fuzzer() {
        for (const Format& format : all_formats()) {
            (format.is_gguf() ? ggufs_ : layouts_)
                .push_back(
                    quantized(folder_, format.name, {format.row_multiple, std::max(format.column_multiple, 16U)}));
        }
        const auto fixtures = Checkpoint::open("tests/interop/fixtures/layouts.safetensors");
        for (const Layer& layer : fixtures->layers()) {
            if (find_format(layer.name) != nullptr) continue;
            Model& model = layouts_.emplace_back();
            for (const Tensor* tensor : layer.tensors())
                model.add(literal_tensor(kLayer + tensor->name.substr(layer.name.size()), tensor->dtype, tensor->shape,
                                         tensor->read_text()));
        }
        Model{{weight("a", {2, 16})}}.write(folder_ / "one.safetensors");
        layouts_[0].write(folder_ / "two.safetensors");
        recipe_subject_ = Model{
            {weight("layers.0.proj.qkv", {16, 64}), weight("language_model.embed_tokens", {4, 16}),
             weight("norm",
                    {4})}}.save(folder_);
    }

    void write_seeds(const std::string& target, const Path& corpus) {
        std::vector<std::string> seeds;
        for (std::size_t i = 0; i < layouts_.size(); ++i) {
            const Tensor* description = description_of(layouts_[i]);
            if (target == "container")
                seeds.push_back(lay_out_safetensors(layouts_[i].tensors, {{"a", "b"}}).header.substr(8));
            if (target == "layers") seeds.emplace_back(1, static_cast<char>(i));
            for (const char place : {'\0', '\1'}) {
                if (target == "markers" && description != nullptr)
                    seeds.push_back(std::string{static_cast<char>(i), place} + description->read_text());
            }
        }
        if (target == "container") seeds.push_back(read_bytes(folder_ / "one.safetensors"));
        if (target == "gguf") seeds = gguf_seeds();
        if (target == "calibration") seeds = calibration_seeds();
        for (const char* name : {"zip.pt", "legacy.pth", "trainer.ckpt", "several.pt"}) {
            if (target == "pickle") seeds.push_back(read_bytes(interop_fixture(name)));
        }
        if (target == "index")
            seeds.emplace_back(
                R"({"weight_map": {"a.weight": "one.safetensors", "blocks.0.attn.q.weight": "two.safetensors"}})");
        for (const Recipe& recipe : builtin_recipes()) {
            if (target == "recipe") seeds.push_back(recipe_text(recipe));
        }
        for (std::size_t i = 0; i < seeds.size(); ++i) write_bytes(corpus / fmt::format("seed{}", i), seeds[i]);
    }

    void run(const std::string& target, std::string_view input, const Path& keep) {
        attempt([&] {
            if (target == "recipe") return try_recipe(input);
            if (target == "calibration") return try_calibration(input);
            if (target == "pickle") return try_pickle(input);
            if (target == "gguf") return try_gguf(input);
            const Path path = folder_ / (target == "index" ? "input.json" : "input.safetensors");
            if (target == "layers") edited_layer(layouts_, input).write(path);
            else if (target == "markers") with_marker(input).write(path);
            else if (target == "container" && input.starts_with('{')) write_with_data(path, input);
            else write_bytes(path, input);
            if (!keep.empty()) write_bytes(std::filesystem::absolute(keep), read_bytes(path));
            exercise(Checkpoint::open(path));
        });
    }

private:
    std::vector<std::string> gguf_seeds() {
        std::vector<std::string> seeds;
        for (const Model& model : ggufs_) seeds.push_back(read_bytes(model.save(folder_)->path()));

        const std::vector<Tensor> tensors{filled("blk.0.attn_q.weight", DType::Q4_0, {4, 32}),
                                          filled("blk.0.ffn_norm.weight", DType::F32, {4}),
                                          filled("odd.weight", DType::Iq4Nl, {8, 4})};
        const std::vector<std::string> tokens{"a", "b"};
        const FileMap map =
            lay_out_gguf(tensors, {{"general.architecture", GgufValue::of_text("llama")},
                                   {"llama.attention.head_count", GgufValue::of_number(GgufType::U32, 2)},
                                   {"tokenizer.ggml.tokens", GgufValue::of_texts(tokens)}});
        seeds.push_back(map.header + std::string(map.size - map.header.size(), '8'));
        return seeds;
    }

    std::vector<std::string> calibration_seeds() {
        const std::string key = "layers.0.proj.qkv.weight";
        const Tensor sums = filled(key + ".in_sum2", DType::F32, {1, 64});
        const Model gguf{
            {sums, filled(key + ".counts", DType::F32, {1, 1}, 0x44)}, {{"general.type", "imatrix"}}, true};
        return {read_bytes(calibration_for(*recipe_subject_).save(folder_)->path()),
                read_bytes(gguf.save(folder_)->path()), old_importance_matrix(key, sums)};
    }

    /// A bare header gets its length field and the data that it asks for, which mutations would never keep right.
    static void write_with_data(const Path& path, std::string_view header) {
        write_bytes(path, container(header));
        const std::uint64_t missing = Checkpoint::open(path)->missing_bytes();
        if (missing < 100'000) write_bytes(path, container(header, missing));
    }

    /// The first byte picks the tensors, the second where the text goes.
    Model with_marker(std::string_view input) const {
        if (input.size() < 2) return {};
        Model model = layouts_[static_cast<unsigned char>(input[0]) % layouts_.size()];
        const std::string text(input.substr(2));
        const Tensor* description = description_of(model);
        if (input[1] == 1)
            model.metadata[kMarkerHeaderKey] = fmt::format(R"({{"layers": {{"{}": {}}}}})", kLayer, text);
        else if (input[1] == 2) model.metadata[kMarkerHeaderKey] = text;
        else
            model.add(
                text_tensor(description != nullptr ? description->name : fmt::format("{}.comfy_quant", kLayer), text));
        return model;
    }

    CheckpointPtr write(const PlanPtr& plan) {
        const Path path =
            convert(plan, {folder_ / fmt::format("out/out{}", plan->target->extension()), true}, context_).destination;
        CheckpointPtr output;
        require(attempt([&] { output = Checkpoint::open(path); }), "an output opens");
        require(output->file_bytes() == plan->file.size, "an output has its planned size");
        return output;
    }

    void try_repair(const CheckpointPtr& file, const Pin& assume) {
        const Repair repair = plan_repair(file, assume);
        const CheckpointPtr mended = write(repair.plan);
        require(check_headers(*mended).count(Severity::Error) == repair.remaining.size(), "repair lists what remains");
        for (const Layer& before : file->layers()) {
            if (!before.is_weight() || before.stored.weight == nullptr) continue;
            const Layer* after = mended->find_layer(before.key());
            require(after != nullptr && after->stored.weight->read_text() == before.stored.weight->read_text(),
                    "repair leaves the weights' bytes alone");
            if (!before.layout.readable() || assume.format != nullptr || file->find_tensor(before.name) != nullptr)
                continue;
            require(
                after->layout.readable() && same_bits(values_of(*mended, before.name), values_of(*file, before.name)),
                "without an assumption, repair changes no value");
        }
    }

    /// It may rename, widen and reorder, so the values are held as the loader reads them.
    void try_gguf_repair(const CheckpointPtr& file) {
        const auto values_in = [](const CheckpointPtr& stored) {
            const CheckpointPtr loaded = as_gguf_loader_reads(stored);
            std::multiset<std::string> all;
            for (const Layer& layer : loaded->layers()) {
                if (!layer.layout.readable() || loaded->find_tensor(layer.name) != nullptr) continue;
                const std::vector<float> values = values_of(*loaded, layer.name);
                all.emplace(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
            }
            return all;
        };
        require(values_in(write(plan_repair(file).plan)) == values_in(file), "repair changes no weight of a GGUF");
    }

    void try_export(const CheckpointPtr& file) {
        const CheckpointPtr dense = write(make_plan(file, everything("bf16")));
        require(std::ranges::none_of(dense->layers(), [](const Layer& layer) { return layer.marker != nullptr; }),
                "an export has no markers");
    }

    void exercise(const CheckpointPtr& file) {
        inspect_json(*file);
        check_json(check_data(*file, context_));
        // The size stands in for a random choice, so that an input always does the same.
        const Format& format = all_formats()[file->file_bytes() / 8 % all_formats().size()];
        attempt([&] { file->is_gguf() ? try_gguf_repair(file) : try_repair(file, {}); });
        if (std::ranges::any_of(file->layers(), is_uncertain)) attempt([&] { try_repair(file, {&format}); });
        attempt([&] { try_export(file); });
        attempt([&] { write(make_plan(file, {.format = &format, .include = {"."}, .requantize = true})); });
        attempt([&] { require(compare(line_up(file, file), context_).agrees({}), "a file agrees with itself"); });
    }

    void try_pickle(std::string_view input) {
        write_bytes(folder_ / "input.pt", input);
        const CheckpointPtr file = Checkpoint::open(folder_ / "input.pt");
        inspect_json(*file);
        check_json(check_data(*file, context_));
        const CheckpointPtr copy = write(make_plan(file, {.format = &keep_format()}));
        require(contents_of(*copy) == contents_of(*file), "a copy has the pickle's tensors");
    }

    void try_gguf(std::string_view input) {
        write_bytes(folder_ / "input.gguf", input);
        const CheckpointPtr file = Checkpoint::open(folder_ / "input.gguf");
        exercise(file);

        const CheckpointPtr copy = write(make_plan(Source{file->path()}.open(), {.format = &keep_format()}));
        std::multiset<std::string> before;
        std::multiset<std::string> after;
        for (const Tensor& tensor : file->tensors()) before.insert(tensor.read_text());
        for (const Tensor& tensor : copy->tensors()) after.insert(tensor.read_text());
        require(before == after, "a copy has the file's data");
    }

    void try_calibration(std::string_view input) {
        const Path path = folder_ / "calibration";
        write_bytes(path, input);
        const PlanSources sources(recipe_subject_, nullptr, open_calibration(path, *recipe_subject_));
        const CheckpointPtr file = write(make_plan(sources, everything("nvfp4")));
        const std::string layer = "layers.0.proj.qkv";
        require(error_between(values_of(*recipe_subject_, layer), values_of(*file, layer)) < 0.5,
                "no calibration gives noise");
    }

    void try_recipe(std::string_view input) {
        write_bytes(folder_ / "recipe.json", input);
        const PlanPtr plan = make_plan(recipe_subject_, {.recipe = to_text(folder_ / "recipe.json")});
        require(attempt([&] { parse_recipe(recipe_text(plan->recipe), "saved"); }), "a saved recipe opens");
        write(plan);
    }

    Folder folder_;
    std::vector<Model> layouts_;
    std::vector<Model> ggufs_;
    CheckpointPtr recipe_subject_;
    JobContext context_{.threads = 1};
};

Fuzzer& fuzzer() {
    static Fuzzer only;
    return only;
}

struct Options {
    std::string target = "container";
    Path keep;
};

Options& options() {
    static Options only;
    return only;
}

}  // namespace
}  // namespace ql::test

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
    auto& options = ql::test::options();
    for (const std::string_view argument : std::span(*argv, static_cast<std::size_t>(*argc))) {
        const std::string value(argument.substr(argument.find('=') + 1));
        if (argument.starts_with("--target=")) options.target = value;
        if (argument.starts_with("--keep=")) options.keep = ql::to_path(value);
        if (argument.starts_with("--seed-into=")) ql::test::fuzzer().write_seeds(options.target, ql::to_path(value));
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const auto& options = ql::test::options();
    ql::test::fuzzer().run(options.target, {reinterpret_cast<const char*>(data), size}, options.keep);
    return 0;
}
// NOLINTEND(readability-identifier-naming)
