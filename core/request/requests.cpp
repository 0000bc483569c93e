#include "core/request/requests.h"

#include <algorithm>

namespace ql {

std::vector<const Format*> usual_fit_formats(bool for_gguf) {
    if (!for_gguf) return {&format_named("int8-convrot"), &format_named("w6a8"), &format_named("w4a8")};
    return {&format_named("q8_0"), &format_named("q6_k"), &format_named("q5_k"), &format_named("q4_k"),
            &format_named("q3_k")};
}

const Format* leading_format(const std::vector<const Format*>& formats) {
    if (formats.empty()) return nullptr;
    const auto gguf = std::ranges::find_if(formats, &Format::is_gguf);
    return gguf != formats.end() ? *gguf : formats.front();
}

ConvertRequest with_format(ConvertRequest request, const Format& format) {
    request.input.selection.format = &format;
    request.goal = {};
    // Its container is the source's.
    if (&format == &keep_format()) return request;

    const auto is_of_other = [&](const Format* listed) { return listed->is_gguf() != format.is_gguf(); };
    if (std::ranges::any_of(request.input.formats, is_of_other))
        request.input.formats = usual_fit_formats(format.is_gguf());

    const Container& own = format.is_gguf() ? gguf_container() : safetensors_container();
    const Container& other = format.is_gguf() ? safetensors_container() : gguf_container();
    if (other.has_extension(request.destination)) request.destination.replace_extension(own.extensions.front());
    return request;
}

bool has_own_choices(const PlanRequest& input) {
    const Selection plain{.format = input.selection.format, .requantize = input.selection.requantize};
    return input.selection != plain || !input.calibration.empty() || !input.like.empty();
}

ConvertRequest with_option(ConvertRequest request, const Survey& surveyed, const AdviceOption& option) {
    request = with_format(std::move(request), *option.formats.front());
    request.input.like = {};
    if (surveyed.is_lossy) request.input.selection.requantize = true;
    if (option.is_fitted()) {
        request.input.formats = option.formats;
        request.goal.size = option.bytes;
    }
    return request;
}

ConvertRequest request_for(const Source& source, const Survey& surveyed, const AdviceOption& option) {
    return with_option({.input = {.source = source}}, surveyed, option);
}

std::optional<ConvertRequest> mended(ConvertRequest request, const Remedy& remedy) {
    Selection& selection = request.input.selection;
    switch (remedy.kind) {
        case RemedyKind::Replace: request.replace = true; return request;
        case RemedyKind::SkipScan: request.scan = false; return request;
        case RemedyKind::Requantize: selection.requantize = true; return request;
        case RemedyKind::KeepLayers:
            for (const std::string& layer : remedy.layers) selection.pins[layer] = Pin();
            return request;
        case RemedyKind::PinLayers:
            for (const std::string& layer : remedy.layers) selection.pins[layer] = Pin::parse(remedy.format);
            return request;

        // These need a choice from the user, may lie in a recipe's file, or are no part of a request.
        case RemedyKind::IncludeLayers:
        case RemedyKind::UseFormat:
        case RemedyKind::DropCast:
        case RemedyKind::StripPrivate:
        case RemedyKind::FollowFile:
        case RemedyKind::StopFollowing:
        case RemedyKind::UseCpu:
        case RemedyKind::Inspect:
        case RemedyKind::Check:
        case RemedyKind::Repair:
        case RemedyKind::RepairAssuming:
        case RemedyKind::CompareWithOriginal:
        case RemedyKind::ChooseStateDict:
        case RemedyKind::ChoosePart:
        case RemedyKind::UseComfyNames:
        case RemedyKind::ShowPlan:
        case RemedyKind::ShowRecipes:
        case RemedyKind::ShowCards:
        case RemedyKind::ShowDevices: break;
    }
    return std::nullopt;
}

}  // namespace ql
