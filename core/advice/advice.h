// What to make of a model for one user's card.
#pragma once

#include "core/advice/cards.h"
#include "core/advice/estimate.h"
#include "core/runtime/device.h"

#include <optional>
#include <string>
#include <vector>

namespace ql {

/// Where the result is to run.
struct Machine {
    std::optional<GraphicsCard> card{};     ///< With the user's own memory. Without one, nothing is recommended.
    std::optional<ComfyVersion> comfyui{};  ///< The newest, if not given.

    bool operator==(const Machine&) const = default;
};

/// Nothing for no text, "newest" or "latest".
std::optional<ComfyVersion> comfyui_version_meant_by(std::string_view typed);

/// The known card with the most memory among the devices, whether or not Quantlens can compute on it.
std::optional<GraphicsCard> detect_card(std::span<const Device> devices);

enum class MemoryFit : std::uint8_t { Fits, Tight, Offloads };
std::string_view fit_name(MemoryFit fit);

/// What a model may take of the card's memory, and still leave room to work.
std::uint64_t room_for_model(const GraphicsCard& card);
MemoryFit fit_of(std::uint64_t bytes, const GraphicsCard& card);

struct AdviceOption {
    /// One format, or several for a fit to choose from, which then comes to at most `bytes`.
    std::vector<const Format*> formats;
    std::uint64_t bytes = 0;
    double error = 0;        ///< As a fit totals it: the root of the mean square, with each layer counted by its size.
    double usual_error = 0;  ///< The same from the formats' usual errors.
    bool is_gguf = false;
    ComfyVersion comfyui{};              ///< The first that loads it.
    bool needs_update = false;           ///< The user's is older, and that is the formats' doing.
    Support support = Support::Decoded;  ///< This and the next only with a card.
    MemoryFit fit = MemoryFit::Fits;
    std::string fault{};  ///< See Outline. Converting neither causes nor mends it.
    std::vector<std::string> warnings{};
    Path destination{};    ///< The suggested one.
    std::string digest{};  ///< Of its plan; empty for a fit, which has none yet.

    /// As the formats are typed.
    std::string name() const;
    bool is_fitted() const { return formats.size() > 1; }
    bool is_the_file_itself() const { return formats.front() == &keep_format(); }
    bool is_usable() const { return support != Support::MayFail && !needs_update; }
};

/// The step of the rule that made the choice.
enum class AdviceBasis : std::uint8_t { QuantizedAndFits, NativeAndFits, Fits, Smallest, NoChoice };

struct Advice {
    Machine machine;
    std::vector<AdviceOption> options{};  ///< The safetensors ones first.
    std::optional<std::size_t> recommended{};
    AdviceBasis basis = AdviceBasis::NoChoice;
    bool fits_dense = false;  ///< A dense model that needs no converting to fit.
    bool is_sampled = false;  ///< Otherwise the errors are only the usual ones.
};

/// Reads nothing, so another card is answered at once.
Advice advise(const Survey& surveyed, const ErrorEstimates& estimates, const Machine& machine);

}  // namespace ql
