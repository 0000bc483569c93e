#pragma once

#include "core/base/json.h"
#include "core/container/tensor.h"

#include <functional>
#include <variant>

namespace ql {

/// An Estimate is an Error that was not measured in full.
enum class CellKind : std::uint8_t { Text, Count, Bytes, Error, Estimate, Share, Cosine, Number };

struct Column {
    std::string key;  ///< In JSON and CSV.
    std::string title;
    CellKind kind = CellKind::Text;
    bool is_occasional = false;  ///< Most files leave it empty, and then the window does not export it.
};

using Cell = std::variant<std::monostate, std::string, double, std::uint64_t, Shape>;
using Row = std::vector<Cell>;

/// The one form of every listing: the terminal, the window and all exports are drawn from it.
struct Table {
    std::vector<Column> columns;
    std::vector<Row> rows{};

    /// The same rows with only these columns, leaving out any that the table lacks or that is empty throughout.
    Table picked(std::initializer_list<std::string_view> keys) const;
    /// The same columns with only the rows whose index passes.
    Table rows_where(const std::function<bool(std::size_t)>& passes) const;
};

/// For people. Control characters are spelled out.
std::string cell_text(const Cell& cell, CellKind kind);
std::optional<double> cell_number(const Cell& cell);

std::string to_plain_text(const Table& table);
/// Full precision. Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string to_csv(const Table& table);
/// A list with an object per row; empty cells and figures that are not finite are null.
Document to_document(const Table& table);
/// A whole document of `version` and `rows`.
std::string to_json_text(const Table& table);

constexpr int kReportVersion = 1;

}  // namespace ql
