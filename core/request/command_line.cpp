#include "core/base/escaping.h"
#include "core/os/paths.h"
#include "core/request/requests.h"

namespace ql {
namespace {

class Command {
public:
    Command(PathStyle style, const Invocation& invocation) : style_(style), shell_(invocation.shell) {
        const Path& folder = invocation.folder;
        text_ = shell_quoted(folder.empty() ? "quantlens-cli" : to_text(folder / "quantlens-cli.exe"), shell_);
        // PowerShell would take a quoted name for text to print.
        if (shell_ == Shell::PowerShell && !folder.empty()) text_.insert(0, "& ");
        add("convert");
    }

    /// Neither form can be taken for a flag.
    std::string path_text(const Path& path) const {
        Path absolute = os::absolute(path);
        // In PowerShell 5, a backslash at the end would swallow the arguments after it.
        if (shell_ == Shell::PowerShell && !absolute.has_filename()) absolute = absolute.parent_path();
        if (style_ == PathStyle::Absolute) return to_text(absolute);
        const std::string name = to_text(last_name(absolute));
        return name.starts_with('-') ? "./" + name : name;
    }

    void add(std::string_view word) {
        // A published command is an example, and no reason to refuse a job.
        const std::string_view obstacle = obstacle_in(word, style_ == PathStyle::NameOnly ? Shell::Posix : shell_);
        if (!obstacle.empty()) {
            fail(ErrorCode::Usage, "'{}' holds {}, which the shell cannot pass on; save a recipe instead",
                 printable(word), obstacle);
        }
        text_ += ' ';
        text_ += shell_quoted(word, shell_);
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
    Shell shell_;
    std::string text_;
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
    if (!goal.empty()) names = names_of(request.input.formats);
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

std::string convert_command(const ConvertRequest& request, PathStyle style, const Invocation& invocation) {
    const Source& source = request.input.source;
    Command command(style, invocation);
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
