#include "ui/models/rows.h"

#include "core/checkpoint/names.h"
#include "ui/jobs/background_thread.h"

namespace ql::ui {

NamedTable::NamedTable(Table rows, std::vector<std::vector<Row>> row_details)
    : table(std::move(rows)), details(std::move(row_details)) {
    for (std::size_t row = 0; row < table.rows.size(); ++row)
        rows_by_name.emplace(std::get<std::string>(table.rows[row][0]), row);

    for (const Row& row : table.rows) {
        const auto& name = std::get<std::string>(row[0]);
        const auto parts = block_name(name);
        const std::size_t length = parts ? name.size() - parts->role.size() - 1 : 0;
        // The bias of a layer "modulation.1" is in no block "modulation.1", which would show that name twice.
        block_lengths.push_back(rows_by_name.contains(name.substr(0, length)) ? 0 : length);
    }
}

void Rows::replace(NamedTable rows) {
    emit about_to_be_replaced();
    release_in_background(std::make_shared<NamedTable>(std::exchange(content_, std::move(rows))));
    emit replaced();
}

std::span<const Row> Rows::details(std::size_t row) const {
    if (row >= content_.details.size()) return {};
    return content_.details[row];
}

std::optional<std::size_t> Rows::find(const std::string& name) const {
    const auto found = content_.rows_by_name.find(name);
    if (found == content_.rows_by_name.end()) return std::nullopt;
    return found->second;
}

}  // namespace ql::ui
