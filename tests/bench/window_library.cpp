// A library of thousands of files, and a batch of hundreds of jobs.

#include "core/base/error.h"
#include "core/library/summary.h"
#include "tests/bench/window_timing.h"
#include "tests/support/large_models.h"

#include <QTest>

#include <fstream>

namespace ql::test {
namespace {

/// Only its header and its markers are written.
Path write_sparse_conversion(const Path& source, std::string_view format, const Path& path) {
    const PlanPtr plan = make_plan(Checkpoint::open(source), {.format = &format_named(format)});
    std::ofstream file(path, std::ios::binary);
    file << plan->file.header;
    for (std::size_t i = 0; i < plan->tensors.size(); ++i) {
        const Tensor& tensor = plan->tensors[i];
        if (tensor.source && tensor.file() == nullptr)
            file.seekp(static_cast<std::streamoff>(plan->file.offsets[i])) << tensor.read_text();
    }
    file.close();
    std::filesystem::resize_file(path, plan->file.size);
    return path;
}

/// Half of them are LoRAs, and the rest Flux in three formats. They are hard links, and so take no room.
Path fill_shelf(Folder& folder, int count) {
    const Path flux = write_sparse(folder.fresh(), full_size_flux());
    const Path lora = write_sparse(folder.fresh(), full_size_flux_lora());
    const std::vector<Path> kinds{lora, flux,
                                  lora, write_sparse_conversion(flux, "int8-convrot", folder.fresh()),
                                  lora, write_sparse_conversion(flux, "q4_k_m", folder.fresh(".gguf"))};
    const Path shelf = folder.fresh("");
    for (int i = 0; i < count; ++i) {
        const Path& kind = kinds[i % kinds.size()];
        const Path inner = shelf / (kind == lora ? "loras" : "diffusion_models");
        std::filesystem::create_directories(inner);
        std::filesystem::create_hard_link(kind, inner / fmt::format("download_{}{}", i, to_text(kind.extension())));
    }
    return shelf;
}

void bench_long_batch(const WindowDriver& user, Folder& folder) {
    std::vector<Path> models;
    for (int i = 0; i < 100; ++i) Model{{weight(kLayer, {256, 256})}}.write(models.emplace_back(folder.fresh()));
    report("A batch of 500 jobs: longest stall planning and running it", longest_stall([&] {
               user.press("Ctrl+7");
               user.drop(models);
               for (const char* format : {"int8-convrot", "fp8", "nvfp4", "w4a8", "w6a8"})
                   user.choose_in_menu("Add a variant", format);
               user.enter("Batch folder", "out");
               user.wait_for_text("Batch status", "500 files");
               pause(100);
               user.click("Start the batch");
               user.wait_for_queue(500);
           }));
}

}  // namespace

void bench_library(Folder& folder) {
    const Path thousand = fill_shelf(folder, 1000);
    report("A library of 1,000 files: reading it", milliseconds([&] { read_library(list_models(thousand), {}); }));

    const Path shelf = fill_shelf(folder, 10'000);
    const WindowDriver user;
    user.press("Ctrl+6");
    report("1,000 files: from the drop to the last row", milliseconds([&] {
               user.drop({thousand});
               user.wait_for_text("Library summary", "1000 files");
           }));
    report("10,000 files: longest stall while reading them", longest_stall([&] {
               user.drop({shelf});
               user.type("Filter", "flux");
               // It may take longer than the driver waits.
               while (!user.find<QLabel>("Library summary").text().contains("10000 files")) pause(50);
           }));
    report("10,000 files: longest stall sorting, filtering and selecting", longest_stall([&] {
               auto& view = user.find<ui::TableView>("Library");
               for (int column = view.model()->columnCount() - 1; column >= 0; --column) {
                   view.sortByColumn(column, Qt::DescendingOrder);
                   pause(100);
               }
               user.type("Filter", "lora");
               pause(300);
               view.selectAll();
           }));
    report("10,000 files: peak memory of the whole program", peak_megabytes(), "MB");
    bench_long_batch(user, folder);
}

}  // namespace ql::test
