// From a request to compare files to their grades.
#pragma once

#include "core/report/ranking.h"
#include "core/request/report_files.h"
#include "core/request/requests.h"

#include <optional>
#include <span>
#include <vector>

namespace ql {

struct PreparedComparison {
    CheckpointPtr reference;
    /// One for each candidate of the request. That of a file that could not be opened has its failure.
    std::vector<Standing> standings{};
    std::vector<std::optional<Comparison>> comparisons{};  ///< Likewise, and empty for those with a failure.
    ReportFiles reports{};
    DeviceUse device{};
};

/// Lines the candidates up. Only the faults of the reference are thrown.
PreparedComparison prepare(const CompareRequest& request, const JobContext& context = {});
/// Compares and grades them. The listener gets the places of the request's candidates.
PreparedComparison run(PreparedComparison prepared, const JobContext& context, const PairListener& on_pair = {});

/// The largest, which is the likeliest to be what the others were made from.
std::size_t likeliest_reference(std::span<const Source> files);

}  // namespace ql
