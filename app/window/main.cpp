#include "core/os/system.h"
#include "core/report/documents.h"
#include "gpu/devices.h"
#include "ui/main_window.h"
#include "ui/text.h"

#include <QApplication>
#include <QCommandLineParser>
#include <QTimer>

#include <algorithm>
#include <memory>

namespace {

int run_window(int& argc, char** argv) {
    // Help and the version must work without a display.
    const bool only_text = std::any_of(argv + 1, argv + argc, [](std::string_view word) {
        return word == "--help" || word == "-h" || word == "--version" || word == "-v";
    });
    const auto application =
        only_text ? std::make_unique<QCoreApplication>(argc, argv) : std::make_unique<QApplication>(argc, argv);
    QApplication::setOrganizationName("quantlens");
    QApplication::setApplicationName("quantlens");
    QApplication::setApplicationVersion(ql::ui::qt(ql::program_version()));
    QApplication::setDesktopFileName("quantlens");

    QCommandLineParser parser;
    parser.setApplicationDescription(
        "Inspect, quantize, compare and repair safetensors and GGUF checkpoints for ComfyUI.");
    parser.addHelpOption();
    parser.addVersionOption();
    parser.addPositionalArgument("FILE", "A safetensors or GGUF file, a shard index or a folder to open.", "[FILE");
    parser.addPositionalArgument("OTHER", "Checkpoints to compare with the first.", "[OTHER...]]");
    parser.process(*application);

    ql::ui::MainWindow window(ql::gpu::list_devices);
    std::vector<ql::Path> paths;
    std::ranges::transform(parser.positionalArguments(), std::back_inserter(paths), ql::ui::path_of);
    window.show();
    window.open_paths(paths);

    // Leaving the event loop destroys the window, which stops its jobs and removes their partial files.
    ql::os::catch_interrupts();
    QTimer signal_watch;
    QObject::connect(&signal_watch, &QTimer::timeout, [] {
        if (ql::os::interrupted()) QApplication::exit(2);
    });
    signal_watch.start(200);
    return QApplication::exec();
}

}  // namespace

int main(int argc, char** argv) {
    ql::os::forbid_system_dialogs();
    return ql::gpu::leave(run_window(argc, argv));
}
