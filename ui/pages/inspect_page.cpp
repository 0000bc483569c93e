#include "ui/pages/inspect_page.h"

#include "core/base/units.h"
#include "core/report/tables.h"
#include "core/request/prepare.h"
#include "ui/panels/layer_panel.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"

#include <QFontDatabase>

namespace ql::ui {
namespace {

/// All that the page shows of a checkpoint before any weight is read.
struct Listing {
    Table layers;
    std::vector<std::vector<Row>> tensors;
    Table formats;
    QString summary;
    QString metadata;
};

std::string parameter_text(std::uint64_t count) {
    const auto number = static_cast<double>(count);
    if (count < 1'000'000) return counted(count, "parameter");
    return count < 1'000'000'000 ? fmt::format("{:.1f} million parameters", number / 1e6)
                                 : fmt::format("{:.2f} billion parameters", number / 1e9);
}

Listing list(const Checkpoint& checkpoint) {
    Listing listing{layer_table(checkpoint), {}, format_summary(checkpoint), {}, {}};
    listing.layers.columns.push_back({"rel_l2", "Rel. L2", CellKind::Error});
    for (Row& row : listing.layers.rows) row.emplace_back();
    std::uint64_t parameters = 0;
    for (const Layer& layer : checkpoint.layers()) {
        parameters += element_count(layer.layout.shape);
        auto& rows = listing.tensors.emplace_back();
        if (layer.is_weight())
            std::ranges::transform(layer.tensors(), std::back_inserter(rows),
                                   [](const Tensor* tensor) { return tensor_row(*tensor); });
    }
    std::vector<std::string> parts{size_text(checkpoint.file_bytes()), parameter_text(parameters),
                                   counted(checkpoint.tensors().size(), "tensor"),
                                   "Family: " + detect_family(checkpoint).title()};
    for (const Row& row : listing.formats.rows)
        parts.push_back(
            fmt::format("{} {}", std::get<std::string>(row.front()), cell_text(row.back(), CellKind::Bytes)));
    listing.summary = shown(join(parts, "   ·   "));
    for (const auto& [key, value] : checkpoint.metadata()) {
        if (listing.metadata.size() < 100'000)
            listing.metadata += QString("%1\n    %2\n\n").arg(shown(key), shown(value));
    }
    return listing;
}

}  // namespace

InspectPage::InspectPage(Session& session)
    : session_(session),
      summary_(named(new ElidedLabel, "Summary")),
      layers_(new TablePane(session, "Layers")),
      format_(combo_box("Format to preview")),
      overview_(new Overview(session, "Press Preview all to see which layers a format would hurt most.")),
      formats_(new TableView("Summary by format")),
      metadata_(named(new QPlainTextEdit, "Metadata")) {
    add_formats(format_, false);
    layers_->tools().addWidget(format_);
    layers_->tools().addWidget(button("&Preview all", this, [this] { preview_all(); }));
    metadata_->setReadOnly(true);
    metadata_->setTabChangesFocus(true);
    metadata_->setPlaceholderText("This file has no metadata.");
    metadata_->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));

    auto* details = named(new QTabWidget, "Details");
    details->addTab(panel(column({new LayerPanel(session)}, 6)), "Layer");
    details->addTab(panel(column({heading("Formats", 1), {formats_, 1}, heading("Metadata", 1), {metadata_, 2}}, 6)),
                    "File");
    QSplitter* left = splitter("Inspect rows", Qt::Vertical,
                               {{panel(column({{layers_, 1}, new JobBar(previewing_)})), 420}, {overview_, 200}});
    setLayout(column({summary_, {splitter("Inspect columns", Qt::Horizontal, {{left, 690}, {details, 650}}), 1}}, 6));

    session.report_failures(loading_);
    session.report_failures(previewing_);
    redraw_.setSingleShot(true);
    redraw_.setInterval(200);
    connect(&redraw_, &QTimer::timeout, this, &InspectPage::show_errors);
    connect(&session, &Session::checkpoint_changed, this, &InspectPage::load);
    // The figures on show are always those of the format in the box.
    connect(format_, &QComboBox::currentIndexChanged, this, &InspectPage::forget_errors);
    connect(&session, &Session::layers_requested, layers_, &TablePane::show_only);
}

void InspectPage::load() {
    previewing_.cancel();
    loading_.cancel();
    errors_.clear();
    overview_->set_layers({});
    layers_->set_table({});
    layers_->set_empty_text(session_.checkpoint() ? "Reading…" : "Open a checkpoint with Ctrl+O, or drop one here.");
    summary_->clear();
    metadata_->clear();
    formats_->table_model().set_table({});
    if (!session_.checkpoint()) return;
    loading_.start(
        {}, [checkpoint = session_.checkpoint()](const JobContext&) { return list(*checkpoint); },
        [this](Listing listing) {
            summary_->set_text(listing.summary);
            metadata_->setPlainText(listing.metadata);
            formats_->table_model().set_table(std::move(listing.formats));
            formats_->fit_columns("format");
            layers_->set_empty_text("This file has no tensors.");
            layers_->set_table(std::move(listing.layers), std::move(listing.tensors));
            layers_->view().show_columns({"name", "format", "shape", "dtype", "bytes", "rel_l2"});
            layers_->view().fit_columns();
        });
}

void InspectPage::preview_all() {
    const CheckpointPtr checkpoint = session_.checkpoint();
    if (!checkpoint || loading_.running()) return;
    const Format* format = chosen_format(format_);
    const MeasureRequest request{.input = {.source = session_.source(), .formats = {format}}, .every_matrix = true};
    const std::vector<Trial> trials = prepare(request, {}, checkpoint).trials;
    forget_errors();
    if (trials.empty()) {
        emit session_.noticed({Tone::Warning, QString("No dense layer of this file fits %1. For a quantized file, "
                                                      "compare it with its original to see the errors.")
                                                  .arg(qt(format->name))});
        return;
    }
    JobContext uncached = session_.context();
    uncached.measurements.reset();
    previewing_.start(
        uncached,
        [this, checkpoint, trials](const JobContext& context, const BackgroundJob::Publish& publish) {
            return measure(checkpoint, trials, false, context,
                           [&](const Trial& trial) { publish([this, trial] { note_trial(trial); }); })
                .device;
        },
        [this](const DeviceUse& device) {
            session_.report_fallback(device);
            show_errors();
            layers_->model().sort_again();
        });
}

void InspectPage::forget_errors() {
    previewing_.cancel();
    for (const auto& entry : std::exchange(errors_, {})) layers_->model().edit_row(entry.first).back() = {};
    show_errors();
}

void InspectPage::note_trial(const Trial& trial) {
    const auto row = static_cast<std::size_t>(trial.layer - session_.checkpoint()->layers().data());
    errors_[row] = {trial.layer->name, trial.sums.rel_l2(), trial.format->usual_error};
    layers_->model().edit_row(row).back() = trial.sums.rel_l2();
    if (!redraw_.isActive()) redraw_.start();
}

void InspectPage::show_errors() {
    redraw_.stop();
    layers_->model().announce_changes();
    std::vector<LayerError> errors;
    for (const auto& entry : errors_) errors.push_back(entry.second);
    overview_->set_layers(std::move(errors));
}

}  // namespace ql::ui
