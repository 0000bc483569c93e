#pragma once

#include "core/family/detection.h"
#include "core/runtime/job.h"

namespace ql {

enum class Severity : std::uint8_t { Error, Warning, Note };
std::string_view severity_name(Severity severity);

struct Finding {
    std::string rule;
    Severity severity = Severity::Note;
    std::vector<std::string> layers;
    std::string message;  ///< The cause, what ComfyUI will show, and the remedy.
    bool repairable = false;
    /// The layers are sound, and only ComfyUI's loader for this kind of file drops their scales.
    bool loader_specific = false;
    /// Set if merely writing the file anew mends it: what that changes.
    std::string file_change{};
    Remedies remedies{};
};

struct LoaderVerdict {
    std::string loader;
    bool accepts = true;
    std::string reason{};
};

struct Compatibility {
    ComfyVersion version;  ///< 0.0.0 for a file without quantized layers.
    std::string node;      ///< The stock node that loads this kind of file, if the family tells.
    std::vector<const Format*> formats;
    std::vector<LoaderVerdict> loaders;
};

struct CheckReport {
    std::string family;
    std::vector<Finding> findings;  ///< The gravest first.
    Compatibility compatibility;
    bool scanned = false;

    std::size_t count(Severity severity) const;
    /// Which ComfyUI loads the file, given its errors.
    std::string version_text() const;
};

/// Names the file that the findings' remedies are to be tried on.
void direct_remedies_at(const Checkpoint& checkpoint, std::vector<Finding>& findings);

/// From headers and markers alone.
CheckReport check_headers(const Checkpoint& checkpoint);
/// Also reads every value.
CheckReport check_data(const Checkpoint& checkpoint, const JobContext& context);

/// For a file that cannot even be listed.
CheckReport unreadable_report(const Error& error);

}  // namespace ql
