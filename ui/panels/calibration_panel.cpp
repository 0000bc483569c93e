#include "ui/panels/calibration_panel.h"

#include "core/calibration/channels.h"
#include "core/report/prediction.h"
#include "core/request/node_installer.h"
#include "ui/text.h"
#include "ui/widgets/banners.h"
#include "ui/widgets/dialogs.h"

namespace ql::ui {
namespace {

QString introduction() {
    return qt(kWeightErrorCaveat) +
           " It records what each layer is fed while ComfyUI makes a few pictures, and lets Quantlens round so that "
           "the "
           "output changes least.\n\nInstall the node, put it after your model's loader, run about eight different "
           "prompts, and choose the file that it saves in output/calibrations.";
}

QString status_of(const Calibration& calibration) {
    return QString("%1 has %2 of this model, %3.")
        .arg(file_name(calibration.file().path()), qt(counted(calibration.layer_count(), "layer")),
             calibration.has_sensitivities() ? "with sensitivities"
                                             : "but no sensitivities, so each counts by its size");
}

}  // namespace

CalibrationPanel::CalibrationPanel(Session& session)
    : session_(session),
      draft_(session.draft()),
      status_(named(hint(), "Calibration status")),
      choose_(named(button("Choose…", this, [this] { choose_file(); }), "Choose a calibration")),
      remove_(named(button("Remove", this, [this] { use_file({}); }), "Remove the calibration")),
      rounding_(named(new QCheckBox("Calibrated rounding"), "Calibrated rounding")),
      measure_(button("Measure harm", this, [this] { session_.layers().measure(session_.context()); })),
      prediction_(named(plain_label({}, true), "Predicted error")),
      harm_(new Overview(session.selection(), "Press Measure harm to see which layers the model feels most.")),
      inputs_(new Plot("Input channels")) {
    harm_->show_only_grid("Harm");
    auto* progress = new JobBar(session.layers().measuring());
    rounding_->setToolTip("Round so that each layer's output changes least. The weights then change a little more.");
    measure_->setToolTip(
        "A layer's harm is the predicted error of the model's output if only that layer were quantized.");
    results_ = panel(column({row({rounding_, {}, measure_}), progress, prediction_, {harm_, 1}, {inputs_, 1}}));
    QPushButton* install = button("Install the node…", this, [this] { install_node(); });
    setLayout(column({row({choose_, remove_, {}, install}), status_, {results_, 1000}, {}}, 6));

    for (const BackgroundJob* job : {&reading_, &installing_}) session.report_failures(*job);
    connect(&session.layers(), &LayerModel::measured, prediction_, &QLabel::setText);
    connect(rounding_, &QCheckBox::clicked, this, [this](bool calibrated) {
        draft_.edit("rounding", [&](ConvertRequest& request) {
            request.input.selection.rounding = calibrated ? std::nullopt : std::optional(Rounding::Nearest);
        });
    });
    connect(&draft_, &ConversionDraft::request_changed, this, &CalibrationPanel::draw);
    connect(&draft_, &ConversionDraft::plan_changed, this, [this] {
        prediction_->clear();
        draw();
        show_inputs();
    });
    connect(&session.selection(), &LayerSelection::current_changed, this, &CalibrationPanel::show_inputs);
    connect(&session.layers(), &LayerModel::errors_changed, this,
            [this] { harm_->set_layers(session_.layers().planned_harm()); });
    draw();
}

void CalibrationPanel::showEvent(QShowEvent* /*event*/) { show_inputs(); }

void CalibrationPanel::choose_file() {
    const auto path = Dialogs(session_, this).ask_calibration();
    if (!path) return;
    use_file(*path);
    // It may be the one in use, with more runs added since.
    draft_.reread_files();
}

void CalibrationPanel::use_file(const Path& path) {
    draft_.edit("calibration", [&](ConvertRequest& request) {
        request.input.calibration = path;
        if (path.empty()) request.input.selection.rounding.reset();
    });
}

void CalibrationPanel::install_node() {
    const auto comfyui = Dialogs(session_, this).ask_model_folder("Choose the folder of ComfyUI");
    if (!comfyui) return;
    installing_.start(
        {}, [folder = comfyui->path](const JobContext&) { return ql::install_node(folder); },
        [this](const Path& folder) {
            emit session_.noticed(
                {Tone::Info, "Wrote " + shown(to_text(folder)) +
                                 ". Restart ComfyUI, and look for the node Calibrate Model (Quantlens)."});
        });
}

void CalibrationPanel::draw() {
    const PlanRequest& input = draft_.request().input;
    const ConversionDraft::Planned* planned = draft_.planned();
    const bool is_ready = planned != nullptr && planned->calibration;
    choose_->setEnabled(!input.source.empty());
    remove_->setEnabled(!input.calibration.empty());
    results_->setVisible(!input.calibration.empty());
    rounding_->setChecked(input.selection.rounding != Rounding::Nearest);
    measure_->setEnabled(is_ready);

    if (input.calibration.empty()) status_->setText(introduction());
    else if (is_ready) status_->setText(status_of(*planned->calibration));
    else if (const auto& failure = draft_.planning_failure()) status_->setText(shown(failure->what()));
    else status_->setText(file_name(input.calibration));
}

void CalibrationPanel::show_inputs() {
    reading_.cancel();
    const ConversionDraft::Planned* planned = draft_.planned();
    if (!isVisible()) return;
    const Layer* layer = session_.layer();
    const CalibrationEntry* entry =
        layer != nullptr && planned != nullptr && planned->calibration ? planned->calibration->find(*layer) : nullptr;
    if (entry == nullptr) {
        inputs_->show_nothing("Select a calibrated layer to see which of its input channels matter.");
        return;
    }

    inputs_->show_nothing("Reading…");
    reading_.start(
        {}, [calibration = planned->calibration, entry](const JobContext&) { return channels_of(*entry); },
        [this](const InputChannels& channels) {
            Series series{{}, Series::Style::Line, {}, channels.sizes};
            for (std::size_t i = 0; i < channels.sizes.size(); ++i) series.x.push_back(static_cast<double>(i));
            const QString label = QString("Input channel; half of the energy is in %1")
                                      .arg(qt(counted(channels.holding_half, "channel")));
            inputs_->show_series({std::move(series)}, {label, "RMS ÷ that of all", true, true});
        });
}

}  // namespace ql::ui
