// Takes the pictures of the guide from the real window: screenshots FOLDER. It needs 55 GB free in the temporary
// folder.

#include "core/jobs/demo.h"
#include "tests/support/large_models.h"
#include "tests/support/window_driver.h"
#include "ui/widgets/heat_view.h"

#include <QApplication>
#include <QTest>

namespace ql::test {
namespace {

/// It takes its full 24 GB, since zeros would have no errors to show.
Path write_flux(const Folder& folder) {
    std::vector<SyntheticTensor> tensors;
    for (const Tensor& tensor : full_size_flux()) tensors.push_back({tensor.name, tensor.shape});
    const Path path = folder / "flux1-dev.safetensors";
    write_synthetic(path, tensors, {}, {});
    return path;
}

/// Three sound conversions, one that was quantized twice, and one with a wrong marker.
std::vector<Path> write_downloads(Folder& folder, const Path& demo) {
    const auto convert_to = [&](const char* name, const char* format, const Path& source) {
        const Selection selection{.format = &format_named(format), .requantize = true};
        return convert(make_plan(Checkpoint::open(source), selection), {folder / name}, {}).destination;
    };
    const Path int8 = convert_to("demo_int8_convrot.safetensors", "int8-convrot", demo);
    const Path w4a8 = convert_to("demo_w4a8.safetensors", "w4a8", demo);
    const Path noise = folder / "demo_int8_v2.safetensors";
    Model::of(*Checkpoint::open(int8)).set_marker("layers.4.proj.o", R"({"format": "int8_tensorwise"})").write(noise);
    return {int8, w4a8, convert_to("demo_q6_k.gguf", "q6_k", demo),
            convert_to("demo_fp8_reupload.safetensors", "fp8", w4a8), noise};
}

/// A ComfyUI as it looks after some months.
Path write_comfyui(Folder& folder, const Path& flux, const std::vector<Path>& downloads) {
    const Path models = folder / "ComfyUI/models";
    for (const char* name : {"checkpoints", "diffusion_models", "loras", "../custom_nodes"})
        std::filesystem::create_directories(models / name);
    std::filesystem::create_hard_link(flux, models / "diffusion_models" / flux.filename());
    for (const Path& file : downloads) std::filesystem::copy(file, models / "diffusion_models");
    write_sparse(models / "checkpoints/final_v2.safetensors", full_size_flux());
    write_sparse(models / "loras/watercolour.safetensors", full_size_flux_lora());
    write_bytes(models / "loras/film_grain.safetensors", "<!DOCTYPE html>");
    return models.parent_path();
}

void take_pictures(const Path& pictures) {
    Folder folder;
    const Path demo = write_demo(folder.path(), {});
    const WindowDriver user;
    const auto shoot = [&](const char* name) {
        QTest::qWait(500);
        if (!user.window().grab().save(ui::qt_path(pictures / name))) fail(ErrorCode::Io, "cannot write {}", name);
    };
    user.window().resize(1340, 740);
    user.trigger("Light theme");
    const Path flux = write_flux(folder);
    user.drop({flux});
    user.enter("Card name", "RTX 3060");
    wait_for("the errors", [&] { return !user.cell("Options", "int8-convrot + w6a8", "rel_l2").empty(); });
    user.widget("Options").setFocus();
    shoot("advice.png");

    user.open(demo);
    user.type("Output", "demo_int8_convrot.safetensors");
    user.click_row("Layers", "layers.0.proj.o");
    user.choose_in_menu("Set format", "w4a8");
    user.click_row("Layers", "layers.1.proj.qkv");
    user.wait_for_plot("Error histogram");
    shoot("layers.png");

    std::vector<Path> files = write_downloads(folder, demo);
    files.push_back(demo);
    user.drop(files);
    user.wait_for_text("Ranking summary", "is the closest");
    shoot("compare.png");

    user.trigger("Dark theme");
    user.click_row("Candidates", "demo_int8_v2.safetensors");
    user.click("Show the worst layer");
    wait_for("the maps", [&, &maps = user.find<ui::HeatView>("Heat maps")] { return maps.up_to_date(); });
    shoot("differences.png");

    Model broken = Model::of(*Checkpoint::open(folder / "demo_int8_convrot.safetensors"));
    broken.set_marker("layers.2.proj.o", R"({"convrot": true, "per_row": true})")
        .remove("layers.5.proj.qkv.weight_scale")
        .at("layers.3.proj.o.weight_scale")
        .shape = {512};
    broken.write(folder / "downloaded.safetensors");
    user.open(folder / "downloaded.safetensors");
    user.click("See why");
    shoot("health.png");

    user.trigger("Light theme");
    user.press("Esc");
    user.press("Ctrl+W");
    // Typed from there, the pictures show no folder of this machine.
    std::filesystem::current_path(write_comfyui(folder, flux, files).parent_path());
    user.press("Ctrl+6");
    user.enter("Library folder", "ComfyUI");
    user.wait_for_text("Library summary", "will not load");
    user.click_row("Library", "checkpoints/final_v2.safetensors");
    shoot("library.png");

    user.click_row("Library", "diffusion_models/flux1-dev.safetensors");
    user.click("Convert them");
    for (const char* format : {"int8-convrot", "w4a8", "nvfp4"}) user.choose_in_menu("Add a variant", format);
    user.type("Base model", "black-forest-labs/FLUX.1-dev");
    user.type("Batch folder", "upload");
    user.wait_for_text("Batch status", "3 files");
    shoot("batch.png");
}

}  // namespace
}  // namespace ql::test

int main(int argc, char** argv) {
    const QApplication application(argc, argv);
    const ql::test::Sandbox sandbox;
    ql::test::take_pictures(std::filesystem::absolute(ql::ui::path_of(QApplication::arguments().value(1, "."))));
}
