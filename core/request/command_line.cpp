#include "core/base/escaping.h"
#include "core/request/requests.h"
#include "core/os/paths.h"

namespace ql {
namespace {

class Command {
public:
    explicit Command(PathStyle style) : style_(style) {}

    /// Neither form can be taken for a flag.
    std::string path_text(const Path& path) const {
        const Path absolute = os::absolute(path);
        if (style_ == PathStyle::Absolute) return to_text(absolute);
        const std::string name = to_text(last_name(absolute));
        return name.starts_with('-') ? "./" + name : name;
    }

    void add(std::string_view word) {
        if (word.find('\0') != std::string_view::npos) {
            fail(ErrorCode::Usage, "'{}' holds a NUL character, which no command can pass on; save a recipe instead",
                 printable(word));
        }
        text_ += ' ';
        text_ += shell_quoted(word);
    }

    void add(std::string_view flag, std::string_view value) {
        // On its own, such a value would be taken for another flag.
        if (value.starts_with('-')) {
            add(fmt::format("{}={}", flag, value));
            return;
        }
        add(flag);
        add(value);
    }

    PathStyle style() const { return style_; }
    const std::string& text() const { return text_; }

private:
    PathStyle style_;
    std::string text_ = "quantlens-cli convert";
};

void add_source_steps(Command& command, const Source& source) {
    if (!source.component.empty()) command.add("--component", source.component);
    if (!source.state_dict.empty()) command.add("--state-dict", source.state_dict);
    if (!source.part.empty()) command.add("--part", source.part);
    if (source.names) command.add("--names", naming_name(*source.names));
    for (AdapterChoice adapter : source.adapters) {
        adapter.path = to_path(command.path_text(adapter.path));
        command.add("--lora", adapter.text());
    }
}

void add_metadata_edits(Command& command, const MetadataEdits& edits) {
    if (edits.strip_private) command.add("--strip-private");
    for (const std::string& pattern : edits.drop) command.add("--drop-metadata", pattern);
    for (const auto& [key, value] : edits.set) command.add("--set-metadata", fmt::format("{}={}", key, value));
}

void add_formats_and_goal(Command& command, const ConvertRequest& request) {
    const FitGoal& goal = request.goal;
    std::vector<std::string> names;
    if (!goal.empty()) {
        for (const Format* format : request.input.formats) names.emplace_back(format->name);
    }
    if (names.empty() && request.input.selection.format != nullptr)
        names.emplace_back(request.input.selection.format->name);
    if (!names.empty()) command.add("--format", join(names, ","));

    if (goal.max_error) command.add("--max-error", fmt::format("{}", *goal.max_error));
    else if (goal.size) command.add("--target-size", std::to_string(*goal.size));
}

void add_choices(Command& command, const PlanRequest& input) {
    const Selection& selection = input.selection;
    if (selection.cast_kept != nullptr) command.add("--cast-kept", selection.cast_kept->name);
    if (names_recipe_file(selection.recipe) && command.style() == PathStyle::NameOnly)
        command.add("--recipe", command.path_text(to_path(selection.recipe)));
    else if (selection.recipe != kAutomaticRecipe) command.add("--recipe", selection.recipe);
    if (!input.like.empty()) command.add("--like", command.path_text(input.like.path));
    if (!input.calibration.empty()) command.add("--calibration", command.path_text(input.calibration));
    if (selection.rounding) command.add("--rounding", rounding_name(*selection.rounding));
    if (selection.scales) command.add("--scales", scale_mode_name(*selection.scales));
    if (selection.group_size != 0) command.add("--groupsize", std::to_string(selection.group_size));
    if (selection.markers) command.add("--markers", marker_place_name(*selection.markers));
    for (const std::string& pattern : selection.include) command.add("--include", pattern);
    for (const std::string& pattern : selection.exclude) command.add("--exclude", pattern);
    for (const auto& [layer, pin] : selection.pins) command.add("--pin", fmt::format("{}={}", layer, pin.text()));
    if (!selection.int8_attention) command.add("--no-int8-attention");
    if (selection.requantize) command.add("--requantize");
    if (!selection.comfyui_commit.empty()) command.add("--comfyui-commit", selection.comfyui_commit);
}

}  // namespace

std::string convert_command(const ConvertRequest& request, PathStyle style) {
    const Source& source = request.input.source;
    Command command(style);
    command.add(command.path_text(source.path));
    if (!request.destination.empty()) {
        // Without their folders, the two may have one name.
        const std::string destination = command.path_text(request.destination);
        const bool is_source = style == PathStyle::NameOnly && destination == command.path_text(source.path);
        command.add(is_source ? "converted/" + destination : destination);
    }
    add_source_steps(command, source);
    add_formats_and_goal(command, request);
    add_choices(command, request.input);
    add_metadata_edits(command, request.input.selection.metadata);
    if (!request.scan) command.add("--quick");
    return command.text();
}

}  // namespace ql
