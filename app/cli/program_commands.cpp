// The commands about Quantlens itself: recipes, formats, cards, devices, selftest and demo.

#include "app/cli/commands.h"
#include "core/compute/kernels.h"
#include "core/formats/test_cases.h"
#include "core/jobs/demo.h"
#include "core/report/card_words.h"
#include "core/report/documents.h"
#include "core/request/node_installer.h"
#include "core/request/report_files.h"
#include "gpu/devices.h"

#include <algorithm>

namespace ql {
std::span<const std::span<const std::uint8_t>> embedded_completion();
}

namespace ql::cli {
namespace {

std::optional<std::string> first_fault_of(Worker& worker) {
    const auto specification = cpu_backend(cpu::scalar_kernels())->make_worker();
    for (auto [name, test] : standard_test_cases()) {
        // Rows in shared memory, one that ends within a warp, and rows that take the second pass.
        for (const std::size_t columns : {4096, 768, 16384}) {
            test.columns = columns;
            if (const auto fault = find_disagreement(worker, *specification, test))
                return fmt::format("{}, {} columns: {}", name, columns, *fault);
        }
    }
    return find_product_disagreement(worker, *specification, {.rows = 35, .depth = 33, .columns = 200});
}

std::optional<std::string> first_fault_of(Gpu& gpu) {
    try {
        const std::unique_ptr<Lease> lease = gpu.lease({});
        if (auto fault = first_fault_of(*lease)) return fault;
        if (!lease->report().has_lacked_room) return std::nullopt;
        return "the card has too little free memory for some of the tests; unload other models";
    } catch (const Error& error) {
        return error.what();
    }
}

void add_kernel_speeds(const Device& device, Table& table) {
    // 268 MB of BF16, well beyond any card's cache.
    constexpr std::size_t kRows = 32768;
    for (const auto& [name, test] : standard_test_cases()) {
        if (is_dense(test.encoding.codec) || test.encoding.rounding == Rounding::Calibrated) continue;
        const KernelSpeed speed = device.time_kernels(test.encoding, kRows);
        table.rows.push_back(
            {device.name,
             fmt::format("{}: encode {:.0f} GB/s ({:.0f}% of a copy's {:.0f}), decode {:.0f} GB/s", name,
                         speed.encode / 1e9, 100 * speed.encode / speed.copy, speed.copy / 1e9, speed.decode / 1e9)});
    }
}

}  // namespace

void print_listing(const Options& options, Console& console, const char* key, const Table& table) {
    const Path csv = to_path(options.csv);
    ReportFiles({}, {csv}).write(csv, [&] { return to_csv(table); });
    console.result([&] { return table_json(key, table); }, [&] { console.table(table); });
}

void print_document(const std::string& text, Console& console) {
    console.result([&] { return text; },
                   [&] {
                       for (const auto line : split(std::string_view(text).substr(0, text.size() - 1), '\n'))
                           console.line(line);
                   });
}

void print_written(const Path& path, const std::string& line, Console& console) {
    console.result([&] { return table_json("files", {{{"path", "Path"}}, {{to_text(path)}}}); },
                   [&] { console.line(line); });
}

int run_recipes(const Options& options, Console& console) {
    if (options.first.empty()) {
        print_listing(options, console, "recipes", recipe_table());
        return 0;
    }
    print_document(recipe_text(load_recipe(recipe_meant_by(options.first))), console);
    return 0;
}

int run_formats(const Options& options, Console& console) {
    print_listing(options, console, "formats", format_table());
    return 0;
}

int run_cards(const Options& options, Console& console) {
    print_listing(options, console, "cards", card_table());
    return 0;
}

int run_devices(const Options& options, Console& console) {
    Table table{{{"id", "Device"}, {"name", "Name"}, {"memory", "Memory", CellKind::Bytes}, {"status", "Status"}}};
    for (const Device& device : gpu::list_devices()) {
        table.rows.push_back({device.id, device.name, device.memory > 0 ? Cell(device.memory) : Cell(),
                              device.backend ? "ready" : device.problem});
    }
    print_listing(options, console, "devices", table);
    return 0;
}

int run_selftest(const Options& options, Console& console) {
    const auto devices = options.device == "cpu" ? std::vector<Device>() : gpu::list_devices();
    JobContext chosen;
    choose_device(chosen, devices, options.device);
    const bool one_gpu = options.device.starts_with("cuda");
    Table table{{{"device", "Device"}, {"result", "Result"}}};
    bool failed = false;
    const auto add_result = [&](const std::string& name, const std::optional<std::string>& fault) {
        if (fault) failed = true;
        table.rows.push_back({name, fault ? "FAILED: " + *fault : "passed"});
    };
    for (const cpu::Kernels& kernels : cpu::vector_kernels()) {
        const auto backend = cpu_backend(kernels);
        if (!one_gpu) add_result(backend->name(), first_fault_of(*backend->make_worker()));
    }
    for (const Device& device : devices) {
        if (device.id == "cpu" || (one_gpu && device.gpu != chosen.gpu)) continue;
        if (device.gpu) add_result(device.gpu->name(), first_fault_of(*device.gpu));
        else table.rows.push_back({device.name, "skipped: " + device.problem});
        if (device.gpu && options.benchmark && !failed) add_kernel_speeds(device, table);
    }
    print_listing(options, console, "tests", table);
    return failed ? 1 : 0;
}

int run_demo(const Options& options, Console& console) {
    const JobContext context = console.job(options, false);
    const Path folder = to_path(options.first);
    const Path path =
        options.blocks == 0 ? write_demo(folder, context) : write_benchmark_model(folder, options.blocks, context);
    print_written(path, to_text(path), console);
    return 0;
}

int run_install_node(const Options& options, Console& console) {
    const Path folder = install_node(to_path(options.first));
    print_written(folder, fmt::format("Wrote {}. Restart ComfyUI to see its nodes.", to_text(folder)), console);
    return 0;
}

int run_completion(const Options& /*options*/, Console& console) {
    const std::span<const std::uint8_t> bytes = embedded_completion().front();
    const std::string script(bytes.begin(), bytes.end());
    console.result([&] { return table_json("scripts", {{{"text", "Text"}}, {{script}}}); },
                   [&] { print_document(script, console); });
    return 0;
}

}  // namespace ql::cli
