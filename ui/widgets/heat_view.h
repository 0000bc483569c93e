#pragma once

#include "core/compare/heat_map.h"
#include "ui/session.h"

#include <QImage>
#include <QWidget>

namespace ql::ui {

/// A pair of layers together with whatever keeps their checkpoints open.
using PairPtr = std::shared_ptr<const LayerPair>;

/// Reference, candidate and difference side by side, zoomed and panned as one. Only what is in view
/// is computed; until it arrives, the last picture is stretched into place.
class HeatView : public QWidget {
    Q_OBJECT

public:
    explicit HeatView(Session& session);

    /// With null, shows `next_step` instead.
    void set_pair(PairPtr pair, const QString& next_step = {});
    void show_all();
    void go_to_worst();
    Region region() const;
    bool up_to_date() const { return picture_.map && picture_.map->region == region() && !job_.running(); }
    QRect pane(int index) const;

signals:
    /// What is under the pointer or the keyboard's cursor.
    void described(const QString& text);

protected:
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void showEvent(QShowEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    struct Picture {
        std::shared_ptr<const HeatMap> map;
        std::array<QImage, 3> images;
    };

    static Picture render(HeatMap map);
    void move_to(QPointF centre, double weights_per_pixel);
    void zoom(double factor, QPointF anchor);
    void request();
    double widest_zoom() const;
    /// A place in any pane as shares of its width and height.
    std::optional<QPointF> share_at(QPointF position) const;
    QRectF area_of(const Region& part, int index) const;
    void describe(QPointF share);
    void describe_weight(QPoint weight, bool largest_of_many);
    void paint_pane(QPainter& painter, int index) const;

    PairPtr pair_;
    QString next_step_;
    QPointF centre_;  ///< x is the column.
    double weights_per_pixel_ = 1;
    bool showing_all_ = true;
    Picture picture_;
    std::optional<QPoint> worst_;
    std::optional<QPoint> cursor_;
    QPointF drag_from_;
    bool seeking_worst_ = false;
    QTimer settle_;
    BackgroundJob job_;
    BackgroundJob probe_;
};

}  // namespace ql::ui
