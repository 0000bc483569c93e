#include "core/report/error_columns.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace ql {

Cell text_or_empty(std::string text) { return text.empty() ? Cell() : Cell(std::move(text)); }

Document text_or_null(const std::string& text) { return text.empty() ? Document() : Document(text); }

void add_device(Document& document, const DeviceUse& device) {
    document["device"] = device.name;
    document["device_shares"] = Document::array();
    for (const auto& [name, share] : device.shares)
        document["device_shares"].push_back({{"device", name}, {"share", share}});
    if (!device.fallback_reason.empty()) document["device_fallback"] = device.fallback_reason;
}

Cell number_or_empty(std::optional<double> number) { return number ? Cell(*number) : Cell(); }

void add_error_columns(Table& table) {
    table.columns.insert(table.columns.end(), {{"rel_l2", "Rel. L2", CellKind::Error},
                                               {"cosine", "Cosine", CellKind::Cosine},
                                               {"max_abs", "Max error", CellKind::Number}});
}

void add_errors(Row& row, const ErrorSums* sums, bool with_max) {
    if (sums == nullptr) row.resize(row.size() + 3);
    else row.insert(row.end(), {sums->rel_l2(), sums->cosine(), with_max ? Cell(sums->max_abs) : Cell()});
}

void add_percentile_columns(Table& table) {
    table.columns.insert(table.columns.end(), {{"p50_abs", "Median", CellKind::Number},
                                               {"p99_abs", "99%", CellKind::Number},
                                               {"p999_abs", "99.9%", CellKind::Number}});
}

void add_percentiles(Row& row, const ErrorPercentiles& percentiles, double max_abs) {
    for (const double value : {percentiles.median, percentiles.p99, percentiles.p999})
        row.emplace_back(std::min(value, max_abs));
}

}  // namespace ql
