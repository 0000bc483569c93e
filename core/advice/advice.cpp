#include "core/advice/advice.h"

#include "core/base/spelling.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/jobs/knapsack.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

namespace ql {
namespace {

constexpr std::uint64_t kLeastWorkingRoom = 2 * kGigabyte;

std::uint64_t usable_memory(const GraphicsCard& card) {
    return card.generation->shares_memory ? card.memory / 3 * 2 : card.memory;
}

double cost_of(const Outline::QuantizedLayer& layer, const ErrorEstimates& estimates) {
    const double error = estimates.of(*layer.layer, *layer.format);
    return static_cast<double>(layer.layer->weights()) * error * error;
}

/// Makes the options of one survey for one machine.
class OptionMaker {
public:
    OptionMaker(const Survey& surveyed, const ErrorEstimates& estimates, const Machine& machine)
        : surveyed_(surveyed), estimates_(estimates), machine_(machine) {
        std::set<std::size_t> counted;
        for (const Outline& outline : surveyed.outlines) {
            for (const Outline::QuantizedLayer& layer : outline.layers) {
                if (counted.insert(surveyed.model->index_of(*layer.layer)).second)
                    weights_ += static_cast<double>(layer.layer->weights());
            }
        }
    }

    AdviceOption option_of(const Outline& outline) const {
        const auto total_error = [&](const ErrorEstimates& estimates) {
            double cost = 0;
            for (const Outline::QuantizedLayer& layer : outline.layers) cost += cost_of(layer, estimates);
            return error_of(cost);
        };
        AdviceOption option{.formats = {outline.format},
                            .bytes = outline.bytes,
                            .error = total_error(estimates_),
                            .usual_error = total_error({}),
                            .is_gguf = outline.is_gguf,
                            .comfyui = outline.comfyui,
                            .needs_update = needs_update(outline),
                            .fault = outline.fault,
                            .warnings = outline.warnings,
                            .destination = outline.destination,
                            .digest = outline.digest};
        if (!machine_.card) return option;

        option.fit = fit_of(option.bytes, *machine_.card);
        option.support = machine_.card->generation->support_for(outline.stored);
        if (outline.is_gguf) option.support = std::max(option.support, Support::Decoded);
        return option;
    }

    /// Between the smallest native format that is too large and the next one, which fits, a mix uses the room left
    /// over.
    std::optional<AdviceOption> fitted_option() const {
        const Outline* too_large = nullptr;
        for (const char* name : {"int8-convrot", "w6a8", "w4a8"}) {
            const auto outline = std::ranges::find(surveyed_.outlines, &format_named(name), &Outline::format);
            if (outline == surveyed_.outlines.end()) continue;
            const AdviceOption option = option_of(*outline);
            if (option.support != Support::Native || !option.is_usable()) continue;
            if (option.fit == MemoryFit::Fits)
                return too_large != nullptr ? mix_of(*too_large, *outline) : std::nullopt;
            too_large = &*outline;
        }
        return std::nullopt;
    }

private:
    double error_of(double cost) const { return weights_ > 0 ? std::sqrt(cost / weights_) : 0; }

    /// If the model itself is too new for that ComfyUI, no format helps, and its user has to update in any case.
    bool needs_update(const Outline& outline) const {
        const ComfyVersion needed = outline.comfyui;
        const ComfyVersion for_model = first_version_for(surveyed_.detected);
        return machine_.comfyui && needed > std::max(*machine_.comfyui, for_model);
    }

    std::optional<AdviceOption> mix_of(const Outline& larger, const Outline& smaller) const {
        const std::uint64_t target = room_for_model(*machine_.card);
        // A fit measures the whole model first, which a sliver of room is not worth.
        if ((target - smaller.bytes) * 20 < larger.bytes - smaller.bytes) return std::nullopt;

        const auto total_error = [&](const ErrorEstimates& estimates) {
            std::map<std::size_t, knapsack::Item> by_layer;
            std::uint64_t budget = target - smaller.bytes;
            for (const Outline* outline : {&smaller, &larger}) {
                for (const Outline::QuantizedLayer& layer : outline->layers) {
                    knapsack::Item& item = by_layer[surveyed_.model->index_of(*layer.layer)];
                    if (item.empty()) budget += layer.bytes;
                    item.push_back({layer.bytes, cost_of(layer, estimates)});
                }
            }
            std::vector<knapsack::Item> items;
            for (auto& [index, item] : by_layer) items.push_back(std::move(item));
            const std::vector<std::size_t> choice = knapsack::solve(items, budget).value();
            double cost = 0;
            for (std::size_t i = 0; i < items.size(); ++i) cost += items[i][choice[i]].cost;
            return error_of(cost);
        };
        AdviceOption mix = option_of(smaller);
        mix.formats = {larger.format, smaller.format};
        mix.bytes = target;
        mix.error = total_error(estimates_);
        mix.usual_error = total_error({});
        mix.comfyui = std::max(mix.comfyui, larger.comfyui);
        mix.destination = surveyed_.fitted_destination;
        mix.digest.clear();
        return mix;
    }

    const Survey& surveyed_;
    const ErrorEstimates& estimates_;
    const Machine& machine_;
    double weights_ = 0;  ///< Of the layers that any option quantizes.
};

/// The usable option that passes the test and has the least key. Of equal ones the first wins, which int8-convrot is.
template <class Test, class Key>
std::optional<std::size_t> best_where(std::span<const AdviceOption> options, const Test& passes, const Key& key) {
    std::optional<std::size_t> best;
    for (std::size_t i = 0; i < options.size(); ++i) {
        if (options[i].is_usable() && passes(options[i]) && (!best || key(options[i]) < key(options[*best]))) best = i;
    }
    return best;
}

void recommend(Advice& advice, bool is_lossy) {
    const auto error = [](const AdviceOption& option) { return std::tuple(option.error, option.usual_error); };
    const auto size = [](const AdviceOption& option) { return option.bytes; };
    const auto any = [](const AdviceOption&) { return true; };
    const auto fits = [](const AdviceOption& option) { return option.fit == MemoryFit::Fits; };
    // Quantizing again can only add error, whatever else it might gain.
    const auto is_good_enough = [&](const AdviceOption& option) {
        return is_lossy && option.is_the_file_itself() && fits(option);
    };
    const auto fits_natively = [&](const AdviceOption& option) {
        return fits(option) && option.support == Support::Native;
    };

    for (const auto& [basis, best] :
         {std::pair(AdviceBasis::QuantizedAndFits, best_where(advice.options, is_good_enough, error)),
          std::pair(AdviceBasis::NativeAndFits, best_where(advice.options, fits_natively, error)),
          std::pair(AdviceBasis::Fits, best_where(advice.options, fits, error)),
          std::pair(AdviceBasis::Smallest, best_where(advice.options, any, size))}) {
        if (!best) continue;
        advice.basis = basis;
        advice.recommended = best;
        return;
    }
    advice.recommended = 0;
}

}  // namespace

std::optional<ComfyVersion> comfyui_version_meant_by(std::string_view typed) {
    const std::string word = folded(typed);
    if (word.empty() || word == "newest" || word == "latest") return std::nullopt;
    return ComfyVersion::parse(typed);
}

std::optional<GraphicsCard> detect_card(std::span<const Device> devices) {
    constexpr std::uint64_t kGibibyte = std::uint64_t{1} << 30U;
    std::optional<GraphicsCard> largest;
    for (const Device& device : devices) {
        std::optional<GraphicsCard> card = find_card(device.name);
        if (!card || device.memory < kGibibyte) continue;
        // A driver reports a little less than the card is sold with.
        card->memory = (device.memory + (kGibibyte * 3 / 4)) / kGibibyte * kGigabyte;
        if (!largest || card->memory > largest->memory) largest = card;
    }
    return largest;
}

std::string_view fit_name(MemoryFit fit) {
    switch (fit) {
        case MemoryFit::Fits: return "fits";
        case MemoryFit::Tight: return "tight";
        case MemoryFit::Offloads: break;
    }
    return "offloads";
}

std::uint64_t room_for_model(const GraphicsCard& card) {
    return usable_memory(card) - std::min(usable_memory(card), kLeastWorkingRoom);
}

MemoryFit fit_of(std::uint64_t bytes, const GraphicsCard& card) {
    if (bytes <= room_for_model(card)) return MemoryFit::Fits;
    return bytes <= usable_memory(card) ? MemoryFit::Tight : MemoryFit::Offloads;
}

std::string AdviceOption::name() const { return join(names_of(formats), ","); }

Advice advise(const Survey& surveyed, const ErrorEstimates& estimates, const Machine& machine) {
    const OptionMaker maker(surveyed, estimates, machine);
    Advice advice{.machine = machine, .is_sampled = estimates.are_sampled()};
    std::vector<AdviceOption>& options = advice.options;
    for (const Outline& outline : surveyed.outlines) options.push_back(maker.option_of(outline));

    if (const auto fitted = machine.card ? maker.fitted_option() : std::nullopt) {
        const auto is_smaller_one = [&](const AdviceOption& option) { return option.formats[0] == fitted->formats[1]; };
        options.insert(std::ranges::find_if(options, is_smaller_one), *fitted);
    }

    // A dense model is opened to be made smaller. But quantizing twice, or a bare cast, may well be worse than nothing.
    const auto is_worth_making = [](const AdviceOption& option) {
        return option.is_usable() && option.formats.front() != &fp8_cast_format();
    };
    if (surveyed.is_lossy || std::ranges::none_of(options, is_worth_making))
        options.insert(options.begin(), maker.option_of(surveyed.as_it_is));

    if (!machine.card) return advice;
    advice.fits_dense = !surveyed.is_lossy && surveyed.as_it_is.fault.empty() &&
                        fit_of(surveyed.as_it_is.bytes, *machine.card) == MemoryFit::Fits;
    recommend(advice, surveyed.is_lossy);
    return advice;
}

}  // namespace ql
