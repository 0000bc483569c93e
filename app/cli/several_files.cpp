#include "app/cli/several_files.h"

#include "app/cli/remedies.h"
#include "app/cli/requests.h"
#include "core/report/documents.h"
#include "core/request/report_files.h"

#include <algorithm>

namespace ql::cli {
namespace {

Source source_at(const std::string& file, const Options& options) {
    Source source = source_of(options);
    source.path = to_path(file);
    return source;
}

void append_rows(Table& all, const Table& table, const std::string& file) {
    if (all.columns.empty()) {
        all.columns = table.columns;
        all.columns.insert(all.columns.begin(), {"file", "File"});
    }
    for (Row row : table.rows) {
        row.insert(row.begin(), file);
        row.resize(all.columns.size());
        all.rows.push_back(std::move(row));
    }
}

int report_on_several(const std::vector<std::string>& files, const Options& options, Console& console,
                      const Reporter& report_on, Inputs inputs) {
    const Path csv = to_path(options.csv);
    std::vector<std::pair<std::string, std::string>> documents;
    Table table;
    std::vector<int> statuses;
    for (const std::string& file : files) {
        if (!options.json) console.line(fmt::format("== {}", file), Style::Strong);
        try {
            const FileReport report = report_on(source_at(file, options), options, console);
            const Inputs read{report.checkpoint};
            for (const Path& path : read.files()) inputs.add(path);
            if (!csv.empty()) append_rows(table, report.table(), file);
            if (options.json) documents.emplace_back(file, report.json());
            else report.print();
            statuses.push_back(report.status);
        } catch (const Error& error) {
            if (error.code() == ErrorCode::Cancelled) throw;
            const Error told = with_flags(error, options.command);
            console.complain(told);
            documents.emplace_back(file, error_json(told));
            statuses.push_back(2);
        }
        if (!options.json) console.line("");
    }

    ReportFiles(inputs, {csv}).write(csv, [&] { return to_csv(table); });
    std::string summary = counted(statuses.size(), "file");
    if (const auto faulty = std::ranges::count(statuses, 1); faulty > 0)
        summary += fmt::format(", {} with errors", faulty);
    if (const auto unread = std::ranges::count(statuses, 2); unread > 0)
        summary += fmt::format(", {} not read", unread);
    console.result([&] { return files_json(documents); }, [&] { console.line(summary + ".", Style::Strong); });
    return std::ranges::max(statuses);
}

}  // namespace

int report_on_files(const Options& options, Console& console, const Reporter& report_on) {
    std::vector<std::string> files = options.files;
    files.insert(files.begin(), options.first);

    // The table's name is tried before a long scan. It may not replace a file even if that cannot be opened.
    Inputs inputs;
    for (const std::string& file : files) inputs.add(to_path(file));
    const Path csv = to_path(options.csv);
    const ReportFiles trial(inputs, {csv});
    if (files.size() > 1) return report_on_several(files, options, console, report_on, inputs);

    const FileReport report = report_on(source_at(files.front(), options), options, console);
    ReportFiles({report.checkpoint}, {csv}).write(csv, [&] { return to_csv(report.table()); });
    console.result(report.json, report.print);
    return report.status;
}

}  // namespace ql::cli
