#include "core/check/fault_log.h"

#include <span>

namespace ql {
namespace {

constexpr std::array<RuleText, kFaultCount> kScanRules{{
    {.id = "not-finite",
     .severity = Severity::Error,
     .symptom = "ComfyUI renders black or noise.",
     .advice = "Download it again, or convert again from the original."},
    {.id = "infinite-buffer",
     .severity = Severity::Note,
     .symptom = "Masks hold infinity on purpose.",
     .advice = "If it is not a mask, download the file again."},
    {.id = "bad-scale",
     .severity = Severity::Error,
     .symptom = "The weights under it are lost, so ComfyUI renders noise or loses detail.",
     .advice = "Download it again, or convert again from the original."},
    {.id = "zeroed-codes",
     .severity = Severity::Error,
     .symptom = "The weights are lost, so ComfyUI renders noise or loses detail.",
     .advice = "The download is probably damaged: get it again."},
    {.id = "zeroed-region",
     .severity = Severity::Warning,
     .symptom = "Some models have such layers; an interrupted download leaves them too.",
     .advice = "Check the file's SHA-256 against its download page."},
}};

}  // namespace

std::span<const RuleText> scan_rules() { return kScanRules; }

}  // namespace ql
