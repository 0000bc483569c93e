#include "ui/panels/layer_panel.h"

#include "core/base/units.h"
#include "core/plan/chooser.h"
#include "core/report/tables.h"
#include "ui/text.h"
#include "ui/widgets/dialogs.h"

#include <QFontDatabase>
#include <QHeaderView>

#include <algorithm>

namespace ql::ui {
namespace {

QString description_of(const Layer& layer) {
    return QString("%1 %2, %3")
        .arg(shown(layer.layout.name), qt(shape_text(layer.layout.shape)), qt(size_text(layer.bytes())));
}

QString statistics_of(const LayerAnalysis& analysis) {
    if (analysis.not_finite > 0)
        return qt(fmt::format("{} NaN or infinite, so it cannot be quantized.", counted(analysis.not_finite, "value")));
    std::string text = fmt::format("RMS {:.3g}, excess kurtosis {:.1f}", analysis.rms, analysis.kurtosis);
    if (analysis.rotation != 0)
        text += fmt::format(" ({:.1f} rotated)",
                            std::abs(analysis.rotated_kurtosis) < 0.05 ? 0 : analysis.rotated_kurtosis);
    std::vector<std::string> columns;
    for (const std::uint64_t column : analysis.outlier_columns) columns.push_back(std::to_string(column));
    if (analysis.rows > 1)
        text += columns.empty() ? "; no outlier columns" : "; outlier columns " + list_some(columns, 2);
    return qt(text);
}

Series profile_series(const QString& name, const Profile& profile, std::uint64_t side) {
    Series series{name};
    for (std::size_t i = 0; i < profile.size(); ++i) {
        const std::uint64_t first = divide_up(i * side, profile.size());
        series.x.push_back(static_cast<double>(first));
        series.y.push_back(profile[i]);
    }
    return series;
}

}  // namespace

LayerPanel::LayerPanel(Session& session)
    : session_(session),
      title_(named(elided_heading(), "Layer name")),
      facts_(named(hint(), "Layer facts")),
      formats_(new FormatPicker("Formats to preview", {"int8-convrot", "int8-rowwise", "fp8"})),
      tabs_(named(new QTabWidget, "Layer views")),
      values_(new Plot("Value histogram")),
      errors_(new Plot("Error histogram")),
      by_row_(new Plot("Profile by row")),
      by_column_(new Plot("Profile by column")),
      codes_(new Plot("Code use")),
      scales_(new Plot("Scale spread")),
      marker_(named(new QPlainTextEdit, "Marker")),
      rows_(new Rows(this)),
      table_(new TableView("Formats side by side", *rows_)) {
    compare_ = button("Compare with original…", this, [this] {
        if (const auto original = Dialogs(session_, this).ask_checkpoint("Choose the original"))
            emit session_.compare_requested(*original, session_.source());
    });
    explained(formats_, "Other formats to try on this layer, beside the planned one");
    explained(facts_,
              "RMS is the typical size of a weight. Kurtosis is 0 for a bell curve, and high where a few weights are "
              "far larger than the rest. Such outliers hurt most formats, and a rotation evens them out.");
    facts_->setMinimumHeight(2 * fontMetrics().lineSpacing());
    facts_->setAlignment(Qt::AlignTop);
    marker_->setReadOnly(true);
    marker_->setTabChangesFocus(true);
    marker_->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
    table_->setSelectionMode(QAbstractItemView::NoSelection);
    QFont small = font();
    small.setPointSizeF(small.pointSizeF() * 0.88);
    table_->setFont(small);
    tabs_->addTab(panel(column({values_, errors_}, 4)), "Histograms");
    tabs_->addTab(panel(column({by_row_, by_column_}, 4)), "Rows and columns");
    tabs_->addTab(panel(column({codes_, scales_}, 4)), "Codes and scales");
    tabs_->addTab(marker_, "Marker");
    tabs_->setTabToolTip(2, "Codes are the small numbers that are stored, and scales turn them back into weights");
    tabs_->setTabToolTip(3, "The note in the file that tells ComfyUI this layer's format");
    setLayout(column({row({{title_, 1}, compare_, formats_}), facts_, {tabs_, 1}, table_}));

    connect(&session.selection(), &LayerSelection::current_changed, this, &LayerPanel::refresh);
    connect(&session, &Session::checkpoint_changed, this, &LayerPanel::refresh);
    connect(&session.draft(), &ConversionDraft::plan_changed, this, &LayerPanel::follow_plan);
    connect(formats_, &FormatPicker::changed, this, &LayerPanel::refresh);
    connect(&job_, &BackgroundJob::failed, this, [this](const Error& error) { show_nothing(shown(error.what())); });
}

void LayerPanel::follow_plan() {
    const Layer* layer = session_.layer();
    if (layer == nullptr || session_.draft().planned() == nullptr) return;
    const auto [format, encoding] = session_.layers().planned_format(*layer);
    if (format != planned_ || encoding.scales != planned_encoding_.scales ||
        encoding.rounding != planned_encoding_.rounding || encoding.rotation != planned_encoding_.rotation)
        refresh();
}

void LayerPanel::showEvent(QShowEvent* /*event*/) {
    if (stale_) refresh();
}

void LayerPanel::show_nothing(const QString& next_step) {
    for (Plot* plot : {values_, by_row_, codes_}) plot->show_nothing(next_step);
    for (Plot* plot : {errors_, by_column_, scales_}) plot->show_nothing({});
    rows_->replace({});
    table_->hide();
}

void LayerPanel::show_description(const Layer* layer) {
    const bool quantized = layer != nullptr && layer->layout.quantized;
    title_->set_text(layer != nullptr ? shown(layer->name) : "No layer selected");
    facts_->setText(layer != nullptr ? description_of(*layer) : QString());
    compare_->setVisible(quantized);
    formats_->setVisible(!quantized || planned_ != nullptr);
    tabs_->setTabVisible(2, quantized);
    tabs_->setTabVisible(3, layer != nullptr && layer->marker);
    if (layer == nullptr || !layer->marker) return;
    const char* place = layer->header_name.empty() ? "From the layer's comfy_quant tensor:"
                                                   : "From the header's _quantization_metadata:";
    marker_->setPlainText(QString("%1\n\n%2").arg(place, qt(shortened(layer->marker->indented(), 20000))));
}

AnalysisRequest LayerPanel::request_for(const Layer& layer) const {
    AnalysisRequest request{.layer = &layer};
    if (!layer.layout.quantized || planned_ != nullptr) request.formats = formats_->formats();
    if (planned_ == nullptr) return request;

    std::erase(request.formats, planned_);
    request.formats.insert(request.formats.begin(), planned_);
    request.scales = planned_encoding_.scales;
    // Only a group that the plan sets apart is forced on the other formats too.
    const auto by_default = default_encoding(layer, *planned_, request.scales);
    if (!by_default || by_default->rotation != planned_encoding_.rotation)
        request.rotation = planned_encoding_.rotation;
    return request;
}

void LayerPanel::refresh() {
    job_.cancel();
    stale_ = !isVisible();
    if (stale_) return;
    const Layer* layer = session_.layer();
    const auto planned = layer != nullptr ? session_.layers().planned_format(*layer) : LayerModel::PlannedFormat();
    planned_ = planned.format;
    planned_encoding_ = planned.encoding;
    show_description(layer);
    if (layer == nullptr || !layer->layout.readable() || layer->layout.rows == 0) {
        if (layer == nullptr) show_nothing("Select a layer to see its values, and what each format would do to them.");
        else
            show_nothing(layer->layout.problem.empty() ? "This tensor has no values to plot."
                                                       : "It cannot be decoded: " + shown(layer->layout.problem) +
                                                             ". The Health tab has the remedy.");
        return;
    }

    const AnalysisRequest request = request_for(*layer);
    if (const auto known = session_.layers().analysis(request)) {
        show_analysis(*known);
        return;
    }

    // The plots of the last layer must not pass for this one's.
    for (Plot* plot : findChildren<Plot*>()) plot->show_nothing("Reading…");
    rows_->replace({});
    job_.start(
        {},
        [this, checkpoint = session_.checkpoint(), request](const JobContext& context,
                                                            const BackgroundJob::Publish& publish) {
            if (worth_sampling(*request.layer)) {
                AnalysisRequest quick = request;
                quick.sample = true;
                publish([this, sample = std::make_shared<LayerAnalysis>(analyse(*checkpoint, quick, context))] {
                    show_analysis(*sample);
                });
            }
            return std::make_shared<const LayerAnalysis>(analyse(*checkpoint, request, context));
        },
        [this, request](const std::shared_ptr<const LayerAnalysis>& analysis) {
            session_.layers().keep_analysis(request, analysis);
            show_analysis(*analysis);
        });
}

void LayerPanel::show_analysis(const LayerAnalysis& analysis) {
    const Layer& layer = *session_.layer();
    const QString sample = analysis.sampled ? " (sample)" : "";
    facts_->setText(description_of(layer) + (analysis.sampled ? ". From a sample; reading the rest…\n" : "\n") +
                    statistics_of(analysis));
    std::vector<std::pair<QString, Histogram>> values{{"Weights", analysis.values}};
    if (analysis.rotation != 0) values.emplace_back(QString("Rotated (%1)").arg(analysis.rotation), analysis.rotated);
    values_->show_histograms(std::move(values), "Value" + sample);

    std::vector<std::pair<QString, Histogram>> errors;
    for (const FormatAnalysis& format : analysis.formats) errors.emplace_back(qt(format.format->name), format.errors);
    const bool has_errors = !errors.empty() && analysis.not_finite == 0;
    const QString rounding = planned_encoding_.rounding == Rounding::Calibrated ? " without the calibration" : "";
    if (has_errors) errors_->show_histograms(std::move(errors), "Quantization error" + rounding + sample);
    else if (layer.layout.quantized)
        errors_->show_nothing("This layer is already quantized. Compare it with the original to see its error.");
    else
        errors_->show_nothing(is_quantizable(layer)
                                  ? "Tick a format that can hold this layer under Formats."
                                  : "Only weight matrices are quantized; this tensor is copied as it is.");
    rows_->replace(NamedTable(analysis_table(analysis)));
    table_->show_columns({"format", "bytes", "rel_l2", "max_abs", "clipped"});
    table_->fit_columns("format");
    table_->setVisible(has_errors);
    table_->setFixedHeight(
        table_->header()->sizeHint().height() + 6 +
        (std::max(0, table_->sizeHintForRow(0)) * static_cast<int>(std::min<std::size_t>(analysis.formats.size(), 6))));
    show_profiles(analysis);
    show_codes(analysis);
}

void LayerPanel::show_profiles(const LayerAnalysis& analysis) {
    std::vector<Series> rows;
    std::vector<Series> columns;
    for (const FormatAnalysis& format : analysis.formats) {
        rows.push_back(profile_series(qt(format.format->name) + " error", format.by_row, analysis.rows));
        columns.push_back(profile_series(qt(format.format->name) + " error", format.by_column, analysis.columns));
    }
    rows.push_back(profile_series("Weights", analysis.by_row, analysis.rows));
    columns.push_back(profile_series("Weights", analysis.by_column, analysis.columns));
    by_row_->show_series(std::move(rows), {analysis.sampled ? "Row (sample)" : "Row", "RMS", true, true});
    by_column_->show_series(std::move(columns), {analysis.sampled ? "Column (sample)" : "Column", "RMS", true, true});
}

void LayerPanel::show_codes(const LayerAnalysis& analysis) {
    if (analysis.code_use.empty()) {
        codes_->show_nothing("Codes and scales are shown for the formats that Quantlens writes.");
        scales_->show_nothing({});
        return;
    }
    Series use{{}, Series::Style::Steps};
    const auto count = std::ssize(analysis.code_use);
    for (std::ptrdiff_t code = analysis.signed_codes ? -count / 2 : 0; std::ssize(use.x) < count; ++code) {
        use.x.push_back(static_cast<double>(code));
        use.y.push_back(static_cast<double>(analysis.code_use[(code + count) % count]));
    }
    const auto used = count - std::ranges::count(analysis.code_use, 0U);
    codes_->show_series({std::move(use)},
                        {QString("Code (%1 of %2 in use)").arg(used).arg(count), "Count", true, true});
    scales_->show_histograms({{{}, analysis.scales}}, "Scale", false);
}

}  // namespace ql::ui
