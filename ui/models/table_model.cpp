#include "ui/models/table_model.h"

#include "core/checkpoint/names.h"
#include "ui/glossary.h"
#include "ui/text.h"

#include <QApplication>
#include <QPalette>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ql::ui {
namespace {

/// Empty cells come first, and what is not a number last.
double sort_number(const Cell& cell) {
    const double number = cell_number(cell).value_or(-1e300);
    return std::isnan(number) ? std::numeric_limits<double>::infinity() : number;
}

/// A number for each row that sorts as its cell does. Comparing the cells themselves would stall the window.
std::vector<double> sort_keys(const Rows& rows, std::size_t column) {
    std::unordered_map<std::string_view, double> ranks;
    for (std::size_t row = 0; row < rows.size(); ++row) {
        if (const auto* text = std::get_if<std::string>(&rows.at(row)[column])) ranks[*text];
    }
    std::vector<std::string_view> texts;
    for (const auto& [text, rank] : ranks) texts.push_back(text);
    std::ranges::sort(texts, natural_less);
    for (std::size_t rank = 0; rank < texts.size(); ++rank) ranks[texts[rank]] = static_cast<double>(rank);

    std::vector<double> keys;
    for (std::size_t row = 0; row < rows.size(); ++row) {
        const Cell& cell = rows.at(row)[column];
        const auto* text = std::get_if<std::string>(&cell);
        keys.push_back(text != nullptr ? ranks[*text] : sort_number(cell));
    }
    return keys;
}

bool has_bar(CellKind kind) { return kind == CellKind::Error || kind == CellKind::Estimate; }

int alignment_of(CellKind kind) {
    return static_cast<int>((kind == CellKind::Text ? Qt::AlignLeft : Qt::AlignRight) | Qt::AlignVCenter);
}

}  // namespace

TableModel::TableModel(const Rows& rows, Projection projection, QObject* parent)
    : QAbstractItemModel(parent), rows_(rows), projection_(std::move(projection)) {
    connect(&rows, &Rows::about_to_be_replaced, this, &TableModel::beginResetModel);
    connect(&rows, &Rows::replaced, this, [this] {
        start_afresh();
        endResetModel();
    });
    connect(&rows, &Rows::edited, this, &TableModel::show_edits);
    start_afresh();
}

void TableModel::start_afresh() {
    const std::vector<Column>& all = rows_.columns();
    columns_.clear();
    sources_.clear();
    if (projection_.columns.empty()) {
        columns_ = all;
        for (std::size_t source = 0; source < all.size(); ++source) sources_.push_back(source);
    }
    for (const std::string& key : projection_.columns) {
        sources_.push_back(static_cast<std::size_t>(std::ranges::find(all, key, &Column::key) - all.begin()));
        columns_.push_back(all.at(sources_.back()));
    }
    for (Column& column : columns_) column.title = plain_title(column);

    if (passes_) passes_->assign(rows_.size(), false);
    sort_rows();
    visible_ = passing_rows();
    build_nodes();
}

void TableModel::show_edits(bool settled) {
    if (settled && sort_column_ > 0) {
        sort_rows();
        if (show_passing_rows()) return;
    }
    summarise();
    for (std::size_t node = 0; node < nodes_.size(); ++node) {
        // A signal for each layer with a bias would stall the window, and the view repaints all of itself anyway.
        if (nodes_[node].children.empty() || nodes_[node].row) continue;
        const QModelIndex parent = index_of_node(node);
        emit dataChanged(index(0, 0, parent), index(rowCount(parent) - 1, columnCount() - 1, parent));
    }
}

void TableModel::set_filter(std::optional<std::vector<bool>> passes) {
    passes_ = std::move(passes);
    show_passing_rows();
}

void TableModel::set_grouped(bool grouped) {
    beginResetModel();
    grouped_ = grouped;
    build_nodes();
    endResetModel();
}

void TableModel::sort(int column, Qt::SortOrder order) {
    sort_column_ = std::max(column, 0);
    sort_order_ = order;
    sort_rows();
    show_passing_rows();
}

std::vector<std::size_t> TableModel::passing_rows() const {
    std::vector<std::size_t> rows = sorted_;
    if (passes_) std::erase_if(rows, [&](std::size_t row) { return !passes_->at(row); });
    return rows;
}

bool TableModel::show_passing_rows() {
    std::vector<std::size_t> rows = passing_rows();
    if (rows == visible_) return false;

    beginResetModel();
    visible_ = std::move(rows);
    build_nodes();
    endResetModel();
    return true;
}

void TableModel::sort_rows() {
    sorted_.resize(rows_.size());
    std::iota(sorted_.begin(), sorted_.end(), std::size_t{0});
    const bool descending = sort_order_ == Qt::DescendingOrder;
    if (sort_column_ > 0 && sort_column_ < columnCount()) {
        const std::vector<double> keys = sort_keys(rows_, sources_[sort_column_]);
        std::ranges::stable_sort(sorted_, {}, [&](std::size_t row) { return descending ? -keys[row] : keys[row]; });
    } else if (descending) {
        std::ranges::reverse(sorted_);
    }
}

std::size_t TableModel::add_node(std::size_t parent, std::optional<std::size_t> row) {
    nodes_.push_back({parent, static_cast<int>(detail_count(nodes_[parent]) + nodes_[parent].children.size()), row});
    nodes_[parent].children.push_back(nodes_.size() - 1);
    return nodes_.size() - 1;
}

std::size_t TableModel::group_node(const std::string& block) {
    const auto [place, is_new] = node_of_block_.try_emplace(block, nodes_.size());
    if (is_new) {
        add_node(0, std::nullopt);
        nodes_.back().summary = Row(rows_.columns().size());
        nodes_.back().summary[0] = block;
    }
    return place->second;
}

void TableModel::build_nodes() {
    nodes_.assign(1, {});
    node_of_row_.assign(rows_.size(), 0);
    node_of_block_.clear();
    nodes_.reserve(visible_.size() + 1);

    // Neighbours are mostly of one block, which is then looked up only once.
    std::string_view last_block;
    std::size_t parent = 0;
    std::vector<std::pair<std::size_t, std::size_t>> folded;
    for (const std::size_t row : visible_) {
        // Where the filter hides its host, a row stands alone.
        if (const auto host = rows_.host(row); host && (!passes_ || passes_->at(*host))) {
            folded.emplace_back(row, *host);
            continue;
        }
        if (grouped_ && rows_.block(row) != last_block) {
            last_block = rows_.block(row);
            parent = last_block.empty() ? 0 : group_node(std::string(last_block));
        }
        node_of_row_[row] = add_node(parent, row);
    }
    for (const auto& [row, host] : folded) node_of_row_[row] = add_node(node_of_row_[host], row);
    summarise();
}

/// A group shows the sum of its sizes and the worst of its errors.
void TableModel::summarise() {
    largest_.assign(columns_.size(), 0);
    for (std::size_t column = 0; column < columns_.size(); ++column) {
        const CellKind kind = columns_[column].kind;
        if (!has_bar(kind) && kind != CellKind::Bytes) continue;
        const std::size_t source = sources_[column];
        for (const auto& [block, node] : node_of_block_) nodes_[node].summary[source] = {};

        for (const std::size_t row : visible_) {
            const Cell& value = cell(row, column);
            const std::optional<double> number = cell_number(value);
            if (!number) continue;
            if (std::isfinite(*number)) largest_[column] = std::max(largest_[column], *number);

            std::size_t group = nodes_[node_of_row_[row]].parent;
            if (nodes_[group].row) group = nodes_[group].parent;
            if (group == 0) continue;
            Cell& total = nodes_[group].summary[source];
            if (kind == CellKind::Bytes) total = static_cast<std::uint64_t>(cell_number(total).value_or(0) + *number);
            else if (sort_number(total) < sort_number(value)) total = value;
        }
    }
}

Table TableModel::visible_table() const {
    Table table;
    table.rows.resize(visible_.size());
    for (std::size_t column = 0; column < columns_.size(); ++column) {
        const auto is_empty = [&](std::size_t row) {
            return std::holds_alternative<std::monostate>(cell(row, column));
        };
        if (columns_[column].is_occasional && std::ranges::all_of(visible_, is_empty)) continue;
        table.columns.push_back(columns_[column]);
        for (std::size_t i = 0; i < visible_.size(); ++i) table.rows[i].push_back(cell(visible_[i], column));
    }
    return table;
}

QModelIndex TableModel::index_named(const std::string& name) const {
    if (const auto row = rows_.find(name)) return index_of(*row);
    const auto group = node_of_block_.find(name);
    return group == node_of_block_.end() ? QModelIndex() : index_of_node(group->second);
}

QItemSelection TableModel::selection_of(const std::vector<std::string>& names) const {
    std::vector<bool> selected(nodes_.size());
    for (const std::string& name : names) {
        if (const auto row = rows_.find(name)) selected[node_of_row_[*row]] = true;
    }
    const auto is_selected = [&](std::size_t node) -> bool { return selected[node]; };
    for (const auto& [block, node] : node_of_block_)
        selected[node] = std::ranges::all_of(nodes_[node].children, is_selected);

    // Qt is slow with many ranges, so neighbours make one.
    QItemSelection selection;
    for (const Node& parent : nodes_) {
        const std::vector<std::size_t>& children = parent.children;
        auto first = std::ranges::find_if(children, is_selected);
        while (first != children.end()) {
            const auto end = std::find_if_not(first, children.end(), is_selected);
            selection.append({index_of_node(*first), index_of_node(*(end - 1)).siblingAtColumn(columnCount() - 1)});
            first = std::find_if(end, children.end(), is_selected);
        }
    }
    return selection;
}

QModelIndex TableModel::index_of_node(std::size_t node) const {
    return node == 0 ? QModelIndex() : createIndex(nodes_[node].position, 0, nodes_[node].parent);
}

QModelIndex TableModel::index_of(std::size_t row) const { return index_of_node(node_of_row_[row]); }

/// Null for a detail row.
const TableModel::Node* TableModel::node_at(const QModelIndex& index) const {
    if (!index.isValid()) return nodes_.data();
    const Node& parent = nodes_[index.internalId()];
    const auto position = static_cast<std::size_t>(index.row());
    return position < detail_count(parent) ? nullptr : &nodes_[parent.children[position - detail_count(parent)]];
}

std::vector<std::size_t> TableModel::rows_at(const QModelIndex& index) const {
    if (!index.isValid()) return {};
    const Node* node = node_at(index) != nullptr ? node_at(index) : &nodes_[index.internalId()];
    if (node->row) return {*node->row};
    std::vector<std::size_t> rows;
    for (const std::size_t child : node->children) rows.push_back(nodes_[child].row.value_or(0));
    return rows;
}

const Row& TableModel::cells_at(const QModelIndex& index) const {
    const Node* node = node_at(index);
    if (node == nullptr) return rows_.details(nodes_[index.internalId()].row.value_or(0))[index.row()];
    return node->row ? rows_.at(*node->row) : node->summary;
}

QModelIndex TableModel::index(int row, int column, const QModelIndex& parent) const {
    return hasIndex(row, column, parent)
               ? createIndex(row, column, static_cast<quintptr>(node_at(parent) - nodes_.data()))
               : QModelIndex();
}

QModelIndex TableModel::parent(const QModelIndex& child) const {
    return child.isValid() ? index_of_node(child.internalId()) : QModelIndex();
}

int TableModel::rowCount(const QModelIndex& parent) const {
    const Node* node = parent.column() > 0 ? nullptr : node_at(parent);
    return node == nullptr ? 0 : static_cast<int>(detail_count(*node) + node->children.size());
}

int TableModel::columnCount(const QModelIndex& /*parent*/) const { return static_cast<int>(columns_.size()); }

/// Those of its rows, each once. They are gathered only for the few groups on the screen.
Cell TableModel::formats_of(const Node& group, std::size_t column) const {
    std::vector<std::string> formats;
    for (const std::size_t child : group.children) {
        const auto* format = std::get_if<std::string>(&cell(nodes_[child].row.value_or(0), column));
        if (format != nullptr && std::ranges::find(formats, *format) == formats.end()) formats.push_back(*format);
    }
    return join(formats, ", ");
}

Cell TableModel::shown_cell(const QModelIndex& index) const {
    const Row& cells = cells_at(index);
    const auto column = static_cast<std::size_t>(index.column());
    if (sources_[column] >= cells.size()) return {};
    const Node* node = node_at(index);
    if (node != nullptr && !node->row && columns_[column].key.ends_with("format")) return formats_of(*node, column);

    Cell value = cells[sources_[column]];
    auto* bytes = std::get_if<std::uint64_t>(&value);
    if (node == nullptr || !node->row || bytes == nullptr || columns_[column].kind != CellKind::Bytes) return value;
    for (const std::size_t child : node->children)
        *bytes += static_cast<std::uint64_t>(cell_number(cell(nodes_[child].row.value_or(0), column)).value_or(0));
    return value;
}

/// Under a group or a layer, the segments that repeat the parent's are left out.
QString TableModel::shown_name(const QModelIndex& index) const {
    const std::string_view name = name_at(index);
    const std::string parent = index.internalId() != 0 ? name_at(index.parent()) + "." : "";
    const auto shared = static_cast<std::size_t>(std::ranges::mismatch(name, parent).in1 - name.begin());
    return shown(name.substr(prefix_of(name.substr(0, shared)).size()));
}

QVariant TableModel::colour_of(const QModelIndex& index) const {
    const Node* node = node_at(index);
    if (node == nullptr) return QApplication::palette().placeholderText();
    const auto tone =
        node->row && projection_.tone ? projection_.tone(*node->row, columns_[index.column()].key) : std::nullopt;
    return tone ? QVariant(QBrush(tone_colour(*tone, QApplication::palette()))) : QVariant();
}

QVariant TableModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) return {};
    const auto column = static_cast<std::size_t>(index.column());
    const CellKind kind = columns_[column].kind;
    switch (role) {
        case Qt::DisplayRole: return column == 0 ? shown_name(index) : shown(cell_text(shown_cell(index), kind));
        case Qt::ToolTipRole:
            return kind == CellKind::Text ? tooltip(shown(cell_text(shown_cell(index), kind))) : QVariant();
        case Qt::TextAlignmentRole: return alignment_of(kind);
        case Qt::ForegroundRole: return colour_of(index);
        case kBarRole:
            return has_bar(kind) && largest_[column] > 0
                       ? QVariant(std::min(1.0, sort_number(shown_cell(index)) / largest_[column]))
                       : QVariant();
        default: return {};
    }
}

QVariant TableModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || section < 0 || section >= columnCount()) return {};
    // A title at the right edge of its column would touch the next one.
    if (role == Qt::DisplayRole)
        return qt(columns_[section].title + (columns_[section].kind == CellKind::Text ? "" : " "));
    if (role == Qt::ToolTipRole) return tooltip(qt(meaning_of(columns_[section])));
    if (role == Qt::TextAlignmentRole) return alignment_of(columns_[section].kind);
    return {};
}

}  // namespace ql::ui
