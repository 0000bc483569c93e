// What could be made of a model, whatever the card.
#pragma once

#include "core/plan/plan.h"
#include "core/runtime/job.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ql {

/// As much of a plan as advice needs. Whole plans for all formats would take hundreds of megabytes of a large model.
struct Outline {
    struct QuantizedLayer {
        const Layer* layer;
        const Format* format;
        std::uint32_t rotation;
        std::uint64_t bytes;
    };

    const Format* format = nullptr;  ///< The one asked for; `keep` for the file as it is.
    std::uint64_t bytes = 0;
    std::vector<QuantizedLayer> layers{};
    std::vector<const Format*> stored{};  ///< See stored_formats.
    ComfyVersion comfyui{};
    std::string fault{};  ///< Why ComfyUI will not load it on any card, if it will not.
    bool is_gguf = false;
    std::vector<std::string> warnings{};
    Path destination{};
    std::string digest{};
};

struct Survey {
    CheckpointPtr model;
    Detection detected;
    bool is_lossy = false;          ///< The model is quantized already.
    std::vector<Outline> outlines;  ///< Of the sensible formats that can be made, the safetensors ones first.
    Outline as_it_is;
    std::string doubt;  ///< Why ComfyUI may not load the model in any format, if there is such a reason.
    Path fitted_destination;
    std::optional<Error> safetensors_obstacle;  ///< Why there is no outline of that kind, if there is none.
    std::optional<Error> gguf_obstacle;
};

/// Whether its user is likely to have opened it to make it smaller.
bool is_dense_model(const Checkpoint& checkpoint);

/// Plans each sensible format with the family's recipe, from the headers alone.
Survey survey(const CheckpointPtr& model, const JobContext& context);

}  // namespace ql
