// Takes the pictures of the guide from the real window: screenshots FOLDER.

#include "core/jobs/demo.h"
#include "tests/support/window_driver.h"
#include "ui/widgets/heat_view.h"

#include <QApplication>
#include <QTest>

namespace ql::test {
namespace {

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
    user.open(demo);
    user.choose("Format to preview", "int8-rowwise");
    user.click("Measure errors");
    user.click_row("Layers", "layers.1.proj.qkv");
    user.wait_for_plot("Error histogram");
    shoot("inspect.png");

    user.press("Ctrl+2");
    user.click("Convert");
    user.wait_for_queue();
    user.show_tab("Details", "Fit a size");
    user.click("Measure");
    user.wait_for_text("Fitted size", "total error");
    user.type("Output", "demo_mixed.safetensors");
    shoot("convert.png");

    user.trigger("Dark theme");
    user.click("Compare with source");
    user.click("Clear");
    user.wait_for_text("Verdict", "32 different");
    wait_for("the maps", [&, &maps = user.find<ui::HeatView>("Heat maps")] { return maps.up_to_date(); });
    shoot("compare.png");

    Model broken = Model::of(*Checkpoint::open(folder / "demo_int8_convrot.safetensors"));
    broken.set_marker("layers.2.proj.o", R"({"convrot": true, "per_row": true})")
        .remove("layers.5.proj.qkv.weight_scale")
        .at("layers.3.proj.o.weight_scale")
        .shape = {512};
    broken.write(folder / "downloaded.safetensors");
    user.open(folder / "downloaded.safetensors");
    user.click("See why");
    shoot("health.png");
}

}  // namespace
}  // namespace ql::test

int main(int argc, char** argv) {
    const QApplication application(argc, argv);
    const ql::test::Sandbox sandbox;
    ql::test::take_pictures(ql::ui::path_of(QApplication::arguments().value(1, ".")));
}
