#include "ui/panels/fit_panel.h"

#include "core/base/units.h"
#include "core/report/prediction.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"

#include <algorithm>
#include <cmath>

namespace ql::ui {
namespace {

constexpr int kSliderSteps = 1000;

std::string goal_text(const FitGoal& goal) {
    if (goal.max_error) return "No layer's error over " + percent_text(*goal.max_error);
    return goal.size ? "At most " + size_text(*goal.size) : "";
}

std::string formats_text(const std::vector<const Format*>& formats, const FitTable* table) {
    std::vector<std::string> usable;
    std::vector<std::string> unusable;
    for (const Format* format : formats) {
        const bool fits_none = table != nullptr && table->open_layer_count() > 0 && !table->offers(*format);
        (fits_none ? unusable : usable).emplace_back(format->name);
    }
    if (formats.empty()) usable.emplace_back("the format of the options");
    usable.emplace_back("dense");

    if (unusable.empty()) return join(usable, ", ");
    return fmt::format("{}. No layer can take {} with this group and recipe.", join(usable, ", "),
                       join(unusable, " or "));
}

std::string error_clause(double total_error, const FitTable& table) {
    if (table.open_layer_count() == 0) return ", but every layer is pinned, so there is nothing to fit";
    const std::string_view kind = table.sources().calibration ? "predicted" : "total";
    return fmt::format(", with a {} error of {} in the {} not pinned", kind, percent_text(total_error),
                       counted(table.open_layer_count(), "layer"));
}

}  // namespace

FitPanel::FitPanel(ConversionDraft& draft)
    : draft_(draft),
      formats_(new FormatPicker("Formats to mix")),
      measure_(button("Measure", this, [this] { draft_.start_fit(); })),
      clear_(button("Clear", this, [this] { draft_.stop_fit(); })),
      allowed_(hint()),
      plot_(new Plot("Size against error")),
      slider_(named(new QSlider(Qt::Horizontal), "Target size")),
      typed_size_(named(new QLineEdit, "Typed size")),
      outcome_(named(plain_label({}, true), "Fitted size")) {
    named(clear_, "Clear the fit");
    slider_->setRange(0, kSliderSteps);
    slider_->setSingleStep(5);
    slider_->setPageStep(50);
    auto* progress = new JobBar(draft.measuring(), [this] { draft_.stop_fit(); });
    typed_size_->setPlaceholderText("Such as 10 GB");
    explained(typed_size_,
              "The most that the file may take. Each layer gets the format that keeps the total error least.");
    explained(formats_, "The formats that the layers may get");
    explained(measure_, "Read the model once, and show what error each size would have");
    outcome_->setFixedHeight(2 * (fontMetrics().lineSpacing() + 1));
    allowed_->setFixedHeight(3 * (fontMetrics().lineSpacing() + 1));
    allowed_->setAlignment(Qt::AlignTop);
    setLayout(column({row({{labelled("At most", typed_size_), 1}, formats_, measure_, clear_}),
                      allowed_,
                      {plot_, 1},
                      slider_,
                      outcome_,
                      progress},
                     4));

    connect(typed_size_, &QLineEdit::editingFinished, this, &FitPanel::take_typed_size);
    connect(formats_, &FormatPicker::changed, this, [this] {
        draft_.edit("formats to mix", [&](ConvertRequest& request) { request.input.formats = formats_->formats(); });
    });
    connect(slider_, &QSlider::valueChanged, this, [this](int position) {
        const auto aim = [&](ConvertRequest& request) { request.goal = {.size = size_at(position)}; };
        draft_.edit("size", aim, ConversionDraft::Gesture::Sliding);
    });
    connect(&draft, &ConversionDraft::request_changed, this, &FitPanel::draw);
    connect(&draft, &ConversionDraft::plan_changed, this, &FitPanel::draw);
    connect(&draft, &ConversionDraft::curve_changed, this, &FitPanel::draw);
    draw();
}

std::uint64_t FitPanel::size_at(int position) const {
    const auto& curve = draft_.curve();
    return curve.front().bytes + ((curve.back().bytes - curve.front().bytes) * position / kSliderSteps);
}

void FitPanel::take_typed_size() {
    if (!typed_size_->isModified()) return;
    const std::string text = typed_size_->text().trimmed().toStdString();
    try {
        const FitGoal goal =
            text.empty() ? FitGoal() : FitGoal{.size = parse_large_size(text, size_axis(draft_.source_bytes()).name)};
        typed_size_->setModified(false);
        draft_.edit("size", [&](ConvertRequest& request) { request.goal = goal; });
        draw();
    } catch (const Error& error) {
        outcome_->setText(shown(error.what()));
    }
}

void FitPanel::draw() {
    const ConvertRequest& request = draft_.request();
    formats_->show_formats(request.input.formats);
    const std::string_view caveat = request.input.calibration.empty() ? kWeightErrorCaveat : "";
    allowed_->setText(
        qt(fmt::format("{}\n{}", formats_text(request.input.formats, draft_.fit_table()), caveat)).trimmed());
    measure_->setEnabled(!request.input.source.empty() && draft_.curve().empty());
    clear_->setEnabled(!request.goal.empty());
    typed_size_->setEnabled(!request.input.source.empty());
    const bool is_being_typed = typed_size_->hasFocus() && typed_size_->isModified();
    if (!is_being_typed) typed_size_->setText(request.goal.size ? qt(size_text(*request.goal.size)) : QString());

    std::string outcome = goal_text(request.goal);
    const ConversionDraft::Planned* planned = draft_.planned();
    if (planned != nullptr && planned->fit_error) outcome += error_clause(*planned->fit_error, *draft_.fit_table());
    if (!outcome.empty() && draft_.planning_failure()) outcome += " cannot be met";
    outcome_->setText(qt(outcome));

    draw_slider();
    draw_curve();
}

void FitPanel::draw_slider() {
    slider_->setEnabled(!draft_.curve().empty());
    std::optional<std::uint64_t> size = draft_.request().goal.size;
    if (!size && draft_.planned() != nullptr) size = draft_.planned()->plan->file.size;
    const QSignalBlocker not_an_edit(slider_);
    if (!slider_->isEnabled()) slider_->setValue(0);
    if (!slider_->isEnabled() || !size || *size == size_at(slider_->value())) return;

    const auto smallest = static_cast<double>(size_at(0));
    const double range = std::max(1.0, static_cast<double>(size_at(kSliderSteps)) - smallest);
    const double share = std::clamp((static_cast<double>(*size) - smallest) / range, 0.0, 1.0);
    slider_->setValue(static_cast<int>(std::lround(share * kSliderSteps)));
}

void FitPanel::draw_curve() {
    const auto& curve = draft_.curve();
    if (curve.empty()) {
        plot_->show_nothing(
            "Type the size that you have room for, and each layer gets the format that keeps the total error least. Or "
            "press Measure, and slide along the curve.");
        return;
    }
    // The mark stays where it is until the next plan is there.
    const ConversionDraft::Planned* planned = draft_.planned();
    if (planned == nullptr && !draft_.planning_failure() && !plot_->series().empty()) return;

    const SizeAxis axis = size_axis(curve.back().bytes);
    const auto add = [unit = axis.unit](Series& series, const FitTable::Point& point) {
        series.x.push_back(static_cast<double>(point.bytes) / unit);
        series.y.push_back(100 * point.error);
    };
    Series line{{}};
    Series mark{{}, Series::Style::Mark};
    for (const FitTable::Point& point : curve) add(line, point);
    if (planned != nullptr && planned->fit_error) add(mark, {planned->plan->file.size, *planned->fit_error});
    const bool is_calibrated = !draft_.request().input.calibration.empty();
    plot_->show_series({std::move(line), std::move(mark)},
                       {axis.title(), is_calibrated ? "Predicted error in %" : "Total error in %"});
}

}  // namespace ql::ui
