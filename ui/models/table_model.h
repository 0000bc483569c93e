#pragma once

#include "ui/models/rows.h"
#include "ui/theme.h"

#include <QAbstractItemModel>
#include <QItemSelection>

namespace ql::ui {

/// The part of some Rows that a table shows.
struct Projection {
    std::vector<std::string> columns{};  ///< By their keys; if empty, all. The first must be that of the names.
    /// Makes a cell stand out.
    std::function<std::optional<Tone>(std::size_t row, std::string_view key)> tone{};
};

/// One page's view of some Rows: sorted, filtered, and flat or grouped by block. It is reset only when the rows on show
/// or their order change. It does all this itself, because a proxy model takes too long over 15,000 rows.
class TableModel : public QAbstractItemModel {
    Q_OBJECT

public:
    /// For a cell of kind Error: its share of the column's largest, to draw as a bar.
    static constexpr int kBarRole = Qt::UserRole;

    TableModel(const Rows& rows, Projection projection, QObject* parent = nullptr);

    const Rows& rows() const { return rows_; }
    const std::vector<Column>& columns() const { return columns_; }
    const Cell& cell(std::size_t row, std::size_t column) const { return rows_.at(row)[sources_[column]]; }
    /// The rows on show, in their order.
    const std::vector<std::size_t>& visible_rows() const { return visible_; }
    Table visible_table() const;

    /// A flag for each row, or none to show all. New rows start out hidden if there is a filter.
    void set_filter(std::optional<std::vector<bool>> passes);
    void set_grouped(bool grouped);
    bool grouped() const { return grouped_; }

    /// Invalid for a row that is not on show.
    QModelIndex index_of(std::size_t row) const;
    /// A layer's row or a block's group.
    QModelIndex index_named(const std::string& name) const;
    const std::string& name_at(const QModelIndex& index) const { return std::get<std::string>(cells_at(index)[0]); }
    /// A group stands for its rows, and a detail for the row that it belongs to.
    std::vector<std::size_t> rows_at(const QModelIndex& index) const;
    /// Those of the named rows that are on show, and each group that has no others.
    QItemSelection selection_of(const std::vector<std::string>& names) const;

    QModelIndex index(int row, int column, const QModelIndex& parent = {}) const override;
    QModelIndex parent(const QModelIndex& child) const override;
    int rowCount(const QModelIndex& parent = {}) const override;
    int columnCount(const QModelIndex& parent = {}) const override;
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    void sort(int column, Qt::SortOrder order) override;

private:
    /// The root, a group or a row. An index's internal id is the node of its parent. Under a row, its details
    /// come first, and then the rows that are folded into it.
    struct Node {
        std::size_t parent = 0;
        int position = 0;
        std::optional<std::size_t> row{};
        std::vector<std::size_t> children{};
        Row summary{};  ///< For a group, in the columns of the Rows.
    };

    void start_afresh();
    void show_edits(bool settled);
    void sort_rows();
    std::vector<std::size_t> passing_rows() const;
    /// Returns whether the model had to be reset.
    bool show_passing_rows();
    void build_nodes();
    std::size_t detail_count(const Node& node) const { return node.row ? rows_.details(*node.row).size() : 0; }
    /// With the sizes of the rows that are folded into it, or a group's formats.
    Cell shown_cell(const QModelIndex& index) const;
    QString shown_name(const QModelIndex& index) const;
    QVariant colour_of(const QModelIndex& index) const;
    void summarise();
    Cell formats_of(const Node& group, std::size_t column) const;
    std::size_t add_node(std::size_t parent, std::optional<std::size_t> row);
    /// Adds it if there is none yet.
    std::size_t group_node(const std::string& block);
    const Node* node_at(const QModelIndex& index) const;
    QModelIndex index_of_node(std::size_t node) const;
    const Row& cells_at(const QModelIndex& index) const;

    const Rows& rows_;
    Projection projection_;
    std::vector<Column> columns_;
    std::vector<std::size_t> sources_;  ///< For each of those, its place in the Rows.

    std::optional<std::vector<bool>> passes_;
    bool grouped_ = false;
    int sort_column_ = 0;
    Qt::SortOrder sort_order_ = Qt::AscendingOrder;

    std::vector<std::size_t> sorted_;
    std::vector<std::size_t> visible_;
    std::vector<Node> nodes_;
    std::vector<std::size_t> node_of_row_;
    std::unordered_map<std::string, std::size_t> node_of_block_;
    std::vector<double> largest_;
};

}  // namespace ql::ui
