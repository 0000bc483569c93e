#include "ui/widgets/table_view.h"

#include "ui/text.h"
#include "ui/widgets/parts.h"

#include <QAccessible>
#include <QApplication>
#include <QClipboard>
#include <QHeaderView>
#include <QMenu>
#include <QMouseEvent>
#include <QPainter>
#include <QStaticText>
#include <QStyledItemDelegate>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace ql::ui {
namespace {

constexpr int kArrowWidth = 18;

/// Draws the text itself, since the style lays each cell's text out three times over.
class BarDelegate : public QStyledItemDelegate {
public:
    explicit BarDelegate(TableView& view) : QStyledItemDelegate(&view), view_(view) {}

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        const bool selected = option.state.testFlag(QStyle::State_Selected);
        if (selected) painter->fillRect(option.rect, option.palette.highlight());

        if (const double share = index.data(TableModel::kBarRole).toDouble(); share > 0) {
            QColor colour = selected ? QColor(Qt::white) : series_colour(0, option.palette);
            colour.setAlphaF(0.27F);
            QRectF bar = option.rect.adjusted(2, 3, -2, -3);
            bar.setWidth(bar.width() * share);
            painter->fillRect(bar, colour);
        }

        const QString text = index.data().toString();
        if (text.isEmpty()) return;
        const QVariant own_colour = index.data(Qt::ForegroundRole);
        const QBrush plain = own_colour.isValid() ? own_colour.value<QBrush>() : option.palette.text();
        painter->setPen((selected ? option.palette.highlightedText() : plain).color());
        painter->setFont(option.font);

        // Names differ at both ends. A number must not run into the text of the next column.
        const Qt::TextElideMode elision = index.column() == 0 ? Qt::ElideMiddle : Qt::ElideRight;
        const QRect arrow = view_.arrow_of(index);
        if (!arrow.isEmpty())
            draw(*painter, laid_out("▾", Qt::ElideNone, kArrowWidth, option.font), Qt::AlignCenter, arrow);
        const QRect room = option.rect.adjusted(4, 0, arrow.isEmpty() ? -6 : -kArrowWidth, 0);
        const auto alignment = static_cast<Qt::Alignment>(index.data(Qt::TextAlignmentRole).toInt());
        draw(*painter, laid_out(text, elision, room.width(), option.font), alignment, room);
    }

    QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        return QStyledItemDelegate::sizeHint(option, index) + QSize(0, 5);
    }

private:
    static void draw(QPainter& painter, const QStaticText& line, Qt::Alignment alignment, const QRect& room) {
        painter.drawStaticText(QStyle::alignedRect(Qt::LeftToRight, alignment, line.size().toSize(), room).topLeft(),
                               line);
    }

    /// Laying text out is most of the time of painting a table, and most cells repeat from one painting to the next.
    const QStaticText& laid_out(const QString& text, Qt::TextElideMode elision, int width, const QFont& font) const {
        constexpr std::size_t kMostLines = 2000;
        if (lines_.size() > kMostLines) lines_.clear();
        const auto [entry, is_new] = lines_.try_emplace({text, elision, width});
        QStaticText& line = entry->second;
        if (is_new) {
            line.setTextFormat(Qt::PlainText);
            line.setText(QFontMetrics(font).elidedText(text, elision, width));
            line.prepare({}, font);
        }
        return line;
    }

    const TableView& view_;
    mutable std::map<std::tuple<QString, Qt::TextElideMode, int>, QStaticText> lines_;
};

}  // namespace

TableView::TableView(const QString& name, const Rows& rows, Projection projection)
    : model_(new TableModel(rows, std::move(projection), this)) {
    named(this, name);
    setModel(model_);
    setItemDelegate(new BarDelegate(*this));
    setUniformRowHeights(true);
    setAlternatingRowColors(true);
    setAllColumnsShowFocus(true);
    setRootIsDecorated(false);
    setIndentation(14);
    header()->setStretchLastSection(false);
    header()->setContextMenuPolicy(Qt::CustomContextMenu);
    connect(header(), &QWidget::customContextMenuRequested, this, [this](QPoint position) {
        QMenu menu;
        for (int column = 1; column < model_->columnCount(); ++column) {
            QAction* action = menu.addAction(model_->headerData(column, Qt::Horizontal, Qt::DisplayRole).toString(),
                                             this, [this, column](bool on) {
                                                 setColumnHidden(column, !on);
                                                 share_width();
                                             });
            action->setCheckable(true);
            action->setChecked(!isColumnHidden(column));
        }
        menu.exec(header()->mapToGlobal(position));
    });
    setContextMenuPolicy(Qt::ActionsContextMenu);
    connect(addAction("Copy name"), &QAction::triggered, this, [this] {
        if (currentIndex().isValid()) QApplication::clipboard()->setText(shown(model_->name_at(currentIndex())));
    });
}

void TableView::set_grouped(bool grouped) {
    model_->set_grouped(grouped);
    if (wide_ < model_->columnCount()) fit_columns(model_->columns()[wide_].key);
}

void TableView::set_empty_text(const QString& text) {
    empty_text_ = text;
    viewport()->update();
}

void TableView::show_columns(std::initializer_list<std::string_view> keys) {
    for (int column = 0; column < model_->columnCount(); ++column)
        setColumnHidden(column, std::ranges::find(keys, model_->columns()[column].key) == keys.end());
}

void TableView::show_column(std::string_view key, bool visible) {
    for (int column = 0; column < model_->columnCount(); ++column) {
        if (model_->columns()[column].key == key) setColumnHidden(column, !visible);
    }
}

void TableView::set_cell_menu(std::string_view key, QMenu* menu) {
    cell_menu_ = menu;
    menu_column_ =
        static_cast<int>(std::ranges::find(model_->columns(), key, &Column::key) - model_->columns().begin());
    addAction(menu->menuAction());
}

QRect TableView::arrow_of(const QModelIndex& index) const {
    if (index.column() != menu_column_ || index.data().toString().isEmpty()) return {};
    QRect cell = visualRect(index);
    cell.setLeft(cell.right() - kArrowWidth);
    return cell;
}

void TableView::open_cell_menu(const QModelIndex& index) {
    cell_menu_->popup(viewport()->mapToGlobal(visualRect(index.siblingAtColumn(menu_column_)).bottomLeft()));
}

void TableView::mousePressEvent(QMouseEvent* event) {
    const QModelIndex index = indexAt(event->pos());
    if (event->button() != Qt::LeftButton || !arrow_of(index).contains(event->pos())) {
        QTreeView::mousePressEvent(event);
        return;
    }
    // The arrow of one among several selected rows is for them all.
    if (!selectionModel()->isSelected(index)) setCurrentIndex(index);
    open_cell_menu(index);
}

void TableView::keyPressEvent(QKeyEvent* event) {
    if (event->key() == Qt::Key_F2 && cell_menu_ != nullptr && currentIndex().isValid()) open_cell_menu(currentIndex());
    else QTreeView::keyPressEvent(event);
}

void TableView::sort_largest_first(std::string_view key) {
    const auto column = std::ranges::find(model_->columns(), key, &Column::key);
    sortByColumn(static_cast<int>(column - model_->columns().begin()), Qt::DescendingOrder);
}

void TableView::fit_columns(std::string_view wide) {
    const std::size_t rows = model_->rows().size();
    const auto width_of = [this](const std::string& text) { return fontMetrics().horizontalAdvance(shown(text)); };
    wanted_widths_.clear();
    for (std::size_t c = 0; c < model_->columns().size(); ++c) {
        const Column& column = model_->columns()[c];
        std::string longest = column.kind == CellKind::Error || column.kind == CellKind::Estimate ? "00.000%" : "";
        // It is measured after the columns are fitted, and is often tiny.
        if (column.key == "harm") longest = "0.00000%";
        // Formatting every row of a large table would stall the window.
        for (std::size_t r = 0; r < rows; r += (rows / 400) + 1) {
            std::string text = cell_text(model_->cell(r, c), column.kind);
            const bool is_wider = text.size() > longest.size() || (rows < 100 && width_of(text) > width_of(longest));
            if (is_wider) longest = std::move(text);
        }
        // A group lists its formats, which are commonly one of these and a dense one.
        if (model_->grouped() && column.key.ends_with("format")) longest += ", bf16";
        const int indent =
            (c == 0 && rootIsDecorated() ? indentation() : 0) + (std::cmp_equal(c, menu_column_) ? kArrowWidth : 0);
        wanted_widths_.push_back(
            std::min(520, indent + spacing_ + std::max(width_of(column.title), width_of(longest))));
        if (column.key == wide) wide_ = static_cast<int>(c);
    }
    share_width();
}

/// Names and the wide column give way when room is short, down to what can still be read.
void TableView::share_width() {
    if (std::ssize(wanted_widths_) != model_->columnCount() || wanted_widths_.empty()) return;
    std::vector<int> widths = wanted_widths_;
    int spare = viewport()->width();
    for (int column = 0; column < std::ssize(widths); ++column) spare -= isColumnHidden(column) ? 0 : widths[column];
    const auto adjust = [&](int column, int least) {
        const int width = std::max(widths[column] + spare, std::min(widths[column], least));
        spare -= width - std::exchange(widths[column], width);
    };
    if (!isColumnHidden(wide_)) adjust(wide_, wide_ == 0 ? 250 : 110);
    adjust(0, 250);
    for (int column = 0; column < std::ssize(widths); ++column) setColumnWidth(column, widths[column]);
}

/// Qt would work out the place of each changed row, of which there can be thousands. Only a screen reader needs that.
void TableView::dataChanged(const QModelIndex& first, const QModelIndex& last, const QList<int>& roles) {
    if (QAccessible::isActive()) QTreeView::dataChanged(first, last, roles);
    else viewport()->update();
}

void TableView::resizeEvent(QResizeEvent* event) {
    QTreeView::resizeEvent(event);
    share_width();
}

/// Qt would make the first row current, and merely returning to the window must not change the layer.
void TableView::focusInEvent(QFocusEvent* event) {
    if (currentIndex().isValid()) QTreeView::focusInEvent(event);
}

void TableView::paintEvent(QPaintEvent* event) {
    QTreeView::paintEvent(event);
    if (model_->rowCount() == 0) paint_empty_state(viewport(), empty_text_);
}

}  // namespace ql::ui
