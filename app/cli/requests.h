// From the options as typed to what the core takes.
#pragma once

#include "app/cli/console.h"
#include "core/request/requests.h"

namespace ql::cli {

/// The first file, with the steps that prepare it.
Source source_of(const Options& options);
/// It may lack a source, and list formats without a goal.
ConvertRequest typed_request(const Options& options, Console& console);
ConvertRequest convert_request(const Options& options, Console& console);
MeasureRequest measure_request(const Options& options);
RepairRequest repair_request(const Options& options);
GraphicsCard with_typed_memory(GraphicsCard card, const Options& options);
std::optional<GraphicsCard> named_card(const Options& options);
CompareRequest compare_request(const Options& options);

}  // namespace ql::cli
