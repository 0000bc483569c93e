#include "app/cli/remedies.h"

#include "core/base/escaping.h"

#include <string>

namespace ql::cli {
namespace {

/// Beyond this a list of names is too long to read, let alone to retype.
constexpr std::size_t kLongestArgument = 200;

std::string exclude_flag(const std::vector<std::string>& layers) {
    std::vector<std::string> patterns;
    for (const std::string& layer : layers) patterns.push_back(literal_pattern(layer));
    const std::string any = join(patterns, "|");
    if (any.size() > kLongestArgument) return "--exclude RE";
    return "--exclude " + shell_quoted(patterns.size() == 1 ? "^" + any + "$" : "^(" + any + ")$");
}

std::string pin_flags(const Remedy& remedy) {
    std::vector<std::string> flags;
    for (const std::string& layer : remedy.layers)
        flags.push_back("--pin " + shell_quoted(layer + "=" + remedy.format));
    return shortened(join(flags, " "), kLongestArgument);
}

/// What to type after `command` has failed; empty if that command has no way to do it.
std::string typed(const Remedy& remedy, const std::string& command) {
    const std::string file = shell_quoted(remedy.file);
    const bool writes = command == "convert" || command == "repair" || command == "batch" || command == "save-preset";
    // Under any other command, the flags that choose layers need a conversion to go with them.
    const bool chooses_layers = command == "convert" || command == "measure" || command == "batch";
    const std::string convert =
        chooses_layers ? "" : fmt::format("quantlens-cli convert {} DST ", remedy.file.empty() ? "ORIGINAL" : file);

    switch (remedy.kind) {
        case RemedyKind::Replace: return writes ? "--force" : "";
        case RemedyKind::KeepLayers: return convert + exclude_flag(remedy.layers);
        case RemedyKind::PinLayers: return convert + pin_flags(remedy);
        case RemedyKind::IncludeLayers: return convert + "--include RE";
        case RemedyKind::UseFormat: return convert + "--format " + remedy.format;
        case RemedyKind::Requantize: return convert + "--requantize";
        case RemedyKind::DropCast: return "leave out --cast-kept";
        case RemedyKind::SkipScan: return command == "batch" ? "quantlens-cli convert --quick" : "--quick";
        case RemedyKind::StripPrivate: return convert + "--format keep --strip-private";
        case RemedyKind::FollowFile: return convert + "--like " + file;
        case RemedyKind::StopFollowing: return "leave out --like";
        case RemedyKind::UseCpu: return "--device cpu";
        case RemedyKind::Inspect: return "quantlens-cli inspect " + file;
        case RemedyKind::Check: return "quantlens-cli check " + file;
        case RemedyKind::Repair: return fmt::format("quantlens-cli repair {} DST", file);
        case RemedyKind::RepairAssuming:
            return fmt::format("quantlens-cli repair {} DST --assume {}", file,
                               remedy.format.empty() ? "FORMAT" : remedy.format);
        case RemedyKind::CompareWithOriginal: return "quantlens-cli compare ORIGINAL " + file;
        case RemedyKind::ChooseStateDict: return "--state-dict " + shell_quoted(remedy.layers.front());
        case RemedyKind::ChoosePart: return "--part " + shell_quoted(remedy.layers.front());
        case RemedyKind::UseComfyNames:
            return convert + (chooses_layers ? "--names comfyui" : "--format keep --names comfyui");
        case RemedyKind::ShowPlan: return "--dry-run, without --expect-layers";
        case RemedyKind::ShowRecipes: return "quantlens-cli recipes";
        case RemedyKind::ShowDevices: return "quantlens-cli devices";
        case RemedyKind::ShowCards: return "quantlens-cli cards";
    }
    return "";
}

std::string followed_by_remedies(const std::string& message, const Remedies& remedies, const std::string& command) {
    std::vector<std::string> ways;
    for (const Remedy& remedy : remedies) {
        if (std::string way = typed(remedy, command); !way.empty()) ways.push_back(std::move(way));
    }
    return ways.empty() ? message : fmt::format("{} ({})", message, join(ways, "; "));
}

}  // namespace

Error with_flags(const Error& error, const std::string& command) {
    return {error.code(), followed_by_remedies(error.what(), error.remedies(), command), error.remedies()};
}

std::string repair_command(const Path& file, const Mending& mending) {
    std::string command = typed(remedy_on(to_text(file), RemedyKind::Repair), "compare");
    if (mending.assume.format != nullptr) command += " --assume " + mending.assume.text();
    for (const std::string& pattern : mending.overrule) command += " --overrule " + shell_quoted(pattern);
    return command;
}

void add_flags(std::vector<Finding>& findings) {
    for (Finding& finding : findings) {
        finding.message = followed_by_remedies(finding.message, finding.remedies, "check");
    }
}

}  // namespace ql::cli
