#include "ui/panels/fit_panel.h"

#include "core/base/units.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"

namespace ql::ui {
namespace {

constexpr int kSliderSteps = 1000;

}  // namespace

FitPanel::FitPanel(Session& session, std::function<PlanRequest()> request)
    : session_(session),
      request_(std::move(request)),
      formats_(new FormatPicker("Formats to mix", {"int8-convrot", "w6a8", "w4a8"})),
      allowed_(hint()),
      plot_(new Plot("Size against error")),
      slider_(named(new QSlider(Qt::Horizontal), "Target size")),
      outcome_(named(plain_label({}, true), "Fitted size")) {
    slider_->setRange(0, kSliderSteps);
    slider_->setSingleStep(5);
    slider_->setPageStep(50);
    const auto clear = [this] {
        reset();
        emit changed();
    };
    setLayout(column(
        {row({formats_, {}, button("Measure", this, [this] { measure_layers(); }), button("Clear", this, clear)}),
         allowed_,
         new JobBar(measuring_),
         {plot_, 1},
         slider_,
         outcome_},
        4));
    session.report_failures(measuring_);
    session.report_failures(choosing_);
    connect(formats_, &FormatPicker::changed, this, clear);
    connect(slider_, &QSlider::valueChanged, this, &FitPanel::choose);
    reset();
}

void FitPanel::reset() {
    measuring_.cancel();
    choosing_.cancel();
    table_.reset();
    pins_.clear();
    slider_->setEnabled(false);
    outcome_->clear();
    std::vector<std::string> names;
    for (const Format* format : formats_->formats()) names.emplace_back(format->name);
    names.emplace_back("dense");
    allowed_->setText(qt(join(names, ", ")));
    plot_->show_nothing(
        "Tick the formats to mix and press Measure. Then slide to the size you have room for, and each layer gets the "
        "format that keeps the total error least.");
}

void FitPanel::outdate() {
    measuring_.cancel();
    choosing_.cancel();
    if (!table_) return;
    table_.reset();
    slider_->setEnabled(false);
    outcome_->clear();
    plot_->show_nothing("Your overrides have changed the size. Measure again to fit the other layers around them.");
}

void FitPanel::measure_layers() {
    PlanRequest request = request_();
    request.formats = formats_->formats();
    if (request.formats.empty() || request.source.empty()) return;
    measuring_.start(
        session_.context(),
        [request](const JobContext& context) {
            return std::make_shared<const FitTable>(prepare_fit(request, context));
        },
        [this](std::shared_ptr<const FitTable> table) {
            table_ = std::move(table);
            session_.report_fallback(table_->device());
            curve_ = table_->curve();
            draw(std::nullopt);
            slider_->setEnabled(true);
            const QSignalBlocker blocker(slider_);
            slider_->setValue(kSliderSteps / 8);
            choose(slider_->value());
        });
}

void FitPanel::choose(int position) {
    if (!table_) return;
    const std::uint64_t target =
        curve_.front().bytes + ((curve_.back().bytes - curve_.front().bytes) * position / kSliderSteps);
    choosing_.start(
        {}, [table = table_, target](const JobContext&) { return table->for_size(target); },
        [this, target](const Selection& fitted) {
            const double error = table_->total_error(fitted);
            pins_ = fitted.pins;
            // The user's own pins stay theirs to undo.
            for (const auto& pin : table_->selection().pins) pins_.erase(pin.first);
            outcome_->setText(
                qt(fmt::format("At most {}, with a total error of {}", size_text(target), percent_text(error))));
            draw(FitTable::Point{target, error});
            emit changed();
        });
}

void FitPanel::draw(std::optional<FitTable::Point> chosen) {
    const bool large = curve_.back().bytes >= 2'000'000'000;
    const auto add = [unit = large ? 1e9 : 1e6](Series& series, const FitTable::Point& point) {
        series.x.push_back(static_cast<double>(point.bytes) / unit);
        series.y.push_back(100 * point.error);
    };
    Series line{{}};
    Series mark{{}, Series::Style::Mark};
    for (const FitTable::Point& point : curve_) add(line, point);
    if (chosen) add(mark, *chosen);
    plot_->show_series({std::move(line), std::move(mark)},
                       {large ? "File size in GB" : "File size in MB", "Total relative L2 in %"});
}

}  // namespace ql::ui
