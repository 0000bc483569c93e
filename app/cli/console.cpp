#include "app/cli/console.h"

#include "core/base/escaping.h"
#include "core/os/system.h"
#include "core/report/documents.h"
#include "gpu/devices.h"

#include <cstdio>

namespace ql::cli {
namespace {

/// There is nowhere left to report a failure of stderr.
void to_stderr(std::string_view text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

}  // namespace

Console::Console(bool json) : json_(json), width_(os::terminal_width()) {}

JobContext Console::job(const Options& options, bool with_device) {
    if (!interrupt_watcher_.joinable()) {
        os::catch_interrupts();
        // A signal handler may only set a flag, so a thread turns that into a stop request.
        interrupt_watcher_ = std::jthread([this](const std::stop_token& done) {
            while (!done.stop_requested() && !os::interrupted())
                std::this_thread::sleep_for(std::chrono::milliseconds(2));
            stop_.request_stop();
        });
    }
    JobContext context{.stop = stop_.get_token(), .threads = options.threads};
    if (width_ > 0) context.on_progress = std::bind_front(&Console::draw_progress, this);
    if (with_device && options.device != "cpu") choose_device(context, gpu::list_devices(), options.device);
    return context;
}

void Console::draw_progress(const Progress& progress) {
    constexpr std::size_t kCells = 24;
    const auto filled = static_cast<std::size_t>(progress.share() * kCells);
    std::string text = fmt::format("{} [{}{}] {:3.0f}%  {}", progress.activity, std::string(filled, '#'),
                                   std::string(kCells - filled, '.'), 100 * progress.share(), progress.pace_text());
    text.resize(static_cast<std::size_t>(width_ - 1), ' ');
    to_stderr("\r" + text);
    bar_shown_ = true;
}

void Console::clear_progress() {
    if (std::exchange(bar_shown_, false))
        to_stderr("\r" + std::string(static_cast<std::size_t>(width_ - 1), ' ') + "\r");
}

void Console::print(std::string_view text) {
    clear_progress();
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
        fail(ErrorCode::Io, "cannot write the report to standard output");
}

void Console::result(const std::function<std::string()>& json, const std::function<void()>& text) {
    if (json_) {
        const std::string document = json();
        result_printed_ = true;
        print(document);
    } else {
        text();
    }
}

void Console::line(std::string_view text) { print(printable(text) + "\n"); }

void Console::table(const Table& table) {
    if (!table.rows.empty()) print(to_plain_text(table) + "\n");
}

void Console::warn(std::string_view text) {
    clear_progress();
    to_stderr("warning: " + printable(text) + "\n");
}

void Console::note_fallback(const DeviceUse& device) {
    if (!device.fallback_reason.empty())
        warn(fmt::format("the job ran on the CPU instead: {}", device.fallback_reason));
}

void Console::error(const Error& error) {
    clear_progress();
    to_stderr("error: " + printable(error.what()) + "\n");
    if (!json_ || result_printed_) return;
    const std::string document = error_json(error);
    static_cast<void>(std::fwrite(document.data(), 1, document.size(), stdout));
}

}  // namespace ql::cli
