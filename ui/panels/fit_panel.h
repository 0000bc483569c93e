#pragma once

#include "core/request/prepare.h"
#include "ui/panels/format_picker.h"
#include "ui/session.h"
#include "ui/widgets/plot.h"

#include <QLabel>
#include <QSlider>

namespace ql::ui {

/// Measures every layer in the ticked formats once; then a slider along the curve of size against
/// error picks the best mix for any size.
class FitPanel : public QWidget {
    Q_OBJECT

public:
    /// `request` gives the source, the options and the user's own pins.
    FitPanel(Session& session, std::function<PlanRequest()> request);

    const Pins& pins() const { return pins_; }
    /// Drops the measurements, which hold only for the options that they were made with.
    void reset();
    /// Keeps the fitted mix, but stops promising its size: the user has overridden layers since.
    void outdate();

signals:
    void changed();

private:
    void measure_layers();
    void choose(int position);
    void draw(std::optional<FitTable::Point> chosen);

    Session& session_;
    std::function<PlanRequest()> request_;
    FormatPicker* formats_;
    QLabel* allowed_;
    Plot* plot_;
    QSlider* slider_;
    QLabel* outcome_;
    std::shared_ptr<const FitTable> table_;
    std::vector<FitTable::Point> curve_;
    Pins pins_;
    BackgroundJob measuring_;
    BackgroundJob choosing_;
};

}  // namespace ql::ui
