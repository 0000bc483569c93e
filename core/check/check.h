#pragma once

#include "core/family/adapter.h"
#include "core/family/detection.h"
#include "core/runtime/job.h"

namespace ql {

/// In the metadata of the file that people try the program on, which has only some layers of its family.
constexpr const char* kDemoDescription = "Quantlens demo: random weights with outlier columns, not a real model";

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
    /// For this reason Quantlens cannot tell whether ComfyUI loads the file.
    bool leaves_open = false;
    /// Set if merely writing the file anew mends it: what that changes.
    std::string file_change{};
    Remedies remedies{};

    bool offers(RemedyKind kind) const;
};

/// What stock ComfyUI does with a file.
enum class Verdict : std::uint8_t { Loads, Fails, Unknown };
std::string_view verdict_name(Verdict verdict);

struct LoaderVerdict {
    std::string loader;
    bool accepts = true;
    std::string reason{};
};

struct Compatibility {
    ComfyVersion version;  ///< 0.0.0 if neither the family nor a format asks for one.
    std::vector<const Format*> formats;
    std::vector<LoaderVerdict> loaders;  ///< Those besides ComfyUI that this kind of file is meant for.
};

struct CheckReport {
    Detection detected;
    std::optional<AdapterFacts> adapter;
    std::vector<Finding> findings;  ///< The gravest first.
    Compatibility compatibility;
    bool scanned = false;

    std::size_t count(Severity severity) const;
    Verdict verdict() const;
    /// Which ComfyUI loads the file, given its errors.
    std::string version_text() const;
};

/// The first ComfyUI that knows the model, in whatever format.
ComfyVersion first_version_for(const Detection& detected);

/// Names the file that the findings' remedies are to be tried on.
void direct_remedies_at(const Checkpoint& checkpoint, std::vector<Finding>& findings);

/// From headers and markers alone.
CheckReport check_headers(const Checkpoint& checkpoint);
/// Also reads every value.
CheckReport check_data(const Checkpoint& checkpoint, const JobContext& context);

/// For a file that cannot even be listed.
CheckReport unreadable_report(const Error& error);

}  // namespace ql
