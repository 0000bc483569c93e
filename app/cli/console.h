#pragma once

#include "app/cli/options.h"
#include "core/report/table.h"
#include "core/runtime/job.h"

#include <thread>

namespace ql::cli {

/// Results on stdout; progress, warnings and errors on stderr. Everything printed is made printable.
class Console {
public:
    explicit Console(bool json);

    /// A context with a progress bar, which stops on Ctrl-C.
    JobContext job(const Options& options, bool with_device);

    /// Only one of the two is produced, as --json decides.
    void result(const std::function<std::string()>& json, const std::function<void()>& text);
    void line(std::string_view text);
    void table(const Table& table);
    void warn(std::string_view text);

    void note_fallback(const DeviceUse& device);
    void error(const Error& error);

private:
    void draw_progress(const Progress& progress);
    void clear_progress();
    void print(std::string_view text);

    bool json_;
    int width_;
    bool bar_shown_ = false;
    bool result_printed_ = false;
    std::stop_source stop_;
    std::jthread interrupt_watcher_;
};

}  // namespace ql::cli
