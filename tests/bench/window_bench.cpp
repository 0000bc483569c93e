// How quickly the window answers. Its files go to the temporary folder, which should be in RAM.

#include "core/container/safetensors.h"
#include "core/jobs/demo.h"
#include "tests/support/window_driver.h"
#include "ui/widgets/heat_view.h"

#include <QApplication>
#include <QElapsedTimer>
#include <QTest>

namespace ql::test {
namespace {

/// Until the action's result is painted.
double milliseconds(const std::function<void()>& action) {
    QElapsedTimer clock;
    clock.start();
    action();
    QApplication::processEvents();
    return static_cast<double>(clock.nsecsElapsed()) / 1e6;
}

/// The longest gap between two turns of the event loop.
double longest_stall(const std::function<void()>& action) {
    QTimer beat;
    QElapsedTimer clock;
    qint64 longest = 0;
    QObject::connect(&beat, &QTimer::timeout, [&] { longest = std::max(longest, clock.restart()); });
    beat.start(1);
    clock.start();
    action();
    return static_cast<double>(longest);
}

void report(std::string_view what, double value, std::string_view unit = "ms") {
    fmt::print("| {} | {:.0f} {} |\n", what, value, unit);
}

void bench_many_tensors(Folder& folder) {
    std::vector<SyntheticTensor> tensors;
    for (int i = 0; i < 15000; ++i)
        tensors.push_back(
            {fmt::format("model.diffusion_model.blocks.{}.part{}.proj.weight", i / 30, i % 30), {16, 256}});
    const Path path = folder.fresh();
    write_synthetic(path, tensors, {}, {});
    const WindowDriver user;
    report("15,000 tensors: from the drop to the table", milliseconds([&] { user.open(path); }));
    auto& filter = user.find<QLineEdit>("Filter");
    double slowest = 0;
    for (const char key : std::string("blocks.1\b\b\b\b\b\b\b\b"))
        slowest = std::max(slowest, milliseconds([&] { QTest::keyClick(&filter, key); }));
    report("15,000 tensors: slowest filter keystroke", slowest);
    report("15,000 tensors: longest stall in Preview all", longest_stall([&] {
               user.click("Preview all");
               wait_for("the previews", [&] { return !user.shows("Progress"); });
               QTest::qWait(100);
           }));
}

void bench_large_layers(Folder& folder) {
    const Path path = write_benchmark_model(folder.path(), 3, {});
    const WindowDriver user;
    user.open(path);
    const double first = milliseconds([&] {
        user.click_row("Layers", "layers.0.proj.ffn_up_gate");
        user.wait_for_plot("Error histogram");
    });
    report("[24576, 4096]: first histograms, from a sample", first);
    report("[24576, 4096]: exact histograms of three formats",
           first + milliseconds([&] { user.wait_for_text("Layer facts", "MB\n"); }));
    user.press("Ctrl+2");
    user.wait_for_text("Plan summary", "12 layers");
    report("1.3 GB: longest stall while converting", longest_stall([&] {
               user.click("Convert");
               user.wait_for_queue();
           }));
    report("1.3 GB: longest stall while comparing", longest_stall([&] {
               user.click("Compare with source");
               user.wait_for_text("Verdict", "12 different");
           }));
    const auto& maps = user.find<ui::HeatView>("Heat maps");
    report("[24576, 4096]: heat maps of the whole layer", milliseconds([&] {
               user.click_row("Comparison", "layers.1.proj.ffn_up_gate");
               wait_for("the maps", [&] { return maps.up_to_date(); });
           }));
}

/// Sparse files of zeros, which cost the window as much memory as real ones.
void bench_memory(Folder& folder) {
    std::vector<Tensor> tensors;
    for (int i = 0; i < 200; ++i)
        tensors.push_back({fmt::format("blocks.{}.mlp.weight", i), DType::BF16, {24576, 4096}});
    const FileMap layout = lay_out_safetensors(tensors, {});
    const std::vector<Path> paths{folder.fresh(), folder.fresh()};
    for (const Path& path : paths) {
        write_bytes(path, layout.header);
        std::filesystem::resize_file(path, layout.size);
    }
    const WindowDriver user;
    user.open(paths[0]);
    user.click_row("Layers", "blocks.3.mlp");
    user.wait_for_text("Layer facts", "MB\n");
    user.drop(paths);
    wait_for("the maps", [&, &maps = user.find<ui::HeatView>("Heat maps")] { return maps.up_to_date(); });
    QTest::qWait(2000);
    QFile status("/proc/self/status");
    if (status.open(QIODevice::ReadOnly))
        report("Two 40 GB files open and being compared: peak memory",
               QString(status.readAll()).section("VmHWM:", 1).section("kB", 0, 0).toDouble() * 1.024e-3, "MB");
}

}  // namespace
}  // namespace ql::test

int main(int argc, char** argv) {
    const QApplication application(argc, argv);
    const ql::test::Sandbox sandbox;
    ql::test::Folder folder;
    fmt::print("\n| The window | Measured |\n|---|---|\n");
    // First, because the peak is that of the whole process.
    ql::test::bench_memory(folder);
    ql::test::bench_many_tensors(folder);
    ql::test::bench_large_layers(folder);
}
