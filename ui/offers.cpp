#include "ui/offers.h"

#include "ui/text.h"

namespace ql::ui {

RemedyButton button_for(const Remedy& remedy) {
    using Place = RemedyPlace;
    const QString layers = remedy.layers.size() == 1 ? "the layer" : "these layers";
    switch (remedy.kind) {
        case RemedyKind::Replace: return {Place::Queue, "Replace it"};
        case RemedyKind::SkipScan: return {Place::Queue, "Skip the scan"};

        case RemedyKind::KeepLayers: return {Place::LayersPage, "Keep " + layers};
        case RemedyKind::PinLayers: return {Place::LayersPage, QString("Use %1 for %2").arg(qt(remedy.format), layers)};
        case RemedyKind::IncludeLayers: return {Place::LayersPage, "Include layers"};
        case RemedyKind::UseFormat: return {Place::LayersPage, "Choose " + qt(remedy.format)};
        case RemedyKind::Requantize: return {Place::LayersPage, "Allow requantizing"};
        case RemedyKind::DropCast: return {Place::LayersPage, "Do not cast"};
        case RemedyKind::StopFollowing: return {Place::LayersPage, "Stop following"};
        case RemedyKind::StripPrivate: return {Place::LayersPage, "Prepare a copy without it"};
        case RemedyKind::UseComfyNames: return {Place::LayersPage, "Use ComfyUI's names"};

        case RemedyKind::UseCpu: return {Place::MainWindow, "Use the CPU"};
        case RemedyKind::Inspect: return {Place::MainWindow, "Show the layers"};
        case RemedyKind::Check: return {Place::MainWindow, "Check the file"};
        case RemedyKind::Repair: return {Place::MainWindow, "Go to Repair"};
        case RemedyKind::RepairAssuming: return {Place::MainWindow, "Assume a format"};
        case RemedyKind::CompareWithOriginal: return {Place::MainWindow, "Compare with the original…"};

        case RemedyKind::ChooseStateDict:
        case RemedyKind::ChoosePart: return {Place::MainWindow, "Open " + shown(remedy.layers.front())};

        case RemedyKind::FollowFile:
        case RemedyKind::ShowPlan:
        case RemedyKind::ShowRecipes:
        case RemedyKind::ShowCards:
        case RemedyKind::ShowDevices: break;
    }
    return {Place::Nowhere};
}

}  // namespace ql::ui
