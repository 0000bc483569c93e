#include "ui/widgets/plot.h"

#include "ui/text.h"
#include "ui/widgets/parts.h"

#include <qcustomplot.h>
#include <QToolTip>

namespace ql::ui {
namespace {

constexpr std::size_t kBins = 121;
constexpr double kLowestCount = 0.4;
/// More take too long to draw, and merge into a cloud anyway.
constexpr int kMostSmoothDots = 2000;
constexpr int kCaptionGap = 10;

double largest_x(const std::vector<Series>& all) {
    double largest = 0;
    for (const Series& series : all) {
        for (const double x : series.x) largest = std::max(largest, x);
    }
    return largest;
}

QCPScatterStyle::ScatterShape shape_for(std::optional<Tone> tone) {
    if (tone == Tone::Error) return QCPScatterStyle::ssCross;
    return tone == Tone::Warning ? QCPScatterStyle::ssTriangle : QCPScatterStyle::ssCircle;
}

void add_captions(QCustomPlot& plot, const Series& series, const QPalette& palette) {
    for (qsizetype i = 0; i < series.captions.size(); ++i) {
        auto* caption = new QCPItemText(&plot);
        caption->position->setCoords(series.x[i], series.y[i]);
        caption->setPositionAlignment(Qt::AlignLeft | Qt::AlignVCenter);
        caption->setText(series.captions[i]);
        caption->setFont(plot.xAxis->labelFont());
        caption->setColor(palette.color(QPalette::Text));
    }
}

/// Moves each caption down until it is clear of those above it.
void spread_captions(QCustomPlot& plot) {
    std::vector<QCPItemText*> captions;
    for (int i = 0; i < plot.itemCount(); ++i) captions.push_back(qobject_cast<QCPItemText*>(plot.item(i)));
    std::ranges::stable_sort(captions, {},
                             [](const QCPItemText* caption) { return caption->position->pixelPosition().y(); });

    std::vector<QRectF> taken;
    for (QCPItemText* caption : captions) {
        const QPointF point = caption->position->pixelPosition();
        QRectF room(point, QFontMetricsF(caption->font()).size(0, caption->text()));
        for (const QRectF& other : taken) {
            if (room.intersects(other)) room.moveTop(other.bottom());
        }
        taken.push_back(room);
        // A caption is centred on its point, padding included.
        caption->setPadding({kCaptionGap, static_cast<int>(2 * (room.top() - point.y())), 0, 0});
    }
}

void style_graph(QCPGraph* graph, const Series& series, std::size_t place, const QPalette& palette) {
    const Series::Style style = series.style;
    const QColor colour = series.tone ? tone_colour(*series.tone, palette) : series_colour(place, palette);
    graph->setPen(QPen(colour, 1));
    if (style == Series::Style::Steps) {
        graph->setLineStyle(QCPGraph::lsStepCenter);
        // Steps have no slopes to smooth, and smoothing takes most of the time of drawing them.
        graph->setAntialiased(false);
        graph->setAntialiasedFill(false);
        graph->setBrush(QColor(colour.red(), colour.green(), colour.blue(), 42));
    } else if (style == Series::Style::Guide) {
        graph->setPen(QPen(palette.color(QPalette::PlaceholderText), 1, Qt::DashLine));
    } else if (style == Series::Style::Points) {
        graph->setLineStyle(QCPGraph::lsNone);
        graph->setScatterStyle({shape_for(series.tone), QPen(colour, 2), QBrush(colour), 6});
    } else if (style != Series::Style::Line) {
        graph->setLineStyle(QCPGraph::lsNone);
        const bool mark = style == Series::Style::Mark;
        graph->setScatterStyle(
            mark ? QCPScatterStyle(QCPScatterStyle::ssCircle, QPen(palette.color(QPalette::Text), 2), Qt::NoBrush, 14)
                 : QCPScatterStyle(QCPScatterStyle::ssDisc, colour, 4));
        graph->setAntialiasedScatters(graph->dataCount() < kMostSmoothDots);
    }
}

}  // namespace

SizeAxis size_axis(std::uint64_t largest) {
    return largest >= 2'000'000'000 ? SizeAxis{1e9, "GB"} : SizeAxis{1e6, "MB"};
}

Plot::Plot(const QString& name) : plot_(new QCustomPlot) {
    named(this, name);
    setLayout(column({plot_}, 1));
    setMinimumSize(160, 80);
    setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
    setFocusPolicy(Qt::StrongFocus);
    plot_->setFocusProxy(this);
    plot_->setLocale(QLocale::c());
    // Otherwise this layer, which stays empty, has a second picture of the plot's whole size.
    plot_->layer("overlay")->setMode(QCPLayer::lmLogical);
    plot_->setPlottingHint(QCP::phFastPolylines);
    plot_->setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
    plot_->axisRect()->setRangeDrag(Qt::Horizontal);
    plot_->axisRect()->setRangeZoom(Qt::Horizontal);
    plot_->legend->setIconSize(14, 8);
    plot_->legend->setRowSpacing(-3);
    plot_->legend->setMargins({4, 2, 4, 2});
    plot_->legend->setBorderPen(Qt::NoPen);
    plot_->axisRect()->insetLayout()->setMargins({4, 2, 4, 2});
    plot_->hide();
    // Not at once, so that the rest of a page that has just been shown is painted first.
    redraw_.setSingleShot(true);
    redraw_.setInterval(5);
    connect(&redraw_, &QTimer::timeout, plot_, [this] { plot_->replot(QCustomPlot::rpQueuedRefresh); });

    connect(plot_->xAxis, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), this, [this] {
        if (histograms_.empty()) return;
        rebin();
        draw();
    });
    connect(plot_, &QCustomPlot::mouseMove, this, [this](const QMouseEvent* event) {
        QToolTip::showText(event->globalPosition().toPoint(), tooltip(describe_point(event->pos())), plot_);
    });
    connect(plot_, &QCustomPlot::afterLayout, this, [this] { spread_captions(*plot_); });
    connect(plot_, &QCustomPlot::mouseDoubleClick, this, &Plot::reset_view);
    connect(plot_, &QCustomPlot::mousePress, this, [this](const QMouseEvent* event) {
        if (const auto point = nearest_point(event->pos())) emit point_clicked(point->first, point->second);
    });
    setContextMenuPolicy(Qt::ActionsContextMenu);
    connect(addAction("Reset zoom"), &QAction::triggered, this, &Plot::reset_view);

    recolour();
}

void Plot::replot() {
    if (isVisible() && !redraw_.isActive()) redraw_.start();
}

void Plot::showEvent(QShowEvent* /*event*/) {
    if (!series_.empty()) replot();
}

void Plot::show_nothing(const QString& next_step) {
    next_step_ = next_step;
    setAccessibleDescription(next_step);
    series_.clear();
    histograms_.clear();
    plot_->hide();
    update();
}

void Plot::show_series(std::vector<Series> series, const Axes& axes) {
    histograms_.clear();
    series_ = std::move(series);
    axes_ = axes;
    reset_view();
}

void Plot::show_histograms(std::vector<std::pair<QString, Histogram>> histograms, const QString& x_label,
                           bool with_negatives) {
    with_negatives_ = with_negatives;
    histograms_ = std::move(histograms);
    axes_ = {x_label, "Count", true};
    reset_view();
}

void Plot::rebin() {
    const QCPRange range = plot_->xAxis->range();
    series_.clear();
    for (const auto& [name, histogram] : histograms_) {
        Series& series = series_.emplace_back(
            Series{name, Series::Style::Steps, {}, histogram.resampled(range.lower, range.upper, kBins)});
        for (std::size_t i = 0; i < kBins; ++i)
            series.x.push_back(range.lower + ((static_cast<double>(i) + 0.5) * range.size() / kBins));
    }
}

void Plot::reset_view() {
    if (series_.empty() && histograms_.empty()) return;
    const QSignalBlocker blocker(plot_->xAxis);
    double reach = 1e-30;
    for (const auto& entry : histograms_) reach = std::max(reach, entry.second.percentile(1) * 1.04);
    if (!histograms_.empty()) {
        if (reach <= 1e-30) reach = 1;
        plot_->xAxis->setRange(with_negatives_ ? -reach : 0, reach);
        rebin();
    }
    draw();
    if (histograms_.empty()) {
        plot_->xAxis->rescale();
        plot_->xAxis->scaleRange(1.05);
        if (axes_.few_points) plot_->xAxis->setRange(0, 1.6 * largest_x(series_));
    }
    setAccessibleDescription(axes_.y + " by " + axes_.x);
    plot_->show();
}

void Plot::draw() {
    plot_->clearGraphs();
    plot_->clearItems();
    double top = 0;
    double bottom = std::numeric_limits<double>::max();
    for (std::size_t i = 0; i < series_.size(); ++i) {
        const Series& series = series_[i];
        QVector<double> y(series.y.begin(), series.y.end());
        for (double& value : y) {
            if (!std::isfinite(value)) value = qQNaN();
            if (value > 0) std::tie(top, bottom) = std::pair(std::max(top, value), std::min(bottom, value));
            // An empty bin drops out of the bottom of a log scale.
            if (axes_.log_y && value <= 0) value = series.style == Series::Style::Steps ? 1e-3 : qQNaN();
        }
        QCPGraph* graph = plot_->addGraph();
        graph->setData({series.x.begin(), series.x.end()}, y);
        graph->setName(series.name);
        if (series.name.isEmpty()) graph->removeFromLegend();
        style_graph(graph, series, i, palette());
        add_captions(*plot_, series, palette());
    }
    if (top == 0) top = bottom = 1;
    const bool counts = !histograms_.empty();
    plot_->legend->setVisible(plot_->legend->itemCount() > 0);
    plot_->axisRect()->insetLayout()->setInsetAlignment(
        0, Qt::AlignTop | (axes_.few_points ? Qt::AlignLeft : Qt::AlignRight));
    plot_->xAxis->setLabel(axes_.x);
    plot_->yAxis->setLabel(axes_.y);
    plot_->yAxis->setScaleType(axes_.log_y ? QCPAxis::stLogarithmic : QCPAxis::stLinear);
    plot_->yAxis->setTicker(axes_.log_y ? QSharedPointer<QCPAxisTicker>(new QCPAxisTickerLog)
                                        : QSharedPointer<QCPAxisTicker>::create());
    plot_->yAxis->ticker()->setTickCount(4);
    const bool as_powers = axes_.log_y && !axes_.few_points;
    plot_->yAxis->setNumberFormat(as_powers ? "ebc" : "g");
    plot_->yAxis->setNumberPrecision(as_powers ? 0 : 6);
    if (axes_.log_y) plot_->yAxis->setRange(counts ? kLowestCount : bottom / 3, top * 3);
    else plot_->yAxis->setRange(0, top * 1.2);
    auto ticker = QSharedPointer<QCPAxisTickerFixed>::create();
    ticker->setScaleStrategy(QCPAxisTickerFixed::ssMultiples);
    plot_->xAxis->setTicker(axes_.whole_x ? ticker : QSharedPointer<QCPAxisTicker>::create());
    replot();
}

void Plot::recolour() {
    const QColor base = palette().color(QPalette::Base);
    const QColor text = palette().color(QPalette::Text);
    QFont small = font();
    small.setPointSizeF(small.pointSizeF() * 0.9);
    plot_->setBackground(base);
    plot_->legend->setBrush(QColor(base.red(), base.green(), base.blue(), 200));
    plot_->legend->setTextColor(text);
    plot_->legend->setFont(small);
    for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) {
        axis->setBasePen(blended(base, text, 0.4F));
        axis->setTickPen(blended(base, text, 0.4F));
        axis->setSubTicks(false);
        axis->setTickLabelColor(blended(base, text, 0.75F));
        axis->setLabelColor(text);
        axis->setTickLabelFont(small);
        axis->setLabelFont(small);
        axis->setLabelPadding(2);
        axis->grid()->setPen(blended(base, text, 0.08F));
        axis->grid()->setZeroLinePen(blended(base, text, 0.18F));
    }
    if (!series_.empty()) draw();
}

std::optional<std::pair<std::size_t, std::size_t>> Plot::nearest_point(QPoint position) const {
    std::optional<std::pair<std::size_t, std::size_t>> nearest;
    double least = 30;
    for (std::size_t s = 0; s < series_.size(); ++s) {
        const Series& series = series_[s];
        for (std::size_t i = 0; i < series.x.size() && series.style <= Series::Style::Dots; ++i) {
            const double across = plot_->xAxis->coordToPixel(series.x[i]) - position.x();
            const double up =
                series.style >= Series::Style::Points ? plot_->yAxis->coordToPixel(series.y[i]) - position.y() : 0;
            if (const double distance = std::hypot(across, up); distance < least)
                std::tie(least, nearest) = std::pair(distance, std::pair(s, i));
        }
    }
    return nearest;
}

QString Plot::describe_point(QPoint position) const {
    const auto point = nearest_point(position);
    if (!point) return {};
    const auto [s, i] = *point;
    if (series_[s].label) return series_[s].label(i);
    const double x = series_[s].x[i];
    const double half = plot_->xAxis->range().size() / kBins / 2;
    QStringList lines{histograms_.empty() ? axes_.x + " " + QString::number(x)
                                          : number(x - half) + " to " + number(x + half)};
    for (const Series& series : series_) {
        if (series.x.size() != series_[s].x.size()) continue;
        lines << (series.name.isEmpty() ? axes_.y : series.name) + ": " +
                     (histograms_.empty() ? number(series.y[i]) : QString::number(series.y[i], 'f', 0));
    }
    return lines.join('\n');
}

void Plot::paint_onto(QPaintDevice& device, QSize size) const {
    QCPPainter painter(&device);
    painter.setMode(QCPPainter::pmVectorized);
    painter.setMode(QCPPainter::pmNonCosmetic);
    plot_->toPainter(&painter, size.width(), size.height());
}

void Plot::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) recolour();
    QWidget::changeEvent(event);
}

void Plot::paintEvent(QPaintEvent* /*event*/) {
    {
        QPainter painter(this);
        painter.setBrush(palette().base());
        painter.setPen(hasFocus() ? palette().color(QPalette::Highlight)
                                  : blended(palette().color(QPalette::Window), palette().color(QPalette::Text), 0.2F));
        painter.drawRect(rect().adjusted(0, 0, -1, -1));
    }
    if (series_.empty()) paint_empty_state(this, next_step_);
}

void Plot::keyPressEvent(QKeyEvent* event) {
    QCPAxis* axis = plot_->xAxis;
    switch (event->key()) {
        case Qt::Key_Plus:
        case Qt::Key_Equal: axis->scaleRange(0.7); break;
        case Qt::Key_Minus: axis->scaleRange(1 / 0.7); break;
        case Qt::Key_Left: axis->moveRange(-axis->range().size() / 8); break;
        case Qt::Key_Right: axis->moveRange(axis->range().size() / 8); break;
        case Qt::Key_Home: reset_view(); break;
        default: QWidget::keyPressEvent(event); return;
    }
    replot();
}

}  // namespace ql::ui
