// What a user asks for, as plain values. Both programs fill these in and hand them to `prepare`.
#pragma once

#include "core/advice/advice.h"
#include "core/base/escaping.h"
#include "core/plan/plan.h"
#include "core/request/source.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ql {

/// What to plan for, which converting, fitting and measuring have in common.
struct PlanRequest {
    Source source{};
    Source like{};  ///< A quantized file whose choice of formats is copied, if any.
    Selection selection{};
    /// The formats to measure, or for a fit to choose from. If empty, the selection's own.
    std::vector<const Format*> formats{};
    Path calibration{};

    bool operator==(const PlanRequest&) const = default;
};

/// What a fit aims at. With neither, there is no fit.
struct FitGoal {
    std::optional<std::uint64_t> size{};
    std::optional<double> max_error{};

    bool empty() const { return !size && !max_error; }
    bool operator==(const FitGoal&) const = default;
};

/// Paths of reports that are not wanted stay empty, here and below.
struct ConvertRequest {
    PlanRequest input{};
    FitGoal goal{};
    Source compare_with{};  ///< A file whose keys, shapes and dtypes the output must have, if any.

    Path destination{};  ///< If empty, a name beside the source.
    bool replace = false;
    bool statistics = false;  ///< See ConvertOptions.
    bool scan = true;
    bool dry_run = false;

    Path receipt{};
    Path saved_recipe{};
    Path table{};

    bool operator==(const ConvertRequest&) const = default;
};

struct RepairRequest {
    Source source{};
    Pin assume{};
    std::vector<std::string> overrule{};  ///< Patterns; see plan_repair.
    Path destination{};
    bool replace = false;
    bool scan = true;  ///< Also read the values, for faults that will remain.
    bool dry_run = false;
};

struct MeasureRequest {
    PlanRequest input{};
    Path table{};
};

struct CompareRequest {
    Source reference{};
    std::vector<Source> candidates{};
    Path calibration{};
    Path table{};
    Path page{};
};

/// What a fit chooses from until the user says otherwise.
std::vector<const Format*> usual_fit_formats(bool for_gguf);
/// The one of a list that decides the container; a dense one in a list suits either. Null for an empty list.
const Format* leading_format(const std::vector<const Format*>& formats);
/// The request for that one format. Its name and the formats for a later fit follow it into the other container.
ConvertRequest with_format(ConvertRequest request, const Format& format);

/// Whether it has choices besides its source and its formats, which a conversion from advice would lack.
bool has_own_choices(const PlanRequest& input);
/// The request for that option's format or fit, with its other choices as they were.
ConvertRequest with_option(ConvertRequest request, const Survey& surveyed, const AdviceOption& option);
/// The conversion that the option stands for. `source` is what was surveyed.
ConvertRequest request_for(const Source& source, const Survey& surveyed, const AdviceOption& option);

/// The request with the remedy applied, or nothing if that is no change that a request can take by itself.
std::optional<ConvertRequest> mended(ConvertRequest request, const Remedy& remedy);

enum class PathStyle : std::uint8_t {
    Absolute,
    NameOnly,  ///< For publishing, since folders are private.
};

struct Invocation {
    Shell shell = kUsualShell;
    Path folder{};  ///< Of the Windows program, if the shell would not find that by its name.
};

/// The command that writes the same checkpoint. It leaves out the reports, and the permission to replace a file.
std::string convert_command(const ConvertRequest& request, PathStyle style = PathStyle::Absolute,
                            const Invocation& invocation = {});

}  // namespace ql
