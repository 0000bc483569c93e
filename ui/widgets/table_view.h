#pragma once

#include "ui/models/table_model.h"

#include <QTreeView>

namespace ql::ui {

/// A view of some Rows, with bars in its error cells and a text for when it is empty.
class TableView : public QTreeView {
public:
    TableView(const QString& name, const Rows& rows, Projection projection = {});

    TableModel& table_model() const { return *model_; }
    void set_grouped(bool grouped);
    void set_empty_text(const QString& text);
    /// Hides the other columns, which stay in exports and can be shown from the header's menu.
    void show_columns(std::initializer_list<std::string_view> keys);
    void show_column(std::string_view key, bool visible);
    /// Puts an arrow into the cells of that column, which opens the menu. So does F2 on the current row.
    void set_cell_menu(std::string_view key, QMenu* menu);
    /// Empty for a cell without one.
    QRect arrow_of(const QModelIndex& index) const;
    void sort_largest_first(std::string_view key);
    /// For a short table with room to spare.
    void make_roomy() { spacing_ = 34; }
    /// Sizes columns from a sample of the rows, and gives the `wide` one what is left.
    void fit_columns(std::string_view wide = "name");

protected:
    void dataChanged(const QModelIndex& first, const QModelIndex& last, const QList<int>& roles) override;
    void mousePressEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void focusInEvent(QFocusEvent* event) override;

private:
    void share_width();
    void open_cell_menu(const QModelIndex& index);

    TableModel* model_;
    QString empty_text_;
    std::vector<int> wanted_widths_;
    int wide_ = 0;
    int spacing_ = 13;
    QMenu* cell_menu_ = nullptr;
    int menu_column_ = -1;
};

}  // namespace ql::ui
