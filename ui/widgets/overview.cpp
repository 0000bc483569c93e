#include "ui/widgets/overview.h"

#include "core/base/units.h"
#include "core/checkpoint/names.h"
#include "core/stats/median.h"
#include "ui/text.h"
#include "ui/widgets/colour_legend.h"
#include "ui/widgets/parts.h"

#include <QKeyEvent>
#include <QToolTip>

#include <algorithm>

namespace ql::ui {
namespace {

constexpr int kHeaderHeight = 16;
constexpr int kLeastRowHeight = 13;
constexpr std::size_t kMostRoles = 200;

double ratio_of(const LayerError& layer) { return layer.usual > 0 ? layer.error / layer.usual : 0; }

QString describe(const LayerError& layer) {
    return QString("%1\n%2, which is %3 times the usual %4")
        .arg(shown(layer.name), qt(percent_text(layer.error)), QString::number(ratio_of(layer), 'f', 2),
             qt(percent_text(layer.usual)));
}

/// What stands in for the usual error of the layers that have none.
double median_of_unrated(const std::vector<LayerError>& layers) {
    std::vector<double> unrated;
    for (const LayerError& layer : layers) {
        if (layer.usual == 0 && std::isfinite(layer.error)) unrated.push_back(layer.error);
    }
    return unrated.empty() ? 1 : median_of(unrated);
}

class GridLegend : public QWidget {
public:
    GridLegend() {
        setToolTip("Each layer's relative L2 against what is usual for its format, or its harm against the median");
    }
    QSize sizeHint() const override { return {230, 24}; }

protected:
    void paintEvent(QPaintEvent* /*event*/) override {
        QPainter painter(this);
        paint_colour_legend(painter, rect().adjusted(0, 1, -4, 0), ColourScale::Viridis, {"½×", "usual", "2×", "4×"});
    }
};

}  // namespace

ErrorGrid::ErrorGrid(LayerSelection& selection) : selection_(selection) {
    named(this, "Error by block and role");
    setFocusPolicy(Qt::StrongFocus);
    QFont small = font();
    small.setPointSizeF(small.pointSizeF() * 0.85);
    setFont(small);
    connect(&selection, &LayerSelection::current_changed, this, qOverload<>(&QWidget::update));
}

ErrorGrid::Layout ErrorGrid::lay_out(const std::vector<LayerError>& layers) {
    using Places = std::map<std::string, int,
                            decltype([](const std::string& a, const std::string& b) { return natural_less(a, b); })>;
    Places roles;
    Places blocks;
    std::vector<std::pair<std::string, std::string>> keys;
    int loose = 0;
    for (const LayerError& layer : layers) {
        const auto name = block_name(layer.name);
        // Layers outside the blocks line up in a last row of their own.
        if (name && roles.size() < kMostRoles)
            keys.emplace_back(fmt::format("{}.*.{}", name->stack, name->role), name->block);
        else keys.emplace_back("~", std::to_string(loose++));
        roles[keys.back().first];
        blocks[keys.back().second];
    }
    const auto number = [](Places& places) {
        QStringList labels;
        for (auto& [key, place] : places) {
            place = static_cast<int>(labels.size());
            labels << (key == "~" ? "other layers" : shown(key));
        }
        return labels;
    };
    Layout layout{{}, number(roles), number(blocks)};
    const double median = median_of_unrated(layers);
    for (std::size_t i = 0; i < layers.size(); ++i) {
        Tile& tile = layout.tiles.emplace_back(Tile{layers[i], blocks[keys[i].second], roles[keys[i].first]});
        if (tile.layer.usual == 0) tile.layer.usual = median;
    }
    return layout;
}

void ErrorGrid::set_layout(Layout layout) {
    tiles_ = std::move(layout.tiles);
    roles_ = std::move(layout.roles);
    blocks_ = std::move(layout.blocks);
    widest_role_ = 0;
    for (const QString& role : roles_) widest_role_ = std::max(widest_role_, fontMetrics().horizontalAdvance(role));
    setMinimumHeight(kHeaderHeight + 2 + (kLeastRowHeight * static_cast<int>(roles_.size())));
    update();
}

int ErrorGrid::label_width() const { return std::min(widest_role_ + 14, width() / 2); }

QRectF ErrorGrid::cell(int block, int role) const {
    const double across = std::min(64.0, (width() - label_width() - 4.0) / static_cast<double>(blocks_.size()));
    const double down = std::min(28.0, (height() - kHeaderHeight - 2.0) / static_cast<double>(roles_.size()));
    return {label_width() + (block * across), kHeaderHeight + (role * down), across, down};
}

QRectF ErrorGrid::rect_of(const Tile& tile) const { return cell(tile.block, tile.role); }

const ErrorGrid::Tile* ErrorGrid::tile_at(QPoint position) const {
    const auto found = std::ranges::find_if(tiles_, [&](const Tile& tile) { return rect_of(tile).contains(position); });
    return found == tiles_.end() ? nullptr : &*found;
}

const ErrorGrid::Tile* ErrorGrid::current() const {
    const auto found =
        std::ranges::find_if(tiles_, [&](const Tile& tile) { return tile.layer.name == selection_.current(); });
    return found == tiles_.end() ? nullptr : &*found;
}

void ErrorGrid::paintEvent(QPaintEvent* event) {
    QPainter painter(this);
    painter.fillRect(rect(), palette().base());
    if (tiles_.empty()) return;
    painter.setPen(palette().color(QPalette::Text));
    for (int role = 0; role < roles_.size(); ++role) {
        const QRectF label(4, cell(0, role).top(), label_width() - 10, cell(0, role).height());
        if (label.intersects(event->rect()))
            painter.drawText(label, Qt::AlignRight | Qt::AlignVCenter,
                             fontMetrics().elidedText(roles_[role], Qt::ElideLeft, static_cast<int>(label.width())));
    }
    const int label_step =
        1 + static_cast<int>((fontMetrics().horizontalAdvance(blocks_.back()) + 6) / cell(0, 0).width());
    for (int block = 0; block < blocks_.size(); block += label_step) {
        painter.drawText(QRectF(cell(block, 0).center().x() - 30, 0, 60, kHeaderHeight), Qt::AlignCenter,
                         blocks_[block]);
    }
    const double gap = cell(0, 0).width() > 4 ? 1 : 0;
    for (const Tile& tile : tiles_) {
        const QRectF area = rect_of(tile).adjusted(0, 0, -gap, -1);
        if (area.intersects(event->rect()))
            painter.fillRect(area,
                             QColor(scale_colour(ColourScale::Viridis, (std::log2(ratio_of(tile.layer)) + 1) / 3)));
    }
    if (const Tile* tile = current()) {
        painter.setPen(QPen(hasFocus() ? tone_colour(Tone::Error, palette()) : palette().color(QPalette::Text), 2));
        painter.drawRect(rect_of(*tile).adjusted(0, 0, -1, -1));
    }
}

bool ErrorGrid::event(QEvent* event) {
    const auto* help = event->type() == QEvent::ToolTip ? dynamic_cast<QHelpEvent*>(event) : nullptr;
    if (help == nullptr) return QWidget::event(event);
    const Tile* tile = tile_at(help->pos());
    QToolTip::showText(help->globalPos(), tile != nullptr ? tooltip(describe(tile->layer)) : QString(), this);
    return true;
}

void ErrorGrid::mousePressEvent(QMouseEvent* event) {
    if (const Tile* tile = tile_at(event->pos())) selection_.select_only(tile->layer.name);
}

void ErrorGrid::keyPressEvent(QKeyEvent* event) {
    static const std::map<int, QPoint> directions{
        {Qt::Key_Left, {-1, 0}}, {Qt::Key_Right, {1, 0}}, {Qt::Key_Up, {0, -1}}, {Qt::Key_Down, {0, 1}}};
    const auto direction = directions.find(event->key());
    if (direction == directions.end() || tiles_.empty()) {
        QWidget::keyPressEvent(event);
        return;
    }
    const Tile* from = current();
    const Tile* best = from != nullptr ? from : tiles_.data();
    int least = INT_MAX;
    for (const Tile& tile : tiles_) {
        const QPoint step = from != nullptr ? QPoint(tile.block - from->block, tile.role - from->role) : QPoint();
        const int ahead = QPoint::dotProduct(step, direction->second);
        const int distance = ahead + (1000 * (step.manhattanLength() - ahead));
        if (ahead > 0 && distance < least) std::tie(least, best) = std::pair(distance, &tile);
    }
    selection_.select_only(best->layer.name);
}

Overview::Overview(LayerSelection& selection, const QString& next_step)
    : grid_(new ErrorGrid(selection)),
      grid_area_(qobject_cast<QScrollArea*>(scrolling(grid_))),
      depth_(new Plot("Error along depth")),
      next_step_(next_step) {
    auto* tabs = named(new QTabWidget, "Overview");
    tabs->addTab(grid_area_, "By block and role");
    tabs->addTab(depth_, "Along depth");
    tabs->setCornerWidget(new GridLegend);
    content_ = tabs;
    setLayout(column({content_}));
    setMinimumHeight(60);
    content_->hide();
    connect(depth_, &Plot::point_clicked, this, [this, &selection](std::size_t, std::size_t index) {
        selection.select_only(grid_->tiles()[index].layer.name);
    });
    connect(&selection, &LayerSelection::current_changed, this, [this] {
        if (const auto* tile = grid_->current())
            grid_area_->ensureVisible(0, static_cast<int>(grid_->rect_of(*tile).center().y()), 0, 20);
        if (depth_->isVisible()) draw_depth();
    });
    connect(tabs, &QTabWidget::currentChanged, this, &Overview::draw_depth);
}

void Overview::show_only_grid(const QString& title) {
    content_->setTabText(0, title);
    content_->setTabVisible(1, false);
}

void Overview::set_layers(std::vector<LayerError> layers) {
    const auto show = [this](ErrorGrid::Layout layout) {
        grid_->set_layout(std::move(layout));
        content_->setVisible(!grid_->tiles().empty());
        draw_depth();
        update();
    };
    if (layers.empty()) {
        laying_out_.cancel();
        show({});
        return;
    }
    laying_out_.start({}, [layers = std::move(layers)](const JobContext&) { return ErrorGrid::lay_out(layers); }, show);
}

void Overview::draw_depth() {
    // Its tab draws it when it is chosen.
    if (depth_->isHidden()) return;

    Series dots{{}, Series::Style::Dots};
    dots.label = [this](std::size_t index) { return describe(grid_->tiles()[index].layer); };
    Series mark{{}, Series::Style::Mark};
    const auto* current = grid_->current();
    for (const auto& tile : grid_->tiles()) {
        dots.x.push_back(tile.block);
        dots.y.push_back(ratio_of(tile.layer));
        if (&tile == current) mark = {{}, Series::Style::Mark, {dots.x.back()}, {dots.y.back()}};
    }
    if (dots.x.empty()) {
        depth_->show_nothing(next_step_);
        return;
    }
    Series usual{{}, Series::Style::Guide, {-0.5, std::ranges::max(dots.x) + 0.5}, {1, 1}};
    depth_->show_series({std::move(dots), std::move(usual), std::move(mark)},
                        {.x = "Block", .y = "Error ÷ usual", .whole_x = true});
}

void Overview::paintEvent(QPaintEvent* /*event*/) {
    if (content_->isHidden()) paint_empty_state(this, next_step_);
}

}  // namespace ql::ui
