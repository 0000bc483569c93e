#pragma once

#include "core/base/error.h"
#include "core/calibration/calibration.h"
#include "core/plan/metadata_edits.h"
#include "core/recipe/catalog.h"
#include "core/target/target.h"

#include <functional>
#include <stop_token>

namespace ql {

/// The files that a plan is made from.
struct PlanSources {
    PlanSources(CheckpointPtr source, CheckpointPtr reference = nullptr, CalibrationPtr inputs = nullptr)
        : model(std::move(source)), like(std::move(reference)), calibration(std::move(inputs)) {}

    CheckpointPtr model;
    CheckpointPtr like;          ///< A quantized file whose choice of formats is copied; may be null.
    CalibrationPtr calibration;  ///< May be null.
};

/// What the user chose. Everything but the last seven fields folds into one resolved Recipe.
struct Selection {
    std::string recipe = kAutomaticRecipe;
    const Format* format = nullptr;  ///< Null for the recipe's.
    const Format* cast_kept = nullptr;
    std::optional<ScaleMode> scales{};
    std::optional<MarkerPlace> markers{};
    std::uint32_t group_size = 0;
    std::vector<std::string> include{};
    std::vector<std::string> exclude{};

    Pins pins{};
    bool int8_attention = true;
    std::string comfyui_commit{};
    MetadataEdits metadata{};
    std::optional<Rounding> rounding{};  ///< Calibrated by default, if there is a calibration.
    const Target* target = nullptr;      ///< Null for the one that the format goes into.
    bool requantize = false;
    bool measures_only = false;  ///< No file will be written, so what its loader would do is only a warning.
    std::optional<std::uint64_t> expect_tensors{};
    std::optional<std::uint64_t> expect_layers{};

    bool operator==(const Selection&) const = default;
};

enum class Action : std::uint8_t { Keep, Quantize, Decode };
std::string_view action_name(Action action);

/// What becomes of one layer.
struct Choice {
    Action action = Action::Keep;
    const Format* format = nullptr;  ///< Unless kept.
    Encoding encoding{};
    std::string reason{};
    bool fixed = false;      ///< Pinned or set by a rule, so that fitting a size leaves it alone.
    bool unfit = false;      ///< The recipe selects it, but the format cannot hold it.
    bool fallback = false;   ///< For that reason it gets the recipe's second choice of format.
    bool is_forced = false;  ///< It would have been kept or cast, but the target needs it in this dense format.
};

struct PlannedLayer {
    const Layer* source = nullptr;
    Choice choice;
    std::string output_name;
    /// Indices into Plan::tensors of what the job computes.
    std::map<Part, std::size_t> computed{};
    bool swizzled = false;  ///< The order of its block scales.
    HeadOrder row_order{};
    std::uint64_t bytes = 0;

    std::string format_name() const {
        return choice.format != nullptr ? std::string(choice.format->name) : source->layout.name;
    }
};

/// Every tensor of a file to be written, with its offset. Computed from headers and markers alone.
struct Plan {
    CheckpointPtr source;
    CheckpointPtr like;  ///< See PlanSources.
    CalibrationPtr calibration;
    Recipe recipe;  ///< With the user's options folded in; saved, it gives this plan again.
    Detection detected;
    const Target* target = &comfyui_target();
    std::shared_ptr<const Target> own_target;  ///< Set if the target was made for this plan.
    std::vector<PlannedLayer> layers;          ///< In the order of the source's.
    std::vector<Tensor> tensors;
    Metadata metadata;
    MetadataEdits metadata_edits;  ///< Those that went into it.
    FileMap file;
    bool needs_source_hash = false;
    bool needs_comfyui_names = false;  ///< ComfyUI would not load the result under the names that it has.
    bool is_verbatim = false;          ///< Every tensor is copied under its name, and no marker is moved or mended.
    bool lossy_source = false;         ///< Some layer that changes was already quantized.
    bool loses_scales = false;         ///< Its loader would take the codes that this plan writes for weights.
    std::vector<std::string> warnings;
    std::size_t grave_warnings = 0;  ///< So many at their start say that ComfyUI will not load the file.
    Compatibility compatibility;     ///< Of the output. An obstacle may leave it empty.
    /// Why the plan must not run. A window still shows the rest.
    std::optional<Error> obstacle;

    PlanSources sources() const { return {source, like, calibration}; }
    std::size_t count(Action action) const;
    /// The names, in the source, of the layers that pass the test.
    std::vector<std::string> names_where(const std::function<bool(const PlannedLayer&)>& test) const;
    bool is_gguf() const { return target->is_gguf(); }
    /// Calibrated if that of any layer is.
    Rounding rounding() const;
    void require_runnable() const;
    /// The file as it will be, for the checks.
    Checkpoint preview() const;
};

using PlanPtr = std::shared_ptr<const Plan>;

/// Stands in the metadata for the source's SHA-256 until the job has computed it.
constexpr std::string_view kHashPlaceholder = "the-sha256-of-the-source-is-filled-in-when-the-file-is-complete.";
static_assert(kHashPlaceholder.size() == 64);

/// Equal for two plans that write the same bytes from the same files.
std::string digest_of(const Plan& plan);

PlanPtr make_plan(const PlanSources& sources, const Selection& selection, const std::stop_token& stop = {});

/// The size of that plan's file. It skips the review, which takes most of a plan's time and memory.
std::uint64_t planned_size(const PlanSources& sources, const Selection& selection, const std::stop_token& stop);

}  // namespace ql
