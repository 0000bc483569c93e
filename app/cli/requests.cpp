#include "app/cli/requests.h"

#include "app/cli/slips.h"
#include "core/base/spelling.h"
#include "core/base/units.h"
#include "core/jobs/repair.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace ql::cli {
namespace {

std::vector<const Format*> formats_of(const Options& options) {
    if (lower_case(options.mode) == "int8") return {&format_named("int8-convrot")};
    if (lower_case(options.mode) == "int4") return {&format_named("w4a4")};
    if (!options.mode.empty()) fail(ErrorCode::Usage, "--mode is int8 or int4, not '{}'", options.mode);

    std::vector<const Format*> formats;
    for (const std::string& name : options.formats) {
        const Format* format = &format_named(name);
        if (std::ranges::find(formats, format) == formats.end()) formats.push_back(format);
    }
    return formats;
}

Pins pins_of(const Options& options) {
    Pins pins;
    for (const std::string& pin : options.pins) {
        // A layer's name may hold an equals sign; a format's never does.
        const auto equals = pin.rfind('=');
        if (equals == std::string::npos)
            fail(ErrorCode::Usage, "--pin takes LAYER=FORMAT or LAYER=keep, not '{}'", pin);
        pins[pin.substr(0, equals)] = Pin::parse(std::string_view(pin).substr(equals + 1));
    }
    return pins;
}

MetadataEdits metadata_edits_of(const Options& options) {
    MetadataEdits edits{.drop = options.drop_metadata, .strip_private = options.strip_private};
    for (const std::string& entry : options.set_metadata) {
        const std::size_t equals = entry.find('=');
        if (equals == std::string::npos || equals == 0 || !is_utf8(entry))
            fail(ErrorCode::Usage, "--set-metadata takes KEY=VALUE as text, not '{}'", entry);
        edits.set[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
    return edits;
}

Selection selection_of(const Options& options) {
    if (options.group_size == 0U)
        fail(ErrorCode::Usage, "group size 0 is not a power of 4; for no rotation, use --format int8-rowwise");

    Selection selection{.recipe = recipe_meant_by(options.recipe),
                        .group_size = options.group_size.value_or(0),
                        .include = options.include,
                        .exclude = options.exclude,
                        .pins = pins_of(options),
                        .int8_attention = !options.no_int8_attention,
                        .comfyui_commit = options.comfyui_commit,
                        .metadata = metadata_edits_of(options),
                        .requantize = options.requantize,
                        .expect_tensors = options.expect_tensors,
                        .expect_layers = options.expect_layers};
    if (!options.cast_kept.empty()) selection.cast_kept = &dense_format_named(options.cast_kept);
    if (options.mseclip) selection.scales = ScaleMode::MseClip;
    if (!options.scales.empty()) selection.scales = scale_mode_named(options.scales);
    if (!options.rounding.empty()) selection.rounding = rounding_named(options.rounding);
    if (!options.markers.empty()) selection.markers = marker_place_named(options.markers);
    return selection;
}

PlanRequest plan_request(const Options& options) {
    PlanRequest request{.source = source_of(options),
                        .like = {to_path(options.like)},
                        .selection = selection_of(options),
                        .formats = formats_of(options),
                        .calibration = to_path(options.calibration)};
    request.selection.format = leading_format(request.formats);
    return request;
}

}  // namespace

Source source_of(const Options& options) {
    Source source{.path = to_path(options.first),
                  .component = options.component,
                  .state_dict = options.state_dict,
                  .part = options.part};
    if (!options.names.empty()) source.names = naming_named(options.names);
    for (const std::string& adapter : options.adapters) source.adapters.push_back(AdapterChoice::parse(adapter));
    return source;
}

ConvertRequest typed_request(const Options& options, Console& console) {
    const auto is_name_of_cast = [](const std::string& name) { return folded(name) == "fp8e4m3fn"; };
    if (std::ranges::any_of(options.formats, is_name_of_cast))
        console.warn(
            "fp8_e4m3fn is taken for fp8, which has scales and markers; for a plain cast, write --format fp8-cast");

    ConvertRequest request{.input = plan_request(options),
                           .compare_with = {to_path(options.compare)},
                           .destination = to_path(options.second),
                           .replace = options.force,
                           .statistics = options.stats,
                           .scan = !options.quick,
                           .dry_run = options.dry_run,
                           .receipt = to_path(options.receipt),
                           .saved_recipe = to_path(options.save_recipe),
                           .table = to_path(options.csv)};
    request.goal.max_error = share_option("--max-error", options.max_error, console);
    if (!options.target_size.empty()) request.goal.size = parse_size(options.target_size);
    return request;
}

ConvertRequest convert_request(const Options& options, Console& console) {
    if (options.first.empty()) fail(ErrorCode::Usage, "SRC is required; see 'quantlens-cli convert --help'");
    ConvertRequest request = typed_request(options, console);
    if (request.input.formats.size() > 1 && request.goal.empty()) {
        fail(ErrorCode::Usage, "a list of formats needs --target-size or --max-error to choose among them");
    }
    return request;
}

MeasureRequest measure_request(const Options& options) {
    return {.input = plan_request(options), .table = to_path(options.csv)};
}

RepairRequest repair_request(const Options& options) {
    if (options.second.empty()) fail(ErrorCode::Usage, "DST is required; see 'quantlens-cli repair --help'");
    return {.source = source_of(options),
            .assume = options.assume.empty() ? Pin() : parse_assumption(options.assume),
            .overrule = options.overrule,
            .destination = to_path(options.second),
            .replace = options.force,
            .scan = !options.quick,
            .dry_run = options.dry_run};
}

GraphicsCard with_typed_memory(GraphicsCard card, const Options& options) {
    if (!options.vram.empty()) card.memory = parse_large_size(options.vram);
    return card;
}

std::optional<GraphicsCard> named_card(const Options& options) {
    if (options.gpu.empty()) return std::nullopt;
    return with_typed_memory(card_named(options.gpu), options);
}

CompareRequest compare_request(const Options& options) {
    if (options.candidates.size() > 1 && !options.html.empty())
        fail(ErrorCode::Usage, "--html writes the page of one candidate; give only that one, or use --csv");

    std::vector<Source> candidates;
    for (const std::string& path : options.candidates) {
        Source& candidate = candidates.emplace_back(source_of(options));
        candidate.path = to_path(path);
        candidate.adapters.clear();
    }
    return {.reference = source_of(options),
            .candidates = candidates,
            .calibration = to_path(options.calibration),
            .table = to_path(options.csv),
            .page = to_path(options.html)};
}

}  // namespace ql::cli
