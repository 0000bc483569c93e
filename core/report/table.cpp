#include "core/report/table.h"

#include "core/base/error.h"
#include "core/base/escaping.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace ql {
namespace {

std::string csv_field(const Cell& cell) {
    if (const auto* count = std::get_if<std::uint64_t>(&cell)) return std::to_string(*count);
    if (const auto* number = std::get_if<double>(&cell))
        return std::isfinite(*number) ? fmt::format("{}", *number) : "";
    std::string text = cell_text(cell, CellKind::Text);
    const auto first = text.find_first_not_of(' ');
    if (first != std::string::npos && std::string_view("=+-@").find(text[first]) != std::string_view::npos)
        text.insert(0, "'");
    return text.find_first_of(",;\"") == std::string::npos ? text : '"' + replace_all(text, "\"", "\"\"") + '"';
}

}  // namespace

Table Table::picked(std::initializer_list<std::string_view> keys) const {
    Table result{{}, std::vector<Row>(rows.size())};
    for (const auto key : keys) {
        const auto index = static_cast<std::size_t>(std::ranges::find(columns, key, &Column::key) - columns.begin());
        if (index == columns.size()) continue;
        if (std::ranges::all_of(rows, [&](const Row& row) { return row.at(index).index() == 0; })) continue;
        result.columns.push_back(columns.at(index));
        for (std::size_t r = 0; r < rows.size(); ++r) result.rows[r].push_back(rows[r][index]);
    }
    return result;
}

Table Table::rows_where(const std::function<bool(std::size_t)>& passes) const {
    Table result{columns};
    for (std::size_t row = 0; row < rows.size(); ++row) {
        if (passes(row)) result.rows.push_back(rows[row]);
    }
    return result;
}

std::optional<double> cell_number(const Cell& cell) {
    if (const auto* number = std::get_if<double>(&cell)) return *number;
    if (const auto* count = std::get_if<std::uint64_t>(&cell)) return static_cast<double>(*count);
    if (const auto* shape = std::get_if<Shape>(&cell)) return static_cast<double>(element_count(*shape));
    return std::nullopt;
}

std::string cell_text(const Cell& cell, CellKind kind) {
    if (const auto* text = std::get_if<std::string>(&cell)) return printable(*text);
    if (const auto* shape = std::get_if<Shape>(&cell)) return shape_text(*shape);
    if (const auto* count = std::get_if<std::uint64_t>(&cell))
        return kind == CellKind::Bytes ? size_text(*count) : std::to_string(*count);
    const auto* number = std::get_if<double>(&cell);
    if (number == nullptr) return "";
    if (!std::isfinite(*number)) return "not finite";
    if (kind == CellKind::Estimate) return fmt::format("~{:.{}f}%", *number * 100, *number < 0.01 ? 2 : 1);
    if (kind == CellKind::Error || kind == CellKind::Share) return percent_text(*number);
    return kind == CellKind::Cosine ? fmt::format("{:.6f}", *number) : fmt::format("{:.3g}", *number);
}

std::string to_plain_text(const Table& table) {
    constexpr std::size_t kWidest = 90;
    std::vector<std::vector<std::string>> lines(1);
    for (const Column& column : table.columns) lines[0].push_back(column.title);
    for (const Row& row : table.rows) {
        auto& line = lines.emplace_back();
        for (std::size_t c = 0; c < row.size(); ++c) line.push_back(cell_text(row[c], table.columns[c].kind));
    }
    std::vector<std::size_t> widths(table.columns.size());
    for (const auto& line : lines) {
        for (std::size_t c = 0; c < line.size(); ++c)
            widths[c] = std::max(widths[c], std::min(kWidest, characters(line[c])));
    }
    std::string text;
    for (const auto& line : lines) {
        for (std::size_t c = 0; c < line.size(); ++c) {
            const std::string padding(widths[c] - std::min(widths[c], characters(line[c])), ' ');
            text += table.columns[c].kind == CellKind::Text ? line[c] + padding : padding + line[c];
            text += "  ";
        }
        text.erase(text.find_last_not_of(' ') + 1);
        text += '\n';
    }
    return text;
}

std::string to_csv(const Table& table) {
    std::vector<std::string> fields;
    for (const Column& column : table.columns) fields.push_back(column.key);
    std::string text = join(fields, ",") + "\r\n";
    for (const Row& row : table.rows) {
        std::ranges::transform(row, fields.begin(), csv_field);
        text += join(fields, ",") + "\r\n";
    }
    return text;
}

Document to_document(const Table& table) {
    Document list = Document::array();
    for (const Row& row : table.rows) {
        Document object = Document::object();
        for (std::size_t c = 0; c < row.size(); ++c) {
            object[table.columns[c].key] = std::visit(
                []<class T>(const T& value) {
                    if constexpr (std::is_same_v<T, std::monostate>) return Document();
                    else return Document(value);
                },
                row[c]);
        }
        list.push_back(std::move(object));
    }
    return list;
}

std::string to_json_text(const Table& table) {
    return dump_document({{"version", kReportVersion}, {"rows", to_document(table)}});
}

}  // namespace ql
