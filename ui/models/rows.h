#pragma once

#include "core/report/table.h"

#include <QObject>

#include <span>
#include <unordered_map>

namespace ql::ui {

/// A table whose first column names its rows, with an index by name. Make a large one in the background.
struct NamedTable {
    NamedTable() = default;
    /// Rows come in their natural order. `row_details` may give each row some rows to expand to.
    explicit NamedTable(Table rows, std::vector<std::vector<Row>> row_details = {});

    Table table;
    std::vector<std::vector<Row>> details;
    /// For each row, the one that it is folded into, if any. Empty if none is.
    std::vector<std::optional<std::size_t>> hosts;
    std::unordered_map<std::string, std::size_t> rows_by_name;
    /// For each row, how much of its name is that of its block; 0 if it is in none.
    std::vector<std::size_t> block_lengths;
};

/// Rows that any number of TableModels show. A row keeps its number and its name until all are replaced.
class Rows : public QObject {
    Q_OBJECT

public:
    using QObject::QObject;

    void replace(NamedTable rows);

    /// Edits are many and small, so models hear of them only from `announce`. A row's name must stay.
    Row& edit(std::size_t row) { return content_.table.rows[row]; }
    /// Until the edits are `settled` no row moves, since rows that move while they fill in cannot be clicked.
    void announce(bool settled) { emit edited(settled); }

    const std::vector<Column>& columns() const { return content_.table.columns; }
    std::size_t size() const { return content_.table.rows.size(); }
    const Row& at(std::size_t row) const { return content_.table.rows[row]; }
    std::span<const Row> details(std::size_t row) const;
    std::optional<std::size_t> host(std::size_t row) const {
        return content_.hosts.empty() ? std::nullopt : content_.hosts[row];
    }

    const std::string& name(std::size_t row) const { return std::get<std::string>(at(row)[0]); }
    std::optional<std::size_t> find(const std::string& name) const;
    /// Empty for a row that is in no block.
    std::string_view block(std::size_t row) const {
        return std::string_view(name(row)).substr(0, content_.block_lengths[row]);
    }

signals:
    void about_to_be_replaced();
    void replaced();
    void edited(bool settled);

private:
    NamedTable content_;
};

}  // namespace ql::ui
