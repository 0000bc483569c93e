#include "core/base/remedy.h"

namespace ql {

std::string_view remedy_name(RemedyKind kind) {
    switch (kind) {
        case RemedyKind::Replace: return "replace";
        case RemedyKind::KeepLayers: return "keep-layers";
        case RemedyKind::PinLayers: return "pin-layers";
        case RemedyKind::IncludeLayers: return "include-layers";
        case RemedyKind::UseFormat: return "use-format";
        case RemedyKind::Requantize: return "requantize";
        case RemedyKind::DropCast: return "drop-cast";
        case RemedyKind::SkipScan: return "skip-scan";
        case RemedyKind::StripPrivate: return "strip-private";
        case RemedyKind::FollowFile: return "follow-file";
        case RemedyKind::StopFollowing: return "stop-following";
        case RemedyKind::UseCpu: return "use-cpu";
        case RemedyKind::Inspect: return "inspect";
        case RemedyKind::Check: return "check";
        case RemedyKind::Repair: return "repair";
        case RemedyKind::RepairAssuming: return "repair-assuming";
        case RemedyKind::CompareWithOriginal: return "compare-with-original";
        case RemedyKind::ChooseStateDict: return "choose-state-dict";
        case RemedyKind::ChoosePart: return "choose-part";
        case RemedyKind::UseComfyNames: return "use-comfyui-names";
        case RemedyKind::ShowPlan: return "show-plan";
        case RemedyKind::ShowRecipes: return "show-recipes";
        case RemedyKind::ShowDevices: return "show-devices";
        case RemedyKind::ShowCards: return "show-cards";
    }
    return "unknown";
}

}  // namespace ql
