#pragma once

#include "core/check/check.h"
#include "core/compare/compare.h"
#include "core/jobs/analyse.h"
#include "core/jobs/convert.h"
#include "core/report/table.h"

// The results of each job as tables. Rows are in the order of the layers, pairs or trials.
namespace ql {

Table layer_table(const Checkpoint& checkpoint);
/// To a table with a row for each layer. Those of layers and of plans have it if adapters were merged.
void add_adapter_column(Table& table, const Checkpoint& checkpoint);
/// A stored tensor in the columns of layer_table.
Row tensor_row(const Tensor& tensor);
Table format_summary(const Checkpoint& checkpoint);
Table metadata_table(const Metadata& metadata);
/// The entries of the source and of the output, with what becomes of each.
Table planned_metadata_table(const Plan& plan);
/// Each distinct marker, with the number of layers that have it.
Table marker_table(const Checkpoint& checkpoint);

/// With `result`, each quantized layer has its errors.
Table plan_table(const Plan& plan, const ConvertResult* result = nullptr);
Table measurement_table(const Measurement& measurement);
/// A row per format.
Table measurement_summary(const Measurement& measurement);
Table analysis_table(const LayerAnalysis& analysis);

Table comparison_table(const Comparison& comparison);
/// Only the layers that are not identical, and only the columns that say something.
Table difference_table(const Comparison& comparison);
Row comparison_row(const LayerPair& pair, const PairResult& result, const CalibrationPtr& calibration);
/// The row as a sentence.
std::string pair_summary(const LayerPair& pair, const PairResult& result);
/// Metadata entries and markers that differ.
/// Metadata may hold prompts and private paths, so what is to be published gives only its sizes.
enum class MetadataShown : std::uint8_t { Texts, Sizes };
Table text_difference_table(const Comparison& comparison, MetadataShown shown = MetadataShown::Texts);

Table findings_table(const CheckReport& report);
Table recipe_table();
Table format_table();

/// "12.4 GB to 6.6 GB: 168 layers in int8-convrot".
std::string plan_summary(const Plan& plan);
/// The part that was taken, the renaming and each adapter; none for a checkpoint as it is stored.
std::vector<std::string> lineage_lines(const Checkpoint& checkpoint);
/// What its pickles would have run in Python; empty if they hold only data.
std::string foreign_calls_text(const Checkpoint& checkpoint);
/// Sentences on the cards and the ComfyUI version that the output needs; none if it is dense.
std::vector<std::string> plan_requirements(const Plan& plan);
/// The mean and the worst error; empty if nothing was quantized.
std::string error_summary(const ConvertResult& result);
/// "Kind: vae; family: ...".
std::string identity_text(const Detection& detected);
/// "LoRA of rank 16 on 304 layers; ...".
std::string adapter_text(const AdapterFacts& adapter);
std::string check_summary(const CheckReport& report);
/// Lines on the ComfyUI version, the GPUs and the other loaders.
std::vector<std::string> compatibility_lines(const CheckReport& report);

}  // namespace ql
