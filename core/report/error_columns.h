// The cells and columns that several tables share.
#pragma once

#include "core/jobs/measure.h"
#include "core/report/table.h"

#include <optional>
#include <string>

namespace ql {

Cell text_or_empty(std::string text);
/// The same for JSON.
Document text_or_null(const std::string& text);
Cell number_or_empty(std::optional<double> number);
/// The fields that say which devices did a job.
void add_device(Document& document, const DeviceUse& device);

/// Relative L2, cosine and the largest error. Without sums, or without `with_max`, cells stay empty.
void add_error_columns(Table& table);
void add_errors(Row& row, const ErrorSums* sums, bool with_max = true);

void add_percentile_columns(Table& table);
void add_percentiles(Row& row, const ErrorPercentiles& percentiles, double max_abs);

}  // namespace ql
