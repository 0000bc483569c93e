#pragma once

#include "app/cli/options.h"
#include "core/check/check.h"
#include "core/report/table.h"
#include "core/runtime/job.h"

#include <thread>

namespace ql::cli {

enum class Style : std::uint8_t { Plain, Strong, Quiet, Good, Warning, Error };
Style style_of(Severity severity);

/// Results on stdout; progress, warnings and errors on stderr. Everything printed is made printable.
class Console {
public:
    explicit Console(bool json);

    /// A context with a progress bar, which stops on Ctrl-C.
    JobContext job(const Options& options, bool with_device);

    /// Only one of the two is produced, as --json decides.
    void result(const std::function<std::string()>& json, const std::function<void()>& text);
    void line(std::string_view text, Style style = Style::Plain);
    void table(const Table& table, const std::function<Style(std::size_t row)>& style_of = {});
    /// A table that grows with the model. A terminal gets only the rows that are largest in the column `key`, or
    /// without one, none.
    void long_table(const Table& table, std::string_view noun, std::string_view key = "");
    /// False if its lines would wrap on the terminal.
    bool fits(const Table& table) const;
    /// Lets a terminal have all that a pipe gets.
    void show_all() { is_brief_ = false; }
    /// For stderr, and only on a terminal.
    void status(std::string_view text);
    void warn(std::string_view text);
    /// A failure after which the command goes on.
    void complain(const Error& error);

    void note_fallback(const DeviceUse& device);
    void error(const Error& error);

private:
    void draw_progress(const Progress& progress);
    void clear_progress();
    void print(std::string_view text);

    bool json_;
    int width_;
    bool is_brief_;
    bool colours_output_;
    bool colours_errors_;
    bool bar_shown_ = false;
    bool result_printed_ = false;
    std::stop_source stop_;
    std::jthread interrupt_watcher_;
};

}  // namespace ql::cli
