// From options to what the core takes.

#include "app/cli/commands.h"
#include "core/container/output_file.h"
#include "core/container/report_file.h"

#include <algorithm>
#include <set>

namespace ql::cli {
namespace {

Path source_path(const Options& options, Selection& selection) {
    if (options.first.empty()) fail(ErrorCode::Usage, "SRC is required; see 'quantlens-cli convert --help'");
    Path path = to_path(options.first);
    if (options.component.empty()) return path;
    const auto families = known_families();
    const auto family = std::ranges::find(families, options.component, &Family::component);
    if (family == families.end()) fail(ErrorCode::Usage, "--component is dit or te, not '{}'", options.component);
    if (selection.recipe == "auto") selection.recipe = recipe_for(&*family).name;
    const Path part = path / family->component_folder;
    return os::state_of(part) ? part : path;
}

std::vector<const Format*> formats_of(const Options& options) {
    if (!options.mode.empty()) {
        if (options.mode != "int8" && options.mode != "int4")
            fail(ErrorCode::Usage, "--mode is int8 or int4, not '{}'", options.mode);
        return {&format_named(options.mode == "int8" ? "int8-convrot" : "w4a4")};
    }
    std::vector<const Format*> formats;
    for (const auto& name : options.formats) {
        if (const Format* format = &format_named(name); std::ranges::find(formats, format) == formats.end())
            formats.push_back(format);
    }
    if (formats.empty()) formats.push_back(nullptr);
    return formats;
}

}  // namespace

Request read_request(const Options& options) {
    Selection selection{.recipe = options.recipe,
                        .group_size = options.group_size.value_or(0),
                        .include = options.include,
                        .exclude = options.exclude,
                        .int8_attention = !options.no_int8_attention,
                        .comfyui_commit = options.comfyui_commit,
                        .requantize = options.requantize,
                        .expect_tensors = options.expect_tensors,
                        .expect_layers = options.expect_layers};
    if (options.group_size == 0U)
        fail(ErrorCode::Usage, "group size 0 is not a power of 4; for no rotation, use --format int8-rowwise");
    if (!options.cast_kept.empty()) selection.cast_kept = &dense_format_named(options.cast_kept);
    if (options.mseclip) selection.scales = ScaleMode::MseClip;
    if (!options.scales.empty()) selection.scales = scale_mode_named(options.scales);
    if (!options.markers.empty()) selection.markers = marker_place_named(options.markers);
    for (const std::string& pin : options.pins) {
        const auto equals = pin.rfind('=');
        if (equals == std::string::npos)
            fail(ErrorCode::Usage, "--pin takes LAYER=FORMAT or LAYER=keep, not '{}'", pin);
        selection.pins[pin.substr(0, equals)] = Pin::parse(std::string_view(pin).substr(equals + 1));
    }
    auto formats = formats_of(options);
    selection.format = formats.front();
    auto source = Checkpoint::open(source_path(options, selection));
    if (!options.like.empty()) selection.like = Checkpoint::open(to_path(options.like));
    return {std::move(source), std::move(selection), std::move(formats)};
}

ReportFiles::ReportFiles(const Options& options, std::initializer_list<const Checkpoint*> inputs, const Path& output) {
    for (const Checkpoint* input : inputs) {
        if (input != nullptr) std::ranges::copy(input->file_ids(), std::back_inserter(inputs_));
    }
    if (const auto recipe = os::state_of(to_path(options.recipe));
        recipe && options.recipe != "auto" && find_builtin_recipe(options.recipe) == nullptr)
        inputs_.push_back(recipe->id);
    // Also a file that could not be opened as a checkpoint.
    if (const auto first = os::state_of(to_path(options.first))) inputs_.push_back(first->id);
    const auto canonical = [](const Path& path) {
        return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
    };
    std::set<Path> taken;
    if (!output.empty()) taken.insert(canonical(output));
    for (const std::string& name : {options.csv, options.html, options.receipt, options.save_recipe}) {
        if (name.empty()) continue;
        require_report_path(to_path(name), inputs_);
        if (!taken.insert(canonical(to_path(name))).second)
            fail(ErrorCode::Usage, "{} is named for two outputs; give each its own file", name);
    }
}

void ReportFiles::write(const std::string& name, const std::function<std::string()>& text) const {
    if (!name.empty()) write_report_file(to_path(name), text(), inputs_);
}

}  // namespace ql::cli
