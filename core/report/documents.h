#pragma once

#include "core/advice/advice.h"
#include "core/jobs/repair.h"
#include "core/report/ranking.h"
#include "core/report/tables.h"

// The JSON reports, as text. Their fields are a promise: add to them, never change or remove one.
namespace ql {

std::string_view program_version();

/// `parts` are those that its files could be split into.
std::string inspect_json(const Checkpoint& checkpoint, const std::vector<std::string>& parts = {});
/// Without `result` it describes a dry run. `agreement` is the comparison that --compare asks for.
std::string convert_json(const Plan& plan, const Path& destination, const ConvertResult* result,
                         const Comparison* agreement);
/// There is a plan for each format, and the document as a whole is about the first.
std::string measure_json(const Measurement& measurement, std::span<const PlanPtr> plans);
std::string compare_json(const Comparison& comparison, const Standing& standing, bool agrees);
/// `agreements` has an entry for each candidate.
std::string ranking_json(const Checkpoint& reference, std::span<const Standing> standings,
                         const std::vector<bool>& agreements, const DeviceUse& device,
                         const std::optional<GraphicsCard>& card);
/// `commands` has one for each option, which is empty where there is nothing to do.
std::string advice_json(const Survey& surveyed, const Advice& advice, std::span<const std::string> commands);
std::string check_json(const CheckReport& report);
std::string repair_json(const Repair& repair, const Path& destination);
/// The reports of several files as one, from each file's name and its own report or error.
std::string files_json(std::span<const std::pair<std::string, std::string>> reports);
/// A document whose only content is one table under `key`.
std::string table_json(const char* key, const Table& table);
std::string error_json(const Error& error);

constexpr int kReceiptVersion = 1;
std::string receipt_json(const ConvertResult& result, const Verification& verification);

/// Shares of equal codes and scales over the quantized layers that have the same format on both sides.
std::pair<Agreement, Agreement> total_agreement(const Comparison& comparison);

/// One page without scripts or outside files.
std::string comparison_html(const Comparison& comparison);

}  // namespace ql
