#include "ui/widgets/heat_view.h"

#include "ui/text.h"
#include "ui/widgets/colour_legend.h"
#include "ui/widgets/parts.h"

#include <QKeyEvent>

#include <algorithm>

namespace ql::ui {
namespace {

constexpr int kPanes = 3;
constexpr int kGap = 8;
constexpr int kTitleHeight = 20;
constexpr int kLegendHeight = 46;
/// Wide enough for a weight's value to be written in its cell.
constexpr double kClosest = 1.0 / 56;
constexpr std::array kFields{&HeatCell::reference, &HeatCell::candidate, &HeatCell::difference};

ColourScale scale_of(int pane) { return pane == 2 ? ColourScale::Inferno : ColourScale::Viridis; }
float peak_of(const HeatMap& map, int pane) { return pane == 2 ? map.difference_peak : map.value_peak; }

/// The square root keeps ordinary weights visible beside outliers.
double position_of(float value, float peak) { return value == 0 ? 0 : std::sqrt(std::abs(value) / peak); }

QString weight_text(const WeightProbe& probe) {
    return probe.code.empty() ? number(probe.value) : QString("%1, code %2").arg(number(probe.value), qt(probe.code));
}

}  // namespace

HeatView::HeatView(Session& session) {
    named(this, "Heat maps");
    setAccessibleDescription("Plus and minus zoom, the arrows pan, Home shows the whole layer");
    setMouseTracking(true);
    setFocusPolicy(Qt::StrongFocus);
    setMinimumSize(300, 170);
    session.report_failures(job_);
    settle_.setSingleShot(true);
    settle_.setInterval(30);
    connect(&settle_, &QTimer::timeout, this, &HeatView::request);
}

void HeatView::set_pair(PairPtr pair, const QString& next_step) {
    job_.cancel();
    probe_.cancel();
    pair_ = std::move(pair);
    next_step_ = next_step;
    picture_ = {};
    worst_.reset();
    cursor_.reset();
    seeking_worst_ = false;
    emit described(pair_ ? "Point at a weight to read it.\nScroll to zoom, and drag to pan." : "");
    show_all();
}

QRect HeatView::pane(int index) const {
    const int across = (width() - (2 * kGap) - 2) / kPanes;
    return {1 + (index * (across + kGap)), kTitleHeight, across, std::max(1, height() - kTitleHeight - kLegendHeight)};
}

double HeatView::widest_zoom() const {
    return std::max({static_cast<double>(pair_->reference.rows()) / pane(0).height(),
                     static_cast<double>(pair_->reference.columns()) / pane(0).width(), kClosest});
}

Region HeatView::region() const {
    if (!pair_) return {};
    const auto span = [&](double centre, int pixels, std::uint64_t side) {
        const auto length =
            std::clamp<std::uint64_t>(static_cast<std::uint64_t>(std::llround(weights_per_pixel_ * pixels)), 1, side);
        const double first =
            std::clamp(std::round(centre - (static_cast<double>(length) / 2)), 0.0, static_cast<double>(side - length));
        return std::pair(static_cast<std::uint64_t>(first), length);
    };
    const auto [row, rows] = span(centre_.y(), pane(0).height(), pair_->reference.rows());
    const auto [column, columns] = span(centre_.x(), pane(0).width(), pair_->reference.columns());
    return {row, column, rows, columns};
}

void HeatView::move_to(QPointF centre, double weights_per_pixel) {
    update();
    if (!pair_) return;
    weights_per_pixel_ = std::clamp(weights_per_pixel, kClosest, widest_zoom());
    showing_all_ = weights_per_pixel_ >= widest_zoom();
    const Region size = region();
    const auto keep_inside = [](double place, std::uint64_t length, std::uint64_t side) {
        return std::clamp(place, static_cast<double>(length) / 2,
                          static_cast<double>(side) - (static_cast<double>(length) / 2));
    };
    centre_ = {keep_inside(centre.x(), size.columns, pair_->reference.columns()),
               keep_inside(centre.y(), size.rows, pair_->reference.rows())};
    settle_.start();
}

void HeatView::show_all() { move_to({}, std::numeric_limits<double>::max()); }

void HeatView::zoom(double factor, QPointF anchor) {
    const auto offset = [&] {
        const Region now = region();
        return QPointF((anchor.x() - 0.5) * static_cast<double>(now.columns),
                       (anchor.y() - 0.5) * static_cast<double>(now.rows));
    };
    const QPointF fixed = centre_ + offset();
    move_to(centre_, weights_per_pixel_ * factor);
    move_to(fixed - offset(), weights_per_pixel_);
}

void HeatView::go_to_worst() {
    if (!pair_) return;
    // Only a map of the whole layer knows where that is.
    seeking_worst_ = !worst_;
    if (!worst_) {
        show_all();
        return;
    }
    move_to(QPointF(*worst_) + QPointF(0.5, 0.5), kClosest);
    describe_weight(*worst_, false);
}

HeatView::Picture HeatView::render(HeatMap map) {
    Picture picture;
    for (int index = 0; index < kPanes; ++index) {
        QImage& image = picture.images[index] =
            QImage(static_cast<int>(map.width), static_cast<int>(map.height), QImage::Format_RGB32);
        auto* pixels = reinterpret_cast<QRgb*>(image.bits());
        for (std::size_t i = 0; i < map.cells.size(); ++i)
            pixels[i] = scale_colour(scale_of(index), position_of(map.cells[i].*kFields[index], peak_of(map, index)));
    }
    picture.map = std::make_shared<const HeatMap>(std::move(map));
    return picture;
}

void HeatView::request() {
    if (!pair_ || !isVisible()) return;
    // Cells of two pixels halve the work, and one bad weight is easier to spot.
    job_.start(
        {},
        [pair = pair_, wanted = region(), cells = pane(0).size() / 2](const JobContext& context) {
            return render(heat_map(*pair, wanted, cells.width(), cells.height(), context));
        },
        [this](Picture picture) {
            picture_ = std::move(picture);
            const HeatMap& map = *picture_.map;
            if (map.region == Region{0, 0, pair_->reference.rows(), pair_->reference.columns()})
                worst_ = QPoint(static_cast<int>(map.worst().column), static_cast<int>(map.worst().row));
            if (seeking_worst_) go_to_worst();
            update();
        });
}

std::optional<QPointF> HeatView::share_at(QPointF position) const {
    for (int index = 0; index < kPanes && pair_; ++index) {
        const QRectF area = pane(index);
        if (area.contains(position))
            return QPointF((position.x() - area.left()) / area.width(), (position.y() - area.top()) / area.height());
    }
    return std::nullopt;
}

QRectF HeatView::area_of(const Region& part, int index) const {
    const Region view = region();
    const QRectF area = pane(index);
    const double across = area.width() / static_cast<double>(view.columns);
    const double down = area.height() / static_cast<double>(view.rows);
    return {area.left() + ((static_cast<double>(part.column) - static_cast<double>(view.column)) * across),
            area.top() + ((static_cast<double>(part.row) - static_cast<double>(view.row)) * down),
            static_cast<double>(part.columns) * across, static_cast<double>(part.rows) * down};
}

void HeatView::describe(QPointF share) {
    const Region view = region();
    const auto place = [](double part, std::uint64_t first, std::uint64_t length) {
        return first + std::min(static_cast<std::uint64_t>(part * static_cast<double>(length)), length - 1);
    };
    std::uint64_t row = place(share.y(), view.row, view.rows);
    std::uint64_t column = place(share.x(), view.column, view.columns);
    const bool many =
        picture_.map && picture_.map->region == view && picture_.map->cells.size() < view.rows * view.columns;
    if (many) {
        const HeatCell& cell = picture_.map->cell_at(row, column);
        std::tie(row, column) = std::pair(cell.row, cell.column);
    }
    describe_weight({static_cast<int>(column), static_cast<int>(row)}, many);
}

void HeatView::describe_weight(QPoint weight, bool largest_of_many) {
    cursor_ = weight;
    update();
    probe_.start(
        {},
        [pair = pair_, weight](const JobContext&) {
            return std::pair(probe_weight(pair->reference, weight.y(), weight.x()),
                             probe_weight(pair->candidate, weight.y(), weight.x()));
        },
        [this, weight, largest_of_many](const std::pair<WeightProbe, WeightProbe>& both) {
            emit described(QString("Row %1, column %2%3: difference %4\nReference %5; candidate %6")
                               .arg(weight.y())
                               .arg(weight.x())
                               .arg(largest_of_many ? " (the worst in this cell)" : "",
                                    number(both.second.value - both.first.value), weight_text(both.first),
                                    weight_text(both.second)));
        });
}

void HeatView::paint_pane(QPainter& painter, int index) const {
    const HeatMap& map = *picture_.map;
    painter.save();
    painter.setClipRect(pane(index));
    painter.drawImage(area_of(map.region, index), picture_.images[index]);
    const bool legible = map.cells.size() == map.region.rows * map.region.columns &&
                         area_of({0, 0, 1, 1}, index).width() >= 50 && area_of({0, 0, 1, 1}, index).height() >= 14;
    for (std::size_t i = 0; legible && i < map.cells.size(); ++i) {
        const HeatCell& cell = map.cells[i];
        const QRectF area = area_of({cell.row, cell.column, 1, 1}, index);
        if (!area.intersects(pane(index))) continue;
        painter.setPen(position_of(cell.*kFields[index], peak_of(map, index)) < 0.62 ? Qt::white : Qt::black);
        painter.drawText(area, Qt::AlignCenter, number(cell.*kFields[index], 3));
    }
    if (cursor_) {
        const QRectF area =
            area_of({static_cast<std::uint64_t>(cursor_->y()), static_cast<std::uint64_t>(cursor_->x()), 1, 1}, index);
        const double grow = std::max(0.0, (9 - area.width()) / 2);
        for (const QPen& pen : {QPen(Qt::black, 3), QPen(Qt::white, 1)}) {
            painter.setPen(pen);
            painter.drawRect(area.adjusted(-grow, -grow, grow, grow));
        }
    }
    painter.restore();
}

void HeatView::paintEvent(QPaintEvent* /*event*/) {
    if (!pair_ || !picture_.map) {
        paint_empty_state(this, pair_ ? "Reading the layer…" : next_step_);
        return;
    }
    QPainter painter(this);
    const std::array<QString, kPanes> titles{"Original", "This file", "Difference"};
    for (int index = 0; index < kPanes; ++index) {
        painter.drawText(QRect(pane(index).left(), 0, pane(index).width(), kTitleHeight), Qt::AlignVCenter,
                         titles[index]);
        painter.fillRect(pane(index).adjusted(-1, -1, 1, 1), hasFocus() ? palette().highlight() : palette().mid());
    }
    QFont small = font();
    small.setPointSizeF(small.pointSizeF() * 0.85);
    painter.setFont(small);
    for (int index = 0; index < kPanes; ++index) paint_pane(painter, index);
    for (const int index : {0, 2}) {
        const QRect bar(QPoint(pane(index).left(), pane(index).bottom() + 6),
                        QPoint(pane(index == 0 ? 1 : 2).right(), height()));
        const double peak = peak_of(*picture_.map, index);
        paint_colour_legend(painter, bar, scale_of(index), {"0", number(peak / 4, 3), number(peak, 3)});
    }
    const Region view = region();
    painter.setPen(palette().color(QPalette::PlaceholderText));
    painter.drawText(rect(), Qt::AlignBottom | Qt::AlignLeft,
                     QString("Rows %1 to %2, columns %3 to %4. Colour is the largest magnitude in each cell.")
                         .arg(view.row)
                         .arg(view.row + view.rows - 1)
                         .arg(view.column)
                         .arg(view.column + view.columns - 1));
}

void HeatView::resizeEvent(QResizeEvent* /*event*/) {
    if (showing_all_) show_all();
    else move_to(centre_, weights_per_pixel_);
}

void HeatView::showEvent(QShowEvent* /*event*/) {
    if (!up_to_date()) settle_.start();
}

void HeatView::wheelEvent(QWheelEvent* event) {
    if (const auto share = share_at(event->position())) zoom(std::pow(0.5, event->angleDelta().y() / 160.0), *share);
}

void HeatView::mousePressEvent(QMouseEvent* event) { drag_from_ = event->position(); }

void HeatView::mouseMoveEvent(QMouseEvent* event) {
    if (event->buttons().testFlag(Qt::LeftButton) && pair_) {
        const QPointF moved = event->position() - std::exchange(drag_from_, event->position());
        const QSizeF weight = area_of({0, 0, 1, 1}, 0).size();
        move_to(centre_ - QPointF(moved.x() / weight.width(), moved.y() / weight.height()), weights_per_pixel_);
    } else if (const auto share = share_at(event->position())) {
        describe(*share);
    }
}

void HeatView::mouseDoubleClickEvent(QMouseEvent* event) {
    if (const auto share = share_at(event->position())) zoom(0.25, *share);
}

void HeatView::keyPressEvent(QKeyEvent* event) {
    const QPointF middle(0.5, 0.5);
    const double step = std::max(1.0, std::round(weights_per_pixel_ * 40));
    switch (pair_ ? event->key() : 0) {
        case Qt::Key_Plus:
        case Qt::Key_Equal: zoom(0.5, middle); break;
        case Qt::Key_Minus: zoom(2, middle); break;
        case Qt::Key_Left: move_to(centre_ - QPointF(step, 0), weights_per_pixel_); break;
        case Qt::Key_Right: move_to(centre_ + QPointF(step, 0), weights_per_pixel_); break;
        case Qt::Key_Up: move_to(centre_ - QPointF(0, step), weights_per_pixel_); break;
        case Qt::Key_Down: move_to(centre_ + QPointF(0, step), weights_per_pixel_); break;
        case Qt::Key_Home: show_all(); break;
        default: QWidget::keyPressEvent(event); return;
    }
    describe(middle);
}

}  // namespace ql::ui
