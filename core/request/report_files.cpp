#include "core/request/report_files.h"

#include "core/base/error.h"
#include "core/container/output_file.h"
#include "core/container/report_file.h"
#include "core/container/same_file.h"
#include "core/os/paths.h"

#include <algorithm>
#include <iterator>

namespace ql {

Inputs::Inputs(std::initializer_list<CheckpointPtr> checkpoints) {
    for (const CheckpointPtr& checkpoint : checkpoints) {
        if (checkpoint) std::ranges::copy(checkpoint->files(), std::back_inserter(files_));
    }
}

Inputs& Inputs::add(const Path& file) {
    files_.push_back(file);
    return *this;
}

ReportFiles::ReportFiles(Inputs inputs, std::initializer_list<Path> reports, const Path& output)
    : inputs_(std::move(inputs)) {
    std::vector<Path> taken;
    if (!output.empty()) taken.push_back(output);

    for (const Path& report : reports) {
        if (report.empty()) continue;
        require_report_path(report, inputs_.files());
        const auto is_that = [&](const Path& other) {
            return os::is_same_name(resolved_start(other), resolved_start(report));
        };
        if (std::ranges::any_of(taken, is_that)) {
            fail(ErrorCode::Usage, "{} is named for two outputs; give each its own file", to_text(report));
        }
        try_writing({.path = report, .replace = true, .sources = inputs_.files()}, 0);
        taken.push_back(report);
    }
}

void ReportFiles::write(const Path& report, const std::function<std::string()>& text) const {
    if (!report.empty()) write_report_file(report, text(), inputs_.files());
}

}  // namespace ql
