#include "core/base/escaping.h"
#include "core/request/requests.h"

namespace ql {

std::string convert_command(const ConvertRequest& request) {
    const Selection& selection = request.input.selection;

    // An absolute path cannot be taken for a flag, and works from any folder.
    const auto path = [](const Path& file) { return to_text(std::filesystem::absolute(file)); };
    std::vector<std::string> words{"quantlens-cli", "convert", shell_quoted(path(request.input.source.path)),
                                   shell_quoted(path(request.destination))};
    const auto option = [&](std::string_view flag, std::string_view value) {
        words.push_back(value.starts_with('-') ? shell_quoted(fmt::format("{}={}", flag, value))
                                               : fmt::format("{} {}", flag, shell_quoted(value)));
    };
    if (!request.input.source.component.empty()) option("--component", request.input.source.component);
    if (selection.format != nullptr) option("--format", selection.format->name);
    if (selection.cast_kept != nullptr) option("--cast-kept", selection.cast_kept->name);
    if (selection.recipe != kAutomaticRecipe) option("--recipe", selection.recipe);
    if (!request.input.like.empty()) option("--like", path(request.input.like.path));
    if (selection.scales) option("--scales", scale_mode_name(*selection.scales));
    if (selection.group_size != 0) option("--groupsize", std::to_string(selection.group_size));
    if (selection.markers) option("--markers", marker_place_name(*selection.markers));
    for (const auto& pattern : selection.include) option("--include", pattern);
    for (const auto& pattern : selection.exclude) option("--exclude", pattern);
    for (const auto& [layer, pin] : selection.pins) option("--pin", fmt::format("{}={}", layer, pin.text()));
    if (!selection.int8_attention) words.emplace_back("--no-int8-attention");
    if (selection.requantize) words.emplace_back("--requantize");
    return join(words, " ");
}

}  // namespace ql
