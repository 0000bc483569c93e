// The commands that take one file or several, and report on each by itself.
#pragma once

#include "app/cli/console.h"
#include "core/request/source.h"

namespace ql::cli {

/// Only the forms that were asked for are made.
struct FileReport {
    CheckpointPtr checkpoint;  ///< May be null.
    std::function<Table()> table;
    std::function<std::string()> json;
    std::function<void()> print;
    int status = 0;
};

using Reporter = std::function<FileReport(const Source& source, const Options& options, Console& console)>;

/// Among several, a file that fails does not stop the others. The status is the worst one's.
int report_on_files(const Options& options, Console& console, const Reporter& report_on);

}  // namespace ql::cli
