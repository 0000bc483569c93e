#include "app/cli/console.h"

#include "core/base/escaping.h"
#include "core/os/environment.h"
#include "core/os/system.h"
#include "core/report/documents.h"
#include "gpu/devices.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace ql::cli {
namespace {

/// There is nowhere left to report a failure of stderr.
void to_stderr(std::string_view text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

bool wants_colours(os::Stream stream) {
    return os::environment_value("NO_COLOR").value_or("").empty() && os::enable_colours(stream);
}

std::string_view escape_sequence(Style style) {
    switch (style) {
        case Style::Strong: return "\x1b[1m";
        case Style::Quiet: return "\x1b[2m";
        case Style::Good: return "\x1b[32m";
        case Style::Warning: return "\x1b[33m";
        case Style::Error: return "\x1b[31m";
        case Style::Plain: break;
    }
    return "";
}

std::string styled(std::string_view text, Style style, bool has_colours) {
    if (!has_colours || style == Style::Plain) return printable(text);
    return fmt::format("{}{}\x1b[0m", escape_sequence(style), printable(text));
}

/// What is not finite counts as the largest.
Table largest_rows(Table table, std::size_t column, std::size_t count) {
    std::ranges::stable_sort(table.rows, std::greater(), [&](const Row& row) {
        const double number = cell_number(row[column]).value_or(-1);
        return std::isfinite(number) ? number : HUGE_VAL;
    });
    table.rows.resize(count);
    return table;
}

}  // namespace

Style style_of(Severity severity) {
    switch (severity) {
        case Severity::Error: return Style::Error;
        case Severity::Warning: return Style::Warning;
        case Severity::Note: break;
    }
    return Style::Strong;
}

Console::Console(bool json)
    : json_(json),
      width_(os::terminal_width()),
      is_brief_(os::is_terminal(os::Stream::Output)),
      colours_output_(wants_colours(os::Stream::Output)),
      colours_errors_(wants_colours(os::Stream::Errors)) {}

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
    if (with_device) choose_device(context, gpu::devices_for(options.device), options.device);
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

void Console::line(std::string_view text, Style style) { print(styled(text, style, colours_output_) + "\n"); }

void Console::table(const Table& table, const std::function<Style(std::size_t)>& style_of) {
    if (table.rows.empty()) return;
    const std::string plain = to_plain_text(table);
    const std::vector<std::string_view> lines = split(plain, '\n');
    std::string text = styled(lines.front(), Style::Strong, colours_output_) + "\n";
    for (std::size_t row = 0; row < table.rows.size(); ++row)
        text += styled(lines[row + 1], style_of ? style_of(row) : Style::Plain, colours_output_) + "\n";
    print(text + "\n");
}

void Console::long_table(const Table& table, std::string_view noun, std::string_view key) {
    constexpr std::size_t kBriefRows = 10;
    if (!is_brief_ || table.rows.size() <= kBriefRows) {
        this->table(table);
        return;
    }
    const auto column =
        static_cast<std::size_t>(std::ranges::find(table.columns, key, &Column::key) - table.columns.begin());
    const std::string all = counted(table.rows.size(), noun);
    if (column == table.columns.size()) {
        line(fmt::format("--full lists all {}.", all), Style::Quiet);
        return;
    }
    line(fmt::format("The {} worst of {}; --full lists them all.", kBriefRows, all), Style::Quiet);
    this->table(largest_rows(table, column, kBriefRows));
}

bool Console::fits(const Table& table) const {
    const auto is_too_wide = [this](std::string_view line) { return std::cmp_greater(line.size(), width_); };
    const std::string text = to_plain_text(table);
    return !is_brief_ || width_ <= 0 || std::ranges::none_of(split(text, '\n'), is_too_wide);
}

void Console::status(std::string_view text) {
    clear_progress();
    if (width_ > 0) to_stderr(styled(text, Style::Quiet, colours_errors_) + "\n");
}

void Console::warn(std::string_view text) {
    clear_progress();
    to_stderr(styled("warning:", Style::Warning, colours_errors_) + " " + printable(text) + "\n");
}

void Console::complain(const Error& error) {
    clear_progress();
    to_stderr(styled("error:", Style::Error, colours_errors_) + " " + printable(error.what()) + "\n");
}

void Console::note_fallback(const DeviceUse& device) {
    if (!device.fallback_reason.empty()) warn(device.fallback_warning());
}

void Console::error(const Error& error) {
    complain(error);
    if (!json_ || result_printed_) return;
    const std::string document = error_json(error);
    static_cast<void>(std::fwrite(document.data(), 1, document.size(), stdout));
}

}  // namespace ql::cli
