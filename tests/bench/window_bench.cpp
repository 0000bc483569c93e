// How quickly the window answers. Its files go to the temporary folder, which should be in RAM.
// Given "library", it times only the library and a batch, and given a model, only the advice for that.

#include "core/base/units.h"
#include "core/jobs/demo.h"
#include "tests/bench/window_timing.h"
#include "tests/support/large_models.h"
#include "tests/support/window_driver.h"
#include "ui/widgets/heat_view.h"

#include <QApplication>
#include <QTest>

namespace ql::test {
namespace {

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

void bench_advice(const Path& model) {
    const WindowDriver user;
    const std::string size = size_text(std::filesystem::file_size(model));
    const auto until_shown = [&](const char* key) {
        wait_for(key, [&] { return user.shows("Options") && !user.cell("Options", "int8-convrot", key).empty(); });
    };
    const double sizes = milliseconds([&] {
        user.drop({model});
        until_shown("bytes");
    });
    const double errors = sizes + milliseconds([&] { until_shown("rel_l2"); });
    report(size + ": from the drop to the sizes of the advice", sizes);
    report(size + ": from the drop to its errors", errors);
}

/// Sparse files of zeros, which cost the window as much memory as real ones.
void bench_memory(Folder& folder) {
    std::vector<Tensor> tensors;
    for (int i = 0; i < 200; ++i)
        tensors.push_back({fmt::format("blocks.{}.mlp.weight", i), DType::BF16, {24576, 4096}});
    const std::vector<Path> paths{write_sparse(folder.fresh(), tensors), write_sparse(folder.fresh(), tensors)};
    forget_peak_memory();
    const WindowDriver user;
    user.open(paths[0]);
    user.click_row("Layers", "blocks.3.mlp");
    user.wait_for_text("Layer facts", "MB\n");
    user.drop(paths);
    wait_for("the maps", [&, &maps = user.find<ui::HeatView>("Heat maps")] { return maps.up_to_date(); });
    QTest::qWait(2000);
    report("Two 40 GB files open and being compared: peak memory", peak_megabytes(), "MB");
}

}  // namespace
}  // namespace ql::test

int main(int argc, char** argv) {
    const QApplication application(argc, argv);
    const ql::test::Sandbox sandbox;
    ql::test::Folder folder;
    fmt::print("\n| The window | Measured |\n|---|---|\n");
    if (QApplication::arguments().contains("library")) {
        ql::test::bench_library(folder);
        return 0;
    }
    if (QApplication::arguments().size() > 1) {
        ql::test::bench_advice(ql::ui::path_of(QApplication::arguments().last()));
        return 0;
    }
    ql::test::bench_advice(ql::test::write_sparse(folder.fresh(), ql::test::full_size_flux()));
    ql::test::bench_memory(folder);
    ql::test::bench_stalls(folder);
    ql::test::bench_large_layers(folder);
}
