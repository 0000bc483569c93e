// The table and the sentences of a check.

#include "core/report/tables.h"

#include <cstdint>
#include <string>
#include <vector>

namespace ql {
namespace {

std::string_view verdict_sentence(Verdict verdict) {
    switch (verdict) {
        case Verdict::Loads: return "ComfyUI loads it";
        case Verdict::Fails: return "ComfyUI will fail or render noise";
        case Verdict::Unknown: break;
    }
    return "Quantlens cannot tell whether ComfyUI loads it";
}

std::string node_line(const Loader& loader) {
    if (loader.reads_markers || loader.reads_gguf) return "Its node: " + loader.text();
    const std::vector<std::string> names = names_of(loader.formats());
    return fmt::format("Its node: {}, which takes {}, and no format with scales", loader.text(), join(names, ", "));
}

}  // namespace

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
    return fmt::format(
        "{}: {}, {}{}", verdict_sentence(report.verdict()), counted(report.count(Severity::Error), "error"),
        counted(report.count(Severity::Warning), "warning"), report.scanned ? "." : "; the data was not scanned.");
}

std::string identity_text(const Detection& detected) {
    const std::string variant = detected.variant_title();
    const bool adds_nothing = variant.empty() || variant == detected.title();
    return fmt::format("Kind: {}; family: {}{}", kind_name(detected.kind), detected.title(),
                       adds_nothing ? "" : " (" + variant + ")");
}

std::string adapter_text(const AdapterFacts& adapter) {
    std::string text = join(adapter.methods, ", ");
    if (adapter.highest_rank > 0) text += fmt::format(" of rank {}", adapter.lowest_rank);
    if (adapter.highest_rank > adapter.lowest_rank) text += fmt::format(" to {}", adapter.highest_rank);
    text += fmt::format(" on {}", counted(adapter.targets.size(), "layer"));
    if (adapter.encoder_targets > 0) text += fmt::format(", {} of them in text encoders", adapter.encoder_targets);

    std::vector<std::string> titles;
    for (const Family* family : adapter.fits) titles.push_back(family->title);
    if (titles.empty()) return text + "; its names do not show its family";
    return fmt::format("{}; its names fit {}", text, join(titles, "; "));
}

std::vector<std::string> compatibility_lines(const CheckReport& report) {
    const Compatibility& compatibility = report.compatibility;
    std::vector<std::string> lines{identity_text(report.detected)};
    if (report.adapter) lines.push_back(adapter_text(*report.adapter));
    lines.push_back("ComfyUI: " + report.version_text());
    if (const Loader loader = report.detected.loader(); !loader.node.empty()) lines.push_back(node_line(loader));
    for (const Format* format : compatibility.formats) {
        if (!format->is_gguf())
            lines.push_back(fmt::format("{} runs natively on {}", format->name, format->native_gpus));
    }
    for (const LoaderVerdict& verdict : compatibility.loaders)
        lines.push_back(fmt::format("{}: {}", verdict.loader,
                                    verdict.accepts ? "takes it" : "does not take it (" + verdict.reason + ")"));
    if (!compatibility.formats.empty() && !report.detected.is_gguf)
        lines.emplace_back("For a custom node or a GPU that needs float weights, convert it to bf16 or fp16");
    return lines;
}

}  // namespace ql
