#pragma once

#include "core/stats/histogram.h"
#include "ui/theme.h"

#include <QTimer>
#include <QWidget>

#include <functional>
#include <optional>

class QCustomPlot;

namespace ql::ui {

struct Series {
    enum class Style : std::uint8_t { Steps, Line, Points, Dots, Guide, Mark };

    QString name;
    Style style = Style::Line;
    std::vector<double> x{};
    std::vector<double> y{};
    std::function<QString(std::size_t)> label{};  ///< What hovering says of a point, instead of its coordinates.
    QStringList captions{};                       ///< Written beside the points.
    std::optional<Tone> tone{};                   ///< Gives its colour and, for points, their shape.
};

struct Axes {
    QString x;
    QString y;
    bool log_y = false;
    bool whole_x = false;
    bool few_points = false;  ///< Leaves room around them, and numbers a log scale plainly.
};

/// An axis of file sizes up to that.
struct SizeAxis {
    double unit;
    const char* name;
    QString title() const { return QString("File size in %1").arg(name); }
};
SizeAxis size_axis(std::uint64_t largest);

/// A QCustomPlot in the palette's colours. The wheel or + and - zoom, dragging or arrows pan,
/// a double click or Home resets.
class Plot : public QWidget {
    Q_OBJECT

public:
    explicit Plot(const QString& name);

    void show_series(std::vector<Series> series, const Axes& axes);
    /// Counts on a log scale, binned again for whatever range is in view.
    void show_histograms(std::vector<std::pair<QString, Histogram>> histograms, const QString& x_label,
                         bool with_negatives = true);
    void show_nothing(const QString& next_step);
    const std::vector<Series>& series() const { return series_; }
    QString describe_point(QPoint position) const;
    /// Draws at any size, as lines and text rather than pixels.
    void paint_onto(QPaintDevice& device, QSize size) const;

signals:
    void point_clicked(std::size_t series, std::size_t index);

protected:
    void changeEvent(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void showEvent(QShowEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    void rebin();
    void draw();
    /// A hidden plot waits until it is shown.
    void replot();
    void recolour();
    void reset_view();
    std::optional<std::pair<std::size_t, std::size_t>> nearest_point(QPoint position) const;

    QCustomPlot* plot_;
    std::vector<Series> series_;
    std::vector<std::pair<QString, Histogram>> histograms_;
    Axes axes_;
    bool with_negatives_ = true;
    QString next_step_;
    QTimer redraw_;
};

}  // namespace ql::ui
