#include "app/cli/commands.h"
#include "app/cli/remedies.h"
#include "core/os/system.h"
#include "gpu/devices.h"

#include <algorithm>

namespace ql::cli {
namespace {

int run(const std::vector<std::string>& arguments) {
    // Known before parsing, so that a mistake in the arguments is reported as JSON too.
    Console console(std::ranges::find(arguments, "--json") != arguments.end());
    std::string command;
    try {
        const std::map<std::string, int (*)(const Options&, Console&)> commands{{"advise", run_advise},
                                                                                {"cards", run_cards},
                                                                                {"inspect", run_inspect},
                                                                                {"measure", run_measure},
                                                                                {"convert", run_convert},
                                                                                {"compare", run_compare},
                                                                                {"check", run_check},
                                                                                {"repair", run_repair},
                                                                                {"recipes", run_recipes},
                                                                                {"formats", run_formats},
                                                                                {"devices", run_devices},
                                                                                {"selftest", run_selftest},
                                                                                {"demo", run_demo},
                                                                                {"install-node", run_install_node},
                                                                                {"list", run_list},
                                                                                {"batch", run_batch},
                                                                                {"presets", run_presets},
                                                                                {"save-preset", run_save_preset},
                                                                                {"completion", run_completion}};
        const auto options = parse_options(arguments);
        if (!options) return 0;
        command = options->command;
        if (options->full) console.show_all();
        return commands.at(command)(*options, console);
    } catch (const std::exception&) {
        console.error(with_flags(current_error(), command));
        return 2;
    }
}

}  // namespace
}  // namespace ql::cli

int main(int argc, char** argv) {
    ql::os::forbid_system_dialogs();
    const int status = ql::cli::run(ql::os::start_console(argc, argv));
    ql::os::end_console();
    return ql::gpu::leave(status);
}
