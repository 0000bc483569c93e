#include "ui/pages/inspect_page.h"

#include "core/base/units.h"
#include "core/report/prediction.h"
#include "core/report/tables.h"
#include "core/request/prepare.h"
#include "ui/panels/layer_panel.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"

#include <QFontDatabase>

namespace ql::ui {
namespace {

/// What the page says of the file as a whole.
struct FileFacts {
    Table formats;
    QString summary;
    QString origin;
    QString metadata;
};

std::string parameter_text(std::uint64_t count) {
    const auto number = static_cast<double>(count);
    if (count < 1'000'000) return counted(count, "parameter");
    return count < 1'000'000'000 ? fmt::format("{:.1f} million parameters", number / 1e6)
                                 : fmt::format("{:.2f} billion parameters", number / 1e9);
}

QString origin_text(const Checkpoint& checkpoint) {
    QStringList lines;
    for (const std::string& line : lineage_lines(checkpoint)) lines << shown(line);
    if (const std::string calls = foreign_calls_text(checkpoint); !calls.empty()) lines << shown(calls);
    return lines.join('\n');
}

FileFacts facts_of(const Checkpoint& checkpoint) {
    FileFacts facts{format_summary(checkpoint), {}, origin_text(checkpoint), {}};
    std::uint64_t parameters = 0;
    for (const Layer& layer : checkpoint.layers()) parameters += element_count(layer.layout.shape);

    const Detection detected = detect_family(checkpoint);
    std::vector<std::string> parts{size_text(checkpoint.file_bytes()), parameter_text(parameters),
                                   counted(checkpoint.tensors().size(), "tensor"), identity_text(detected)};
    if (const auto adapter = describe_adapter(checkpoint, detected)) parts.push_back(adapter_text(*adapter));
    if (checkpoint.lineage().renamed) parts.emplace_back("shown under ComfyUI's names");
    for (const Row& row : facts.formats.rows)
        parts.push_back(
            fmt::format("{} {}", std::get<std::string>(row.front()), cell_text(row.back(), CellKind::Bytes)));
    facts.summary = shown(join(parts, "   ·   "));
    for (const auto& [key, value] : checkpoint.metadata()) {
        if (facts.metadata.size() < 100'000) facts.metadata += QString("%1\n    %2\n\n").arg(shown(key), shown(value));
    }
    return facts;
}

}  // namespace

InspectPage::InspectPage(Session& session)
    : session_(session),
      summary_(named(new ElidedLabel, "Summary")),
      layers_(new TablePane(
          "Layers", session.selection(), session.layers().rows(),
          {.columns = {"name", "format", "shape", "dtype", "bytes", "adapter_change", "problem", "rel_l2"}})),
      format_(combo_box("Format to preview")),
      overview_(new Overview(session.selection(),
                             "Press Preview all to see how much a format would change the weights of each layer.")),
      format_rows_(new Rows(this)),
      formats_(new TableView("Summary by format", *format_rows_)),
      origin_(named(plain_label({}, true), "Origin")),
      metadata_(named(new QPlainTextEdit, "Metadata")) {
    add_formats(format_,
                [](const Format& format) { return format.marked() || (format.is_gguf() && !format.gguf.mix); });
    layers_->tools().addWidget(format_);
    layers_->tools().addWidget(button("&Preview all", this, [this] { preview_all(); }));
    metadata_->setReadOnly(true);
    metadata_->setTabChangesFocus(true);
    metadata_->setPlaceholderText("This file has no metadata.");
    metadata_->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));

    auto* details = named(new QTabWidget, "Details");
    details->addTab(panel(column({new LayerPanel(session)}, 6)), "Layer");
    details->addTab(
        panel(column({origin_, heading("Formats", 1), {formats_, 1}, heading("Metadata", 1), {metadata_, 2}}, 6)),
        "File");
    QLabel* caveat = named(hint(qt(kWeightErrorCaveat) + " See Calibration on the Convert page."), "Caveat");
    QSplitter* left =
        splitter("Inspect rows", Qt::Vertical,
                 {{panel(column({{layers_, 1}, new JobBar(previewing_), caveat})), 420}, {overview_, 200}});
    setLayout(column({summary_, {splitter("Inspect columns", Qt::Horizontal, {{left, 690}, {details, 650}}), 1}}, 6));

    session.report_failures(loading_);
    session.report_failures(previewing_);
    session.layers().follow(previewing_);
    connect(&session, &Session::checkpoint_changed, this, &InspectPage::load);
    connect(&session, &Session::layers_requested, layers_, &TablePane::show_only);
    connect(&session.layers(), &LayerModel::preview_changed, this,
            [this] { overview_->set_layers(session_.layers().preview_errors()); });
    // The figures on show are always those of the format in the box.
    choose_value(format_, session.layers().preview_format().name);
    connect(format_, &QComboBox::currentIndexChanged, this, [this] {
        previewing_.cancel();
        session_.layers().set_preview_format(*chosen_format(format_));
    });
    layers_->view().show_columns({"name", "format", "shape", "dtype", "bytes", "rel_l2"});
    load();
}

void InspectPage::load() {
    previewing_.cancel();
    loading_.cancel();
    layers_->set_empty_text(session_.checkpoint() ? "This file has no tensors."
                                                  : "Open a checkpoint with Ctrl+O, or drop one here.");
    layers_->view().show_column("adapter_change", session_.has_adapters());
    layers_->view().fit_columns();
    summary_->clear();
    origin_->hide();
    metadata_->clear();
    format_rows_->replace({});
    if (!session_.checkpoint()) return;

    loading_.start(
        {}, [checkpoint = session_.checkpoint()](const JobContext&) { return facts_of(*checkpoint); },
        [this](FileFacts facts) {
            summary_->set_text(facts.summary);
            origin_->setText(facts.origin);
            origin_->setVisible(!facts.origin.isEmpty());
            metadata_->setPlainText(facts.metadata);
            format_rows_->replace(NamedTable(std::move(facts.formats)));
            formats_->fit_columns("format");
        });
}

void InspectPage::preview_all() {
    if (!session_.checkpoint()) return;
    const Format& format = session_.layers().preview_format();
    const MeasureRequest request{.input = {.source = session_.source(), .formats = {&format}}, .every_matrix = true};

    // The errors reach the page through the cache of measurements.
    previewing_.start(
        session_.context(),
        [request, checkpoint = session_.checkpoint()](const JobContext& context) -> std::optional<DeviceUse> {
            const std::vector<Trial> trials = prepare(request, context, checkpoint).trials;
            if (trials.empty()) return std::nullopt;
            return measure(checkpoint, trials, false, context).device;
        },
        [this, &format](const std::optional<DeviceUse>& device) {
            if (device) {
                session_.report_fallback(*device);
                return;
            }
            emit session_.noticed({Tone::Warning, QString("No dense layer of this file fits %1. For a quantized file, "
                                                          "compare it with its original to see the errors.")
                                                      .arg(qt(format.name))});
        });
}

}  // namespace ql::ui
