#pragma once

#include "ui/state/layer_model.h"
#include "ui/state/layer_selection.h"
#include "ui/widgets/plot.h"

#include <QScrollArea>
#include <QTabWidget>

namespace ql::ui {

/// Blocks across, roles down, each cell coloured by its error against the usual one.
class ErrorGrid : public QWidget {
public:
    struct Tile {
        LayerError layer;
        int block = 0;
        int role = 0;
    };

    struct Layout {
        std::vector<Tile> tiles;
        QStringList roles;
        QStringList blocks;
    };
    /// Layers without a usual error are held against the median of those. For thousands of layers this takes a while.
    static Layout lay_out(const std::vector<LayerError>& layers);

    explicit ErrorGrid(LayerSelection& selection);
    void set_layout(Layout layout);
    const std::vector<Tile>& tiles() const { return tiles_; }
    QRectF rect_of(const Tile& tile) const;
    const Tile* current() const;

protected:
    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    QRectF cell(int block, int role) const;
    const Tile* tile_at(QPoint position) const;
    int label_width() const;

    LayerSelection& selection_;
    std::vector<Tile> tiles_;
    QStringList roles_;
    QStringList blocks_;
    int widest_role_ = 0;
};

/// The errors of a whole model: the grid, and error along depth. A click selects the layer everywhere.
class Overview : public QWidget {
public:
    Overview(LayerSelection& selection, const QString& next_step);
    /// For a narrow place.
    void show_only_grid(const QString& title);
    void set_layers(std::vector<LayerError> layers);

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    void draw_depth();

    ErrorGrid* grid_;
    QScrollArea* grid_area_;
    Plot* depth_;
    QTabWidget* content_;
    QString next_step_;
    BackgroundJob laying_out_;
};

}  // namespace ql::ui
