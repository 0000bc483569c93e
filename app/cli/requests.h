// From the options as typed to what the core takes.
#pragma once

#include "app/cli/console.h"
#include "core/request/requests.h"

namespace ql::cli {

/// The first file, with the steps that prepare it.
Source source_of(const Options& options);
ConvertRequest convert_request(const Options& options, Console& console);
MeasureRequest measure_request(const Options& options);
RepairRequest repair_request(const Options& options);
GraphicsCard with_typed_memory(GraphicsCard card, const Options& options);
std::optional<GraphicsCard> named_card(const Options& options);
CompareRequest compare_request(const Options& options);

}  // namespace ql::cli
