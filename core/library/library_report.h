// A library as a table, in sentences and as JSON.
#pragma once

#include "core/library/summary.h"
#include "core/report/table.h"

namespace ql {

/// A row for each file, with nothing but its name.
Table unread_library_table(const Listing& listing);
/// Its versions are known only once all files have been read.
Row library_row(const ListedFile& file, const ModelSummary& model);
Table library_table(const Library& library);

/// "214 models, 1.20 TB; 3 will not load, ...".
std::string library_summary(const Library& library);
/// Sentences on what is wrong with the file or its place, and on its other versions.
std::vector<std::string> model_notes(const Library& library, std::size_t index);
std::string library_json(const Library& library);

}  // namespace ql
