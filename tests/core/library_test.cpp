#include "core/library/comfyui_folders.h"
#include "core/library/library_report.h"
#include "tests/support/check.h"
#include "tests/support/large_models.h"
#include "tests/support/sources.h"

namespace ql::test {
namespace {

struct Shelves {
    Folder folder;

    Path put(std::string_view name, const Model& model) const {
        model.write(place(name));
        return folder / name;
    }

    Path place(std::string_view name) const {
        std::filesystem::create_directories((folder / name).parent_path());
        return folder / name;
    }

    Library scan(std::string_view inner = "") const { return read_library(list_models(folder / inner), {}); }

    static std::string names(const Library& library) {
        std::vector<std::string> all;
        for (const ListedFile& file : library.listing.files) all.push_back(replace_all(file.name, "\\", "/"));
        return join(all, " ");
    }

    static std::size_t index_of(const Library& library, std::string_view name) {
        const std::vector<ListedFile>& files = library.listing.files;
        const auto found =
            std::ranges::find(files, to_path(name), [](const ListedFile& file) { return file.path.filename(); });
        REQUIRE(found != files.end());
        return static_cast<std::size_t>(found - files.begin());
    }

    static const ModelSummary& model(const Library& library, std::string_view name) {
        return library.models[index_of(library, name)];
    }
};

Model flux_lora() { return lora_for("lora_unet_double_blocks_0_img_attn_qkv", 256, 256); }

TEST_CASE_FIXTURE(Shelves, "a library has a row for every model, and for every file that only pretends to be one") {
    const Path whole = write_sparse(place("b10.safetensors"), full_size_flux());
    put("b9.safetensors", small_all_in_one());
    put("deep/er/lora.safetensors", flux_lora());
    write_bytes(place("cut.safetensors"), read_bytes(put("cut.safetensors", small_flux())).substr(0, 30'000));
    write_bytes(place("page.gguf"), "<!DOCTYPE html>");
    write_bytes(place("notes.txt"), "mine");
    write_bytes(place("._b9.safetensors"), "macOS");
    std::filesystem::copy(interop_fixture("several.pt"), place("several.pt"));
    const std::vector<std::string> before = folder.names();

    const Library library = scan();
    CHECK(names(library) ==
          "b9.safetensors b10.safetensors cut.safetensors deep/er/lora.safetensors page.gguf several.pt");
    const ModelSummary& flux = model(library, "b10.safetensors");
    CHECK(flux.family == find_family("flux"));
    CHECK(flux.bytes == std::filesystem::file_size(whole));
    CHECK(flux.formats == "bf16");
    CHECK(flux.verdict == Verdict::Loads);
    CHECK(model(library, "b9.safetensors").kind == ModelKind::Checkpoint);
    CHECK(model(library, "lora.safetensors").kind == ModelKind::Adapter);
    CHECK_HOLDS(model(library, "lora.safetensors").title, "LoRA for ");
    CHECK(model(library, "cut.safetensors").verdict == Verdict::Fails);
    CHECK(model(library, "page.gguf").errors == 1);
    CHECK_HOLDS(model(library, "page.gguf").finding, "HTML web page");
    CHECK(model(library, "several.pt").verdict == Verdict::Unknown);
    CHECK(folder.names() == before);
    CHECK_FAILS(scan("notes.txt"), Io, "is not a folder");
}

TEST_CASE_FIXTURE(Shelves, "shards are one row, and a broken index does not hide them") {
    put("m/one.safetensors", {{weight("a", {16, 16})}});
    put("m/two.safetensors", {{weight("b", {16, 16})}});
    const Path index = place("m/model.safetensors.index.json");
    write_bytes(index, R"({"weight_map": {"a.weight": "one.safetensors", "b.weight": "two.safetensors"}})");
    CHECK(names(scan()) == "m/model.safetensors.index.json");
    CHECK(scan().models[0].bytes == 2 * std::filesystem::file_size(folder / "m/one.safetensors"));

    write_bytes(index, "{");
    CHECK(scan().models.size() == 3);
    CHECK(scan().models[0].verdict == Verdict::Fails);
}

TEST_CASE_FIXTURE(Shelves, "a file is misplaced only where no node would load it") {
    put("models/checkpoints/bare.safetensors", small_flux());
    put("models/unet/old/right.safetensors", small_flux());
    put("models/diffusion_models/whole.safetensors", small_all_in_one());
    put("models/vae/lora.safetensors", flux_lora());
    put("models/loose.safetensors", flux_lora());
    put("models/some_node/own.safetensors", flux_lora());
    put("models/loras/unknown.safetensors", {{weight("a", {16, 16})}});
    put("models/loras/pipe/vae/inner.safetensors", small_flux());
    write_bytes(place("models/loras/pipe/model_index.json"), "{}");

    for (const char* start : {"", "models", "models/"}) {
        const Library library = scan(start);
        std::vector<std::string> misplaced;
        for (std::size_t i = 0; i < library.models.size(); ++i) {
            if (library.models[i].is_misplaced)
                misplaced.push_back(to_text(library.listing.files[i].path.stem()) + ">" + library.models[i].folder);
        }
        CHECK(join(misplaced, " ") == "bare>diffusion_models loose>loras lora>loras");
    }
    CHECK_HOLDS(model_notes(scan("models/vae"), 0).at(0), "It lies in vae, but its node looks in loras");
}

TEST_CASE_FIXTURE(Shelves, "a ComfyUI brings the folders of its extra_model_paths.yaml") {
    put("ComfyUI/models/loras/own.safetensors", flux_lora());
    put("ComfyUI/custom_nodes/node/junk.safetensors", flux_lora());
    put("webui/models/Lora/a.safetensors", flux_lora());
    put("webui/models/Lyco ris/b.safetensors", small_flux());
    put("near/c.safetensors", small_flux());
    CHECK(scan().models.size() == 5);
    std::filesystem::create_directory(folder / "python_embeded");
    const Path yaml = place("ComfyUI/extra_model_paths.yaml");
    const std::string text =
        "# mine\nempty:\na111:\n  base_path: ../webui/\n  is_default: true\n  loras: |\n    models/Lora\n    "
        "models/Lyco ris\n"
        "  vae: gone\nother:\n  unet: \"../near\"  # moved\n  custom_nodes: custom_nodes\n  loras: ../gone\n  loras: "
        "models/loras\n";

    for (const std::string& saved : {text, "\xEF\xBB\xBF" + replace_all(text, "\n", "\r\n")}) {
        write_bytes(yaml, saved);
        const Library library = scan();
        CHECK(library.models.size() == 4);
        CHECK_FALSE(model(library, "a.safetensors").is_misplaced);
        CHECK(model(library, "b.safetensors").is_misplaced);
        CHECK_FALSE(model(library, "c.safetensors").is_misplaced);
        CHECK_HOLDS(join(library.listing.warnings, ""), "1 folder that cannot be found");
    }

    write_bytes(yaml, "mine:\n  base_path: ~/$QUANTLENS_NOT_SET\n  vae: v\n");
    const std::string expanded = to_text(extra_model_folders(yaml).at(0).path);
    CHECK_HOLDS(expanded, "$QUANTLENS_NOT_SET");
    CHECK_FALSE(has(expanded, "~"));

    for (const char* broken : {"a:\n  loras: [x, y]\n", "a: b\n c: d", "base_path: x\n", "words"}) {
        write_bytes(yaml, broken);
        CHECK(scan().models.size() == 1);
        CHECK_HOLDS(join(scan().listing.warnings, ""), "cannot be read at line");
    }
}

#ifndef _WIN32
TEST_CASE_FIXTURE(Shelves, "links are followed, lead to no second row, and never loop") {
    namespace fs = std::filesystem;
    const Path real = put("models/checkpoints/z.safetensors", small_flux());
    put("elsewhere/far.safetensors", flux_lora());
    fs::create_symlink(real, place("models/unet/a.safetensors"));
    fs::create_directory_symlink(folder / "elsewhere", folder / "models/loras");
    fs::create_directory_symlink(folder / "models", folder / "elsewhere/back");
    fs::create_directory_symlink("..", folder / "models/checkpoints/up");
    fs::create_symlink("self.sft", folder / "models/unet/self.sft");
    fs::create_symlink("unplugged", folder / "models/vae");
    fs::create_directory_symlink(folder.path(), folder / "models/controlnet");
    fs::create_symlink("nowhere", folder / "models/unet/dangling.sft");

    const Library library = scan("models");
    CHECK(names(library) == "checkpoints/z.safetensors loras/far.safetensors unet/dangling.sft unet/self.sft");
    CHECK_FALSE(model(library, "z.safetensors").is_misplaced);
    CHECK(model(library, "dangling.sft").errors == 1);
    for (const char* part : {"vae is a link that leads nowhere", "was not followed"})
        CHECK_HOLDS(join(library.listing.warnings, ""), part);
}
#endif

TEST_CASE_FIXTURE(Shelves, "versions of a model are known by neither name nor format, and a fine-tune is none") {
    const CheckpointPtr original = Checkpoint::open(put("original.safetensors", small_flux()));
    Folder work;
    for (const char* format : {"nvfp4", "fp8-cast", "q8_0", "fp16"}) {
        const CheckpointPtr copy = converted(work, original, {.format = &format_named(format)});
        std::filesystem::copy(copy->path(), place(fmt::format("{}.bin", format)));
    }
    put("prefixed.safetensors", small_flux().prefix("model.diffusion_model."));

    Model tuned = small_flux();
    for (Tensor& tensor : tuned.tensors) {
        std::vector<float> values = floats_of(tensor);
        for (float& value : values) value *= 1.03F;
        tensor = tensor_of(tensor.name, tensor.shape, values);
    }
    put("tuned.safetensors", tuned);
    const CheckpointPtr diffusers = Checkpoint::open(put("diffusers.safetensors", small_diffusers_flux()));
    put("renamed.safetensors", Model::of(*Source{.path = diffusers->path(), .names = Naming::ComfyUi}.open()));

    const Library library = scan();
    const auto leader = [&](std::string_view name) { return library.leaders[index_of(library, name)]; };
    REQUIRE(leader("original.safetensors").has_value());
    for (const char* name : {"nvfp4.bin", "fp8-cast.bin", "q8_0.bin", "fp16.bin", "prefixed.safetensors"})
        CHECK_MESSAGE(leader(name) == leader("original.safetensors"), std::string(name));
    CHECK_FALSE(leader("tuned.safetensors").has_value());
    CHECK(leader("diffusers.safetensors").has_value());
    CHECK(leader("diffusers.safetensors") == leader("renamed.safetensors"));
    CHECK_HOLDS(library_summary(library), "2 models in several versions");
}

}  // namespace
}  // namespace ql::test
