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

    explicit LayerModel(const ConversionDraft& draft);

    void show_file(Listing listing);
    const Rows& rows() const { return rows_; }

    /// The format whose errors the column "rel_l2" has.
    const Format& preview_format() const { return *preview_format_; }
    void set_preview_format(const Format& format);
    std::vector<LayerError> preview_errors() const;
    /// Under the plan on show and its calibration, as far as it has been measured.
    std::vector<LayerError> planned_harm() const;
    /// Shows what the job puts into the cache of measurements, as it goes.
    void follow(const BackgroundJob& job);

    /// The last few close looks at a layer. Null if there has been none for this request.
    std::shared_ptr<const LayerAnalysis> analysis(const AnalysisRequest& request) const;
    void keep_analysis(const AnalysisRequest& request, std::shared_ptr<const LayerAnalysis> analysis);

signals:
    void preview_changed();
    void harm_changed();

private:
    /// A layer's format in the plan on show.
    struct PlannedFormat {
        const Format* format = nullptr;
        Encoding encoding{};
    };

    void follow_plan();
    void show_plan(const ConversionDraft::Planned* planned);
    void show_errors(bool settled);
    Cell preview_cell(std::size_t row) const;
    /// Returns whether the harm has changed.
    bool show_planned_errors(std::size_t row);

    const ConversionDraft& draft_;
    CheckpointPtr checkpoint_;
    std::shared_ptr<MeasuredLayers> measured_;
    Rows rows_;
    const Format* preview_format_;
    std::vector<PlannedFormat> planned_;  ///< Empty while no plan is on show.
    CalibrationPtr calibration_;          ///< That plan's.
    std::deque<std::pair<AnalysisRequest, std::shared_ptr<const LayerAnalysis>>> analyses_;
    QTimer redraw_;
};

}  // namespace ql::ui
