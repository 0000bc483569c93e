#pragma once

#include "core/jobs/analyse.h"
#include "core/runtime/measurement_cache.h"
#include "ui/models/rows.h"
#include "ui/state/conversion_draft.h"

#include <QTimer>

#include <deque>

namespace ql::ui {

struct LayerError {
    std::string name;
    double error = 0;
    double usual = 0;  ///< For its format; 0 if there is no such figure.
};

/// The layers of the open file, for all pages: a row each, with what the file, the draft's plan and the measurements
/// say of it. Rows are in the order of the checkpoint's layers, and are replaced only with the file.
class LayerModel : public QObject {
    Q_OBJECT

public:
    /// What takes long to make.
    struct Listing {
        CheckpointPtr checkpoint;
        NamedTable table;
        std::shared_ptr<MeasuredLayers> measured;
    };
    static Listing list(const CheckpointPtr& checkpoint, MeasurementCache& cache);
    static Listing no_file();

    LayerModel(const ConversionDraft& draft, std::shared_ptr<MeasurementCache> cache);

    void show_file(Listing listing);
    const Rows& rows() const { return rows_; }

    struct PlannedFormat {
        const Format* format = nullptr;
        Encoding encoding{};
    };
    /// In the plan on show. It has no format for a layer that will not be quantized.
    PlannedFormat planned_format(const Layer& layer) const;

    /// Measures the layers of the plan on show, but for those that have been. A new plan stops it.
    void measure(const JobContext& context);
    /// The same unasked, if little is left to read, as in a small model or after a pin.
    void measure_if_quick();
    BackgroundJob& measuring() { return measuring_; }
    /// Both are under the plan on show, as far as it has been measured.
    std::vector<LayerError> planned_errors() const;
    std::vector<LayerError> planned_harm() const;

    /// The last few close looks at a layer. Null if there has been none for this request.
    std::shared_ptr<const LayerAnalysis> analysis(const AnalysisRequest& request) const;
    void keep_analysis(const AnalysisRequest& request, std::shared_ptr<const LayerAnalysis> analysis);

signals:
    void errors_changed();
    /// `measure` has ended. The prediction is empty without a calibration.
    void measured(const QString& prediction, const ql::DeviceUse& device);

private:
    /// Shows what the job puts into the cache of measurements, as it goes.
    void follow(const BackgroundJob& job);
    void follow_plan();
    void show_plan(const ConversionDraft::Planned* planned);
    void show_errors(bool settled);
    /// Returns whether they have changed.
    bool show_planned_errors(std::size_t row);

    const ConversionDraft& draft_;
    std::shared_ptr<MeasurementCache> cache_;
    CheckpointPtr checkpoint_;
    std::shared_ptr<MeasuredLayers> measured_;
    Rows rows_;
    std::vector<PlannedFormat> planned_;  ///< Empty while no plan is on show.
    CalibrationPtr calibration_;          ///< That plan's.
    std::deque<std::pair<AnalysisRequest, std::shared_ptr<const LayerAnalysis>>> analyses_;
    QTimer redraw_;
    BackgroundJob measuring_;
    BackgroundJob topping_up_;
};

}  // namespace ql::ui
