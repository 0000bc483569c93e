// The table and the sentences of a check.

#include "core/report/tables.h"

#include <cstdint>
#include <string>
#include <vector>

namespace ql {

Table findings_table(const CheckReport& report) {
    Table table{{{"rule", "Rule"},
                 {"severity", "Severity"},
                 {"layers", "Layers", CellKind::Count},
                 {"repairable", "Repairable"},
                 {"message", "Finding"}}};
    for (const Finding& finding : report.findings) {
        table.rows.push_back({finding.rule, std::string(severity_name(finding.severity)),
                              std::uint64_t{finding.layers.size()}, std::string(finding.repairable ? "yes" : "no"),
                              finding.message});
    }
    return table;
}

std::string check_summary(const CheckReport& report) {
    const std::size_t errors = report.count(Severity::Error);
    return fmt::format("{}: {}, {}{}",
                       errors > 0 ? "ComfyUI will fail or render noise" : "No fault found that stops ComfyUI",
                       counted(errors, "error"), counted(report.count(Severity::Warning), "warning"),
                       report.scanned ? "." : "; the data was not scanned.");
}

std::vector<std::string> compatibility_lines(const CheckReport& report) {
    const Compatibility& compatibility = report.compatibility;
    std::vector<std::string> lines{"ComfyUI: " + report.version_text()};
    if (!compatibility.node.empty()) lines.push_back("Its node: " + compatibility.node);
    for (const Format* format : compatibility.formats)
        lines.push_back(fmt::format("{} runs natively on {}", format->name, format->native_gpus));
    for (const LoaderVerdict& verdict : compatibility.loaders)
        lines.push_back(fmt::format("{}: {}", verdict.loader,
                                    verdict.accepts ? "takes it" : "does not take it (" + verdict.reason + ")"));
    if (!compatibility.formats.empty())
        lines.emplace_back("For a custom node or a GPU that needs float weights, convert it to bf16 or fp16");
    return lines;
}

}  // namespace ql
