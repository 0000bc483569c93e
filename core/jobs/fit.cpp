#include "core/jobs/fit.h"

#include "core/base/units.h"
#include "core/plan/resolve.h"

#include <algorithm>

namespace ql {
namespace {

/// About what the header grows by for the tensors that a format adds to a layer.
std::uint64_t header_bytes(const Target& target, const Trial& trial) {
    if (trial.format->is_gguf()) return 0;
    constexpr std::uint64_t kEntryBytes = 72;
    const std::size_t entries = target.parts(*trial.layer, *trial.format, trial.encoding).size();
    return entries * (trial.layer->name.size() + kEntryBytes);
}

void require_one_container(std::span<const Format* const> formats) {
    const auto is_gguf = [](const Format* format) { return format != nullptr && format->is_gguf(); };
    if (std::ranges::all_of(formats, is_gguf) || std::ranges::none_of(formats, is_gguf)) return;
    fail(ErrorCode::Usage,
         "a file is either GGUF or safetensors, so a fit cannot mix their formats; choose only GGUF formats, or none "
         "of them");
}

}  // namespace

std::vector<PlanPtr> plans_for(const PlanSources& sources, Selection selection, std::span<const Format* const> formats,
                               const std::stop_token& stop) {
    std::vector<PlanPtr> plans;
    for (const Format* format : formats) {
        if (format != nullptr && format->dense())
            fail(ErrorCode::Usage, "{} is dense, so it has no quantization error to measure", format->name);
        selection.format = format;
        plans.push_back(make_plan(sources, selection, stop));
    }
    // One format that fits no layer leaves the others worth measuring.
    const bool any_selects =
        std::ranges::any_of(plans, [](const PlanPtr& plan) { return plan->count(Action::Quantize) > 0; });
    for (const PlanPtr& plan : plans) {
        if (plan->count(Action::Quantize) > 0 || !any_selects) plan->require_runnable();
    }
    return plans;
}

FitTable::FitTable(PlanSources sources, Selection selection, std::span<const Format* const> formats,
                   const JobContext& context)
    : sources_(std::move(sources)), selection_(std::move(selection)) {
    Measurement measured = measure(sources_.model, open_trials(formats, context.stop), false, context);
    device_ = measured.device;
    for (const std::span<Trial> group : by_layer(measured.trials)) add_layer(*group[0].layer, group);

    smallest_items_ = knapsack::curve(items_).front().bytes;
    smallest_size_ =
        exact_size(knapsack::solve(items_, smallest_items_).value_or(std::vector<std::size_t>()), context.stop);
}

std::vector<Trial> FitTable::open_trials(std::span<const Format* const> formats, const std::stop_token& stop) {
    require_one_container(formats);

    // How many layers end up quantized is known only after the fit.
    Selection probing = selection_;
    probing.expect_layers.reset();
    const auto plans = plans_for(sources_, probing, formats, stop);
    selection_.format = plans.front()->recipe.format;
    selection_.cast_kept = plans.front()->recipe.cast_kept;

    // A layer that a pin or a rule has given its format is not open to the fit.
    std::vector<Trial> trials = trials_of(plans);
    std::erase_if(trials, [&](const Trial& trial) {
        const std::size_t index = sources_.model->index_of(*trial.layer);
        return std::ranges::all_of(plans, [&](const PlanPtr& plan) { return plan->layers[index].choice.fixed; });
    });
    return trials;
}

void FitTable::add_layer(const Layer& layer, std::span<const Trial> trials) {
    const auto weights = static_cast<double>(layer.weights());
    weights_ += weights;
    const double importance = sources_.calibration ? sources_.calibration->importance(layer) : weights;

    // The first candidate is to leave the layer dense, with no error.
    const Format* cast = layer.layout.quantized ? nullptr : selection_.cast_kept;
    const std::uint64_t dense_bytes = cast != nullptr ? layer.weights() * cast->encoding.bits / 8 : layer.bytes();
    OpenLayer& open = layers_.emplace_back(OpenLayer{&layer, {{Pin{cast, 0, PinOrigin::Fit}, 0}}});
    knapsack::Item& item = items_.emplace_back(knapsack::Item{{dense_bytes, 0}});

    for (const Trial& trial : trials) {
        // Such a layer would stop the conversion.
        if (!trial.format->is_survived(trial.errors, trial.encoding.rounding)) continue;
        // The sums were taken in f32, so further digits mean nothing.
        const double error = static_cast<float>(trial.errors.felt_rel_l2());
        open.candidates.push_back({{trial.format, trial.encoding.rotation, PinOrigin::Fit}, error});
        item.push_back(
            {trial.bytes + header_bytes(selection_.target != nullptr ? *selection_.target : comfyui_target(), trial),
             importance * error * error});
    }
}

double FitTable::error_of_cost(double cost) const {
    if (sources_.calibration) return std::sqrt(cost);
    return weights_ > 0 ? std::sqrt(cost / weights_) : 0;
}

Selection FitTable::selection_for(const std::vector<std::size_t>& choice) const {
    Selection selection = selection_;
    for (std::size_t i = 0; i < choice.size(); ++i)
        selection.pins[layers_[i].layer->name] = layers_[i].candidates[choice[i]].pin;

    // A GGUF records its main type.
    const Format* commonest = selection.format->is_gguf() ? commonest_format(selection.pins) : nullptr;
    if (commonest != nullptr && commonest->is_gguf()) selection.format = commonest;
    return selection;
}

std::uint64_t FitTable::exact_size(const std::vector<std::size_t>& choice, const std::stop_token& stop) const {
    return planned_size(sources_, selection_for(choice), stop);
}

std::vector<FitTable::Point> FitTable::curve() const {
    std::vector<Point> points;
    for (const knapsack::Option& total : knapsack::curve(items_))
        points.push_back({smallest_size_ + total.bytes - smallest_items_, error_of_cost(total.cost)});
    return points;
}

Selection FitTable::for_size(std::uint64_t target, const std::stop_token& stop) const {
    if (target < smallest_size_) {
        const std::string cause =
            fmt::format("{} cannot fit {}: the smallest possible with these formats is {} ({} bytes)",
                        sources_.model->name(), size_text(target), size_text(smallest_size_), smallest_size_);
        // No model is that small, so the unit was left out or mistyped.
        if (target < 1000) fail(ErrorCode::Refused, "{}; write the size like 12GB or 800MB", cause);
        fail_with({{RemedyKind::IncludeLayers}}, ErrorCode::Refused,
                  "{}; allow a smaller format, or select more layers", cause);
    }
    // The header's size is only estimated per layer, so start a little high and come down by what the exact plan shows.
    std::uint64_t budget = smallest_items_ + (target - smallest_size_) + (32 * items_.size());
    for (;;) {
        const auto choice = knapsack::solve(items_, budget).value_or(std::vector<std::size_t>());
        const std::uint64_t size = exact_size(choice, stop);
        if (size <= target) return selection_for(choice);
        std::uint64_t used = 0;
        for (std::size_t i = 0; i < choice.size(); ++i) used += items_[i][choice[i]].bytes;
        budget = used - std::min(size - target, used - smallest_items_);
    }
}

Selection FitTable::for_error(double max_rel_l2) const {
    std::vector<std::size_t> choice(layers_.size());
    for (std::size_t i = 0; i < layers_.size(); ++i) {
        for (std::size_t c = 0; c < items_[i].size(); ++c) {
            if (layers_[i].candidates[c].rel_l2 <= max_rel_l2 && items_[i][c].bytes < items_[i][choice[i]].bytes)
                choice[i] = c;
        }
    }
    return selection_for(choice);
}

bool FitTable::offers(const Format& format) const {
    const auto has_format = [&](const Candidate& candidate) { return candidate.pin.format == &format; };
    return std::ranges::any_of(
        layers_, [&](const OpenLayer& layer) { return std::ranges::any_of(layer.candidates, has_format); });
}

double FitTable::total_error(const Selection& fitted) const {
    double cost = 0;
    for (std::size_t i = 0; i < layers_.size(); ++i) {
        const auto pin = fitted.pins.find(layers_[i].layer->name);
        for (std::size_t c = 0; pin != fitted.pins.end() && c < items_[i].size(); ++c) {
            if (layers_[i].candidates[c].pin == pin->second) cost += items_[i][c].cost;
        }
    }
    return error_of_cost(cost);
}

}  // namespace ql
