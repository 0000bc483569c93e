#include "core/advice/survey.h"

#include "core/advice/cards.h"
#include "core/plan/chooser.h"
#include "core/plan/output_name.h"
#include "core/runtime/task_list.h"

#include <algorithm>
#include <array>
#include <variant>

namespace ql {
namespace {

/// Each format that is left out has more error than one of these of its size, or loads in no released ComfyUI.
/// The cast is only for loaders that take none of the others.
constexpr auto kSensibleFormats =
    std::to_array<std::string_view>({"int8-convrot", "fp8", "mxfp8", "w6a8", "w4a8", "nvfp4", "fp8-cast", "q8_0",
                                     "q6_k", "q5_k_m", "q5_k_s", "q4_k_m", "q4_k_s", "q3_k_m", "q3_k_s", "q2_k"});

using OutlineOrObstacle = std::variant<Outline, Error>;

Outline outline_of(const Plan& plan) {
    Outline outline{
        .format = plan.recipe.format,
        .bytes = plan.file.size,
        .comfyui = plan.compatibility.version,
        .fault = plan.grave_warnings > 0 ? plan.warnings.front() : "",
        .is_gguf = plan.is_gguf(),
        .warnings = {plan.warnings.begin() + static_cast<std::ptrdiff_t>(plan.grave_warnings), plan.warnings.end()},
        .destination = default_destination(*plan.source, std::string(plan.recipe.format->name), *plan.target),
        .digest = digest_of(plan)};
    for (const PlannedLayer& layer : plan.layers) {
        if (layer.choice.action != Action::Quantize) continue;
        outline.layers.push_back({layer.source, layer.choice.format, layer.choice.encoding.rotation, layer.bytes});
        if (std::ranges::count(outline.stored, layer.choice.format) == 0) outline.stored.push_back(layer.choice.format);
    }
    for (const Format* kept : plan.compatibility.formats) {
        if (std::ranges::count(outline.stored, kept) == 0) outline.stored.push_back(kept);
    }
    return outline;
}

std::string lasting_doubt(const CheckReport& report) {
    for (const char* rule : {"unknown-size", "missing-config", "no-stock-node"}) {
        const auto found = std::ranges::find(report.findings, rule, &Finding::rule);
        if (found != report.findings.end()) return found->message;
    }
    return "";
}

Outline outline_as_it_is(const Checkpoint& model, const CheckReport& report) {
    return {.format = &keep_format(),
            .bytes = model.file_bytes(),
            .stored = stored_formats(model),
            .comfyui = report.compatibility.version,
            .fault = report.verdict() == Verdict::Fails ? report.findings.front().message : "",
            .is_gguf = model.is_gguf()};
}

OutlineOrObstacle try_format(const Survey& surveyed, const Format& format, const std::stop_token& stop) {
    try {
        const PlanPtr plan = make_plan(surveyed.model, {.format = &format, .requantize = surveyed.is_lossy}, stop);
        plan->require_runnable();
        if (plan->loses_scales) return Error(ErrorCode::Refused, plan->warnings.front());
        return outline_of(*plan);
    } catch (const Error& error) {
        if (error.code() == ErrorCode::Cancelled) throw;
        return error;
    }
}

/// A format that no layer has the shape for gives only its fallback, and a mix of GGUF types may equal its plain type.
bool repeats(const Outline& outline, const Outline& earlier) {
    return std::ranges::equal(outline.layers, earlier.layers, {}, &Outline::QuantizedLayer::format,
                              &Outline::QuantizedLayer::format);
}

void add_outcome(Survey& surveyed, const Format& format, OutlineOrObstacle outcome) {
    if (const auto* error = std::get_if<Error>(&outcome)) {
        std::optional<Error>& first = format.is_gguf() ? surveyed.gguf_obstacle : surveyed.safetensors_obstacle;
        if (!first) first = *error;
        return;
    }
    auto& outline = std::get<Outline>(outcome);
    if (&format == &fp8_cast_format() && !surveyed.outlines.empty()) return;
    const auto is_repeated = [&](const Outline& earlier) { return repeats(outline, earlier); };
    if (std::ranges::none_of(surveyed.outlines, is_repeated)) surveyed.outlines.push_back(std::move(outline));
}

}  // namespace

bool is_dense_model(const Checkpoint& checkpoint) {
    return std::ranges::none_of(checkpoint.layers(), &Layer::is_lossy) &&
           std::ranges::any_of(checkpoint.layers(), is_quantizable);
}

Survey survey(const CheckpointPtr& model, const JobContext& context) {
    model->require_intact();
    const CheckReport report = check_headers(*model);
    Survey surveyed{.model = model,
                    .detected = detect_family(*model),
                    .is_lossy = std::ranges::any_of(model->layers(), &Layer::is_lossy),
                    .outlines = {},
                    .as_it_is = outline_as_it_is(*model, report),
                    .doubt = lasting_doubt(report),
                    .fitted_destination = default_destination(*model, kMixedWord, comfyui_target()),
                    .safetensors_obstacle = {},
                    .gguf_obstacle = {}};

    std::vector<const Format*> formats;
    for (const std::string_view name : kSensibleFormats) formats.push_back(&format_named(name));

    TaskList tasks(context, "Planning");
    tasks.add(
        {.item = "formats", .slices = slices_of({0, formats.size()}, 1)},
        [&](Workspace&, Slice one) {
            return std::pair(formats[one.first], try_format(surveyed, *formats[one.first], context.stop));
        },
        [&](std::pair<const Format*, OutlineOrObstacle> tried) {
            add_outcome(surveyed, *tried.first, std::move(tried.second));
        });
    tasks.run();

    if (std::ranges::count(surveyed.outlines, true, &Outline::is_gguf) > 0) surveyed.gguf_obstacle.reset();
    const auto has_scales = [](const Outline& outline) { return outline.format->marked(); };
    if (std::ranges::any_of(surveyed.outlines, has_scales)) surveyed.safetensors_obstacle.reset();
    return surveyed;
}

}  // namespace ql
